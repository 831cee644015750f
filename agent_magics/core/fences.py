"""Finds fenced blocks as models really write them, which Markdown's own rules would miss or cut short."""

from __future__ import annotations

import ast
import itertools
import re
import textwrap
import warnings
from collections.abc import Iterator
from typing import NamedTuple

PYTHON = {"python", "python3", "py", "py3", "ipython", "ipython3"}
SHELL = {"sh", "bash", "shell", "zsh"}

_RUN = re.compile(r"`{3,}|~{3,}")
_TAG = re.compile(r"[ \t]*[{.]*([\w+#-]*)")
_BULLETS = " \t-*+.)0123456789"
_ATTRIBUTE = re.compile(r"[\w-]+=\S*(\s|$)")
_ANOTHER_TAG = re.compile(r"[a-z][\w+#-]*\s*|(?i:python|bash)\s*")
# What may follow a fence that ends a line of code: punctuation, a stop word, or a token of the chat template.
_MARKER = re.compile(r"[^\w'\"`]*(?:(?:[A-Z_]{3,}|<[^<>\s]+>)[^\w'\"`]*)?")
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ \t]*['"]?([A-Za-z_]\w*)""")
_LONGEST_MARKER, _MOST_INNER_FENCES = 40, 20


class Fence(NamedTuple):
    tag: str
    code: str
    closed: bool
    start: int
    """The offset of the opening backticks in the text."""
    end: int
    """The offset just past the closing backticks."""


def find_fences(text: str) -> Iterator[Fence]:
    position = 0
    while run := _RUN.search(text, position):
        line_start = max(text.rfind("\n", position, run.start()) + 1, position)
        before, line_end = text[line_start : run.start()], _line_end(text, run.end())
        fence = _on_one_line(text, run, line_end) or _on_several_lines(text, run, before, line_end)
        if fence:
            yield fence
        position = fence.end if fence else line_end


def fenced_lines(text: str) -> set[int]:
    """The numbers, from 0, of the lines that begin inside a block."""
    inside: set[int] = set()
    line = position = 0
    for fence in find_fences(text):
        first = line + text.count("\n", position, fence.start)
        line, position = first + text.count("\n", fence.start, fence.end), fence.end
        inside.update(range(first + 1, line + 1))
    return inside


def well_formed(text: str) -> str:
    """Rewrites the text's code fences so that a Markdown renderer shows exactly the code that would run."""
    parts, position = [], 0
    for fence in find_fences(text):
        if not _is_markdown(text, fence) and (fence.tag in PYTHON | SHELL or is_python(fence.code)):
            parts += [text[position : fence.start], f"\n\n{fenced(fence.code, fence.tag)}\n"]
            position = fence.end
    return "".join(parts) + text[position:]


def fenced(code: str, tag: str = "") -> str:
    run = "`" * max([3, *(len(inner) + 1 for inner in re.findall("`+", code))])
    return f"{run}{tag}\n{code}\n{run}"


def _is_markdown(text: str, fence: Fence) -> bool:
    before = text[text.rfind("\n", 0, fence.start) + 1 : fence.start]
    first, *rest = text[fence.start : _line_end(text, fence.end)].split("\n")
    ends_alone = bool(rest) and (not fence.closed or _RUN.fullmatch(rest[-1].strip()) is not None)
    return ends_alone and not before.strip(_BULLETS) and len(first.split()) == 1 and not _RUN.search(fence.code)


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end


def _tag_and_rest(info: str) -> tuple[str, str]:
    named = _TAG.match(info)
    assert named
    return named[1].lower(), info[named.end() :].lstrip("}").strip()


def _on_one_line(text: str, run: re.Match[str], line_end: int) -> Fence | None:
    """Parses a block that opens and closes on one line. It needs a language tag, or it counts as a quotation."""
    end = text.find(run[0], run.end(), line_end)
    if end < 0:
        return None
    tag, code = _tag_and_rest(text[run.end() : end])
    end += len(run[0])
    # Any words pass for a shell command, so one in the middle of a sentence is taken for a quotation too.
    is_code = is_python(code) if tag in PYTHON else tag in (*SHELL, "json") and _is_marker(text, end, line_end)
    return Fence(tag, code, True, run.start(), end) if code and is_code else None


def _is_marker(text: str, start: int, end: int) -> bool:
    return end - start <= _LONGEST_MARKER and _MARKER.fullmatch(text, start, end) is not None


def _on_several_lines(text: str, run: re.Match[str], before: str, line_end: int) -> Fence | None:
    info = text[run.end() : line_end]
    tag, rest = _tag_and_rest(info)
    if "`" in info:
        return None
    if prose := before.strip(_BULLETS):
        is_announced = prose.endswith((":", "：")) and run[0][0] == "`"
        if rest or not (tag in (*PYTHON, *SHELL, "json") or is_announced):
            return None
    start = line_end + 1
    closings = _closings(text, start, run[0])
    code_end, end = next(closings, (len(text), None))
    if _ends_in_string(code := _code(text[start:code_end]), tag):
        for later_code_end, later_end in itertools.islice(closings, _MOST_INNER_FENCES):
            if not _ends_in_string(longer := _code(text[start:later_code_end]), tag):
                if tag in SHELL or parse_python(longer):  # otherwise the string never ends, and Python will say so
                    code, code_end, end = longer, later_code_end, later_end
                break
    if tag in PYTHON and rest and not _ATTRIBUTE.match(rest):
        with_first_line = _code(f"{rest}\n{text[start:code_end]}").rstrip("\n")
        code = with_first_line if (is_python(rest) or rest.endswith(":")) and parse_python(with_first_line) else code
    return Fence(tag, code, end is not None, run.start(), len(text) if end is None else end)


def _code(lines: str) -> str:
    return textwrap.dedent(lines.replace("\r\n", "\n"))


def _closings(text: str, start: int, run: str) -> Iterator[tuple[int, int]]:
    """For each fence that could close the block: where the code would end, and where that fence does."""
    position = start
    while (found := text.find(run, position)) >= 0:
        line_start, line_end = max(text.rfind("\n", position, found) + 1, position), _line_end(text, found)
        before, after = text[line_start:found], text[found:line_end].lstrip(run[0])
        if not before.strip():
            if not _ANOTHER_TAG.fullmatch(after):
                yield max(line_start - 1 - (text[line_start - 2] == "\r"), start), line_end - len(after)
        elif run[0] == "`" and found + len(run) + len(after) == line_end:
            is_in_comment = "#" in before and after.strip()
            if not is_in_comment and _is_marker(text, found + len(run), line_end):
                yield found, found + len(run)
        position = line_end + 1


def _ends_in_string(code: str, tag: str) -> bool:
    """Whether the code ends inside a string or here-document, in which case the next fence doesn't close the block."""
    if tag in SHELL:
        last_words = _HERE_DOCUMENT.findall(code)
        return bool(last_words) and not {line.strip() for line in code.split("\n")}.issuperset(last_words)
    if (tag and tag not in PYTHON) or not ('"""' in code or "'''" in code):
        return False
    return "unterminated triple-quoted" in str(_parsed(code))


def _parsed(code: str) -> ast.Module | Exception:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return error


def parse_python(code: str) -> ast.Module | None:
    return tree if isinstance(tree := _parsed(code), ast.Module) else None


def is_python(code: str) -> bool:
    """Whether the text is Python that does something. Parsing isn't enough: `42` and `Total: 5` parse too."""
    tree = parse_python(code)
    acts = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef, ast.Assign, ast.Raise)
    # "Revenue (USD)" parses as a call, but code has no space before the bracket.
    calls = (ast.Call,) if re.search(r"\w\(", code) else ()
    return any(isinstance(node, (*acts, *calls)) for node in (ast.walk(tree) if tree else ()))
