"""Reads Markdown as models write it, in time that grows in step with its length."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, blockquote, table
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from agent_magics.core.fences import Fence, find_fences, well_formed
from agent_magics.display.html import printable

LONGEST_PARSED = 40_000
_ENVIRONMENTS = r"(?:align(?:ed)?|equation|gather(?:ed)?|multline|split|cases|array|[pbvBV]?matrix)\*?"
# No formula holds its own opening mark, so a search that fails ends at the next one.
# Possessive repeats are avoided, since Python before 3.11.5 matches them wrongly.
_DISPLAYED = re.compile(
    r"\$\$(?P<dollars>(?:(?!\$\$)[^`])+)\$\$"
    r"|\\\[(?P<brackets>(?:\\[^\[\]`]|[^\\`])+)\\\]"
    rf"|(?P<bare>\\begin\{{(?P<name>{_ENVIRONMENTS})\}}(?:(?!\\(?:begin|end)\{{(?P=name)\}})[^`])+\\end\{{(?P=name)\}})"
)
_INLINE = re.compile(
    r"\\\((?P<brackets>(?:\\[^()`]|[^\\`])+)\\\)"
    r"|(?<!\d)\$(?!\s)(?P<tight>(?:\\[^`]|[^\\$`])+)(?<!\s)\$(?!\d)"
    r"|\$ (?P<spaced>[^$`\n]+) \$(?!\s?\d)"
)
_OPENING_LINE = re.compile(rf"^\$\$|\$\$$|^\\\[|\\\[$|^\\begin\{{{_ENVIRONMENTS}\}}")
_LOOKS_LIKE_MATHS = re.compile(r"[\\^_=<>]|^\s*[A-Za-z]\s*$|\w\s*[+*/-]\s*\w\s*$")
_AFTER_A_PRICE, _WORD = re.compile(r"\d[^\\^_=<>]*"), re.compile(r"\s[^\W\d]{2,}\s")
_LINE_BREAK = re.compile(r"(`[^`]*`)|<br ?/?>", re.I)
_CODE_OR_MATHS = re.compile(r"`[^`\n]+`|(?<![\d\\])\$(?!\s)[^$`\n]+(?<!\s)\$(?!\d)|\\\([^`\n]{1,200}?\\\)")
_BAR = "\x01"
"""Stands for a bar that doesn't end a cell. No text holds it, since control characters are removed."""
_LONGEST_FORMULA = 2000
_SPARE_CELLS = 100


def parse(text: str) -> list[Token]:
    """Parses Markdown. Link references are turned off if expanding them would make the text far longer."""
    text = well_formed(printable(text))
    tokens = parser().parse(text)
    links = (child for token in tokens for child in token.children or () if child.type == "link_open")
    is_modest = sum(len(str(value)) for link in links for value in link.attrs.values()) <= 10 * len(text)
    return tokens if is_modest else parser(with_references=False).parse(text)


def prose_and_code(text: str) -> Iterator[tuple[str, Fence | None]]:
    position = 0
    for fence in find_fences(text):
        yield text[position : fence.start], None
        yield text[fence.start : fence.end], fence
        position = fence.end
    yield text[position:], None


@functools.cache
def parser(*, with_references: bool = True) -> MarkdownIt:
    markdown = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    markdown.disable(["image"] if with_references else ["image", "reference"])
    markdown.validateLink = lambda url: url.lower().startswith(("http://", "https://", "mailto:"))  # type: ignore[method-assign]
    markdown.inline.ruler.before("escape", "maths", _maths)
    markdown.block.ruler.at("table", _table_while_filled, {"alt": ["paragraph"]})
    markdown.block.ruler.at("blockquote", _one_quote, {"alt": ["paragraph", "reference", "blockquote", "list"]})
    markdown.block.ruler.after("heading", "formula", _lines_of_a_formula, {"alt": ["paragraph"]})
    return markdown


