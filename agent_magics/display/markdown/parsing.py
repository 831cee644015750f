"""Reads Markdown as models write it, in time that grows in step with its length."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from agent_magics.display.html import printable
from agent_magics.fences import Fence, find_fences, well_formed

LONGEST_PARSED = 40_000
_ENVIRONMENTS = r"(?:align(?:ed)?|equation|gather(?:ed)?|multline|split|cases|array|[pbvBV]?matrix)\*?"
# No formula holds its own opening mark, so a search that fails ends at the next one.
_DISPLAYED = re.compile(
    r"\$\$(?P<dollars>(?:(?!\$\$|\n\s*\n)[^`])+)\$\$"
    r"|\\\[(?P<brackets>(?:\\\\|(?!\\\[|\n\s*\n)[^`])+?)\\\]"
    rf"|(?P<bare>\\begin\{{(?P<name>{_ENVIRONMENTS})\}}(?:(?!\\begin\{{(?P=name)\}}|\n\s*\n)[^`])+?\\end\{{(?P=name)\}})"
)
_INLINE = re.compile(
    r"\\\((?P<brackets>(?:(?!\\\()[^`])+?)\\\)"
    r"|(?<!\d)\$(?P<tight>[^\s$`](?:[^$`\n]*[^\s$`\\])?)\$(?!\d)"
    r"|\$ (?P<spaced>[^$`\n]+) \$(?!\s?\d)"
)
_LOOKS_LIKE_MATHS = re.compile(r"[\\^_=<>]|^\s*[A-Za-z]\s*$|\w\s*[+*/-]\s*\w\s*$")
_LONGEST_FORMULA = 2000
_SPARE_CELLS = 100


def parse(text: str) -> list[Token]:
    pieces = (
        _DISPLAYED.sub(_on_one_line, piece) if fence is None else piece
        for piece, fence in prose_and_code(well_formed(printable(text)))
    )
    return parser().parse("".join(pieces))


def prose_and_code(text: str) -> Iterator[tuple[str, Fence | None]]:
    position = 0
    for fence in find_fences(text):
        yield text[position : fence.start], None
        yield text[fence.start : fence.end], fence
        position = fence.end
    yield text[position:], None


def _on_one_line(formula: re.Match[str]) -> str:
    """Or a line of it that starts with a minus would start a list."""
    return re.sub(r"\n[ \t>]*(?<!>=)", " ", formula[0]) if len(formula[0]) < _LONGEST_FORMULA else formula[0]


@functools.cache
def parser() -> MarkdownIt:
    """Without references, since each use of one repeats its whole address."""
    markdown = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    markdown.disable(["image", "reference"])
    markdown.validateLink = lambda url: url.lower().startswith(("http://", "https://", "mailto:"))  # type: ignore[method-assign]
    markdown.inline.ruler.before("escape", "maths", _maths)
    markdown.block.ruler.at("table", _table_while_filled, {"alt": ["paragraph"]})
    return markdown


def _maths(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] not in "$\\":
        return False
    place = state.src, state.pos, min(state.posMax, state.pos + _LONGEST_FORMULA)
    if found := _DISPLAYED.match(*place):
        kind, latex = "maths_displayed", found["dollars"] or found["brackets"] or found["bare"]
    elif (found := _INLINE.match(*place)) and (not found["spaced"] or _LOOKS_LIKE_MATHS.search(found["spaced"])):
        kind, latex = "maths_inline", found["brackets"] or found["tight"] or found["spaced"]
    else:
        return False
    if not silent:
        state.push(kind, "math", 0).content = latex.strip()
    state.pos = found.end() + (kind == "maths_displayed" and state.src.startswith("\n", found.end(), state.posMax))
    return True


def _table_while_filled(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Short rows are padded with empty cells, so a table ends where it would have more cells than characters."""
    if not (is_table := table(state, start, end, True)) or silent:
        return is_table
    columns = state.src.count("|", state.bMarks[start + 1], state.eMarks[start + 1]) + 1
    last, room = start + 2, _SPARE_CELLS
    while last < end and not state.isEmpty(last):
        if (room := room + state.eMarks[last] - state.bMarks[last] + 2 - columns) < 0:
            break
        last += 1
    return table(state, start, last, False)
