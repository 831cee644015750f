"""Text as Markdown that any viewer shows as a card does: with no HTML but <br>, no images and no accidental maths."""

from __future__ import annotations

import re
import textwrap

from markdown_it.tree import SyntaxTreeNode

from agent_magics.core.fences import fenced
from agent_magics.display.html import printable
from agent_magics.display.markdown.parsing import LONGEST_PARSED, parse, prose_and_code

_MARKUP = re.compile(r"[\\`*\[\]<>$~|]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|!$|^[#+=-]|(?<=\d)[.)](?= |$)")
_IN_MATHS = {"<": r"\lt ", "\\|": r"\Vert ", "|": r"\vert ", "![": "! [", "](": "] (", "]:": "] :"}
_ALIGNMENTS = {"text-align:left": ":--", "text-align:center": ":-:", "text-align:right": "--:"}
_LINE_BREAK = "  \n"


def literal(text: str) -> str:
    """Escapes text as one line of Markdown that shows literally."""

    def escaped(mark: re.Match[str]) -> str:
        is_plain = mark[0] in ".)" and not mark.string[: mark.start()].isdigit()  # only a line's number starts a list
        return mark[0] if is_plain else f"\\{mark[0]}"

    return _MARKUP.sub(escaped, printable(text).replace("\n", " "))


def code_block(code: str, language: str = "") -> str:
    tag = re.match(r"[\w+#-]*", language.strip())
    return fenced(printable(code).rstrip("\n"), tag[0] if tag else "")


def as_typed(text: str) -> str:
    parts = []
    for piece, fence in prose_and_code(printable(text)):
        if fence:
            parts.append(code_block(fence.code, fence.tag))
        elif piece.strip():
            lines = (line.rstrip().expandtabs(4) for line in piece.strip("\n").split("\n"))
            indented = ("\xa0" * (len(line) - len(line.lstrip())) + literal(line.lstrip()) for line in lines)
            parts.append(_LINE_BREAK.join(indented))
    return "\n\n".join(parts)


def rewritten(text: str) -> str:
    if len(text) > LONGEST_PARSED:
        return code_block(text)
    try:
        return _blocks(SyntaxTreeNode(parse(text)))
    except RecursionError:  # emphasis can be nested without limit
        return code_block(text)


def _blocks(node: SyntaxTreeNode) -> str:
    is_tight = any(child.type == "paragraph" and child.hidden for child in node.children)
    return ("\n" if is_tight else "\n\n").join(map(_block, node.children))


def _block(node: SyntaxTreeNode) -> str:
    match node.type:
        case "fence" | "code_block":
            return code_block(node.content, node.info)
        case "heading":
            return f"{'#' * int(node.tag[1])} {_inline(node).replace(_LINE_BREAK, ' ')}"
        case "bullet_list" | "ordered_list":
            first = int(node.attrs.get("start", 1))
            marks = (f"{first + n}. " if node.type == "ordered_list" else "- " for n in range(len(node.children)))
            items = zip(marks, node.children, strict=True)
            return "\n".join(mark + textwrap.indent(_blocks(item), " " * len(mark)).lstrip() for mark, item in items)
        case "blockquote":
            return "\n".join(f"> {line}" for line in _blocks(node).split("\n"))
        case "table":
            head, *body = (row.children for part in node.children for row in part.children)
            rule = [_ALIGNMENTS.get(str(cell.attrs.get("style")), "---") for cell in head]
            rows = [[_inline(cell, in_table=True) for cell in row] for row in (head, *body)]
            return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:])) + "\n"
        case "hr":
            return "***"
    return _inline(node)


def _inline(node: SyntaxTreeNode, *, in_table: bool = False) -> str:
    inner = "".join(_inline(child, in_table=in_table) for child in node.children)
    match node.type:
        case "text":
            return literal(node.content)
        case "softbreak" | "hardbreak":
            return "<br>" if in_table else _LINE_BREAK
        case "em" | "strong" | "s":
            return f"{node.markup}{inner}{node.markup}"
        case "code_inline":
            code = node.content.replace("|", r"\|") if in_table else node.content
            padding = " " if "`" in code or code != code.strip() else ""
            return f"{node.markup}{padding}{code}{padding}{node.markup}"
        case "link":
            return f"[{inner}]({str(node.attrs['href']).replace('(', '%28').replace(')', '%29')})"
        case "maths_inline" | "maths_displayed":
            latex, dollars = (
                " ".join(re.sub(r"(?<!\\)%.*\n", " ", node.content).split()),
                "$" if node.type == "maths_inline" else "$$",
            )
            for mark, harmless in _IN_MATHS.items():
                latex = latex.replace(mark, harmless) if in_table or "|" not in mark else latex
            return f"{dollars}{latex.rstrip()}{dollars}{' ' if dollars == '$$' and node.next_sibling else ''}"
    return inner