def _lines_of_a_formula(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A block rule that keeps a formula's lines in one paragraph, so that a leading minus doesn't start a list."""
    first = state.src[state.bMarks[start] + state.tShift[start] : state.eMarks[start]].rstrip()
    if state.is_code_block(start) or not (opening := _OPENING_LINE.search(first)) or first.count("$$") > 1:
        return False
    begins = state.bMarks[start] + state.tShift[start] + opening.start()
    formula = _DISPLAYED.match(state.src, begins, min(state.eMarks[end - 1], begins + _LONGEST_FORMULA))
    if not formula or "\n" not in formula[0]:
        return False
    if opening.start() and formula["dollars"] and formula["dollars"].rpartition("\n")[2].strip(" >"):
        return False  # such as prices at the ends of two lines
    if not silent:
        state.line = start + formula[0].count("\n") + 1
        state.push("paragraph_open", "p", 1)
        inline = state.push("inline", "", 0)
        inline.content, inline.children = state.getLines(start, state.line, state.blkIndent, False).strip(), []
        state.push("paragraph_close", "p", -1)
    return True


def _maths(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] not in "$\\":
        return False
    place = state.src, state.pos, min(state.posMax, state.pos + _LONGEST_FORMULA)
    if found := _DISPLAYED.match(*place):
        kind, latex = "maths_displayed", found["dollars"] or found["brackets"] or found["bare"]
    elif (found := _INLINE.match(*place)) and not _is_prose(found):
        kind, latex = "maths_inline", found["brackets"] or found["tight"] or found["spaced"]
    else:
        return False
    if not silent:
        state.push(kind, "math", 0).content = latex.strip()
    state.pos = found.end() + (kind == "maths_displayed" and state.src.startswith("\n", found.end(), state.posMax))
    return True


def _is_prose(found: re.Match[str]) -> bool:
    """Whether two dollar signs belong to prices, and what stands between them is no formula."""
    if found["spaced"]:
        return not _LOOKS_LIKE_MATHS.search(found["spaced"])
    return bool(found["tight"] and _AFTER_A_PRICE.fullmatch(found["tight"]) and _WORD.search(found["tight"]))


def _one_quote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """The quote rule, but a line without `>` ends the marked lines. Otherwise each quote would scan all later ones."""
    if not (is_quote := blockquote(state, start, end, True)) or silent:
        return is_quote
    last = start
    for is_marked in (True, False):
        while (
            last < end
            and not state.isEmpty(last)
            and state.src.startswith(">", state.bMarks[last] + state.tShift[last]) == is_marked
        ):
            last += 1
    return blockquote(state, start, last, False)


def _table_while_filled(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """The table rule, but a table ends once padding its short rows would give it more cells than characters.

    In a cell, `<br>` breaks the line, as nothing else can.
    """
    if not (is_table := table(state, start, end, True)) or silent:
        return is_table
    columns = state.src.count("|", state.bMarks[start + 1], state.eMarks[start + 1]) + 1
    last, room = start + 2, _SPARE_CELLS
    while last < end and not _ends_table(state, last, end):
        if (room := room + state.eMarks[last] - state.bMarks[last] + 2 - columns) < 0:
            break
        last += 1
    source, first = state.src, len(state.tokens)
    begin, end_of_rows = state.bMarks[start], state.eMarks[last - 1]
    rows = source[begin:end_of_rows].split("\n")
    width = _cell_count(rows[1])
    state.src = source[:begin] + "\n".join(_with_bars_hidden(row, width) for row in rows) + source[end_of_rows:]
    is_table, state.src = table(state, start, last, False), source
    for token in state.tokens[first:]:
        token.content = _LINE_BREAK.sub(lambda found: found[1] or "\n", token.content.replace(_BAR, "|"))
    return is_table


def _ends_table(state: StateBlock, line: int, end: int) -> bool:
    """Whether the table rule itself would stop at this line."""
    if state.isEmpty(line) or state.sCount[line] < state.blkIndent or state.is_code_block(line):
        return True
    return any(rule(state, line, end, True) for rule in state.md.block.ruler.getRules("blockquote"))


def _cell_count(row: str) -> int:
    return len(re.split(r"(?<!\\)\|", row.strip("> \t").removeprefix("|").removesuffix("|")))


def _with_bars_hidden(row: str, width: int) -> str:
    """Hides the bars of formulas and code, where they would cut the row into too many cells.

    In a formula, an escaped bar keeps its backslash, with which it is the double bar of a norm.
    """
    has_too_many = _cell_count(row) > width

    def hidden(found: re.Match[str]) -> str:
        text = found[0] if found[0].startswith("`") else found[0].replace("\\|", f"\\{_BAR}")
        return re.sub(r"(?<!\\)\|", _BAR, text) if has_too_many else text

    return _CODE_OR_MATHS.sub(hidden, row)
