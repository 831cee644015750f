"""Cuts a document into passages, in time that grows in step with its length."""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import PurePath

from agent_magics.core import extras
from agent_magics.core.parts import Passage
from agent_magics.tools.search.readers.sections import Section

PASSAGE_BYTES = 1000
"""A passage's size. Bytes track a model's tokens in any script, which characters don't."""
_STRETCH = 5
"""The splitter's time grows with the square of a line's length, so it gets this many passages' worth at a time."""
_LONGEST_ROW = 4000
_DASHES = re.compile(r"\n(?=[^\n]*\|)(?=[^\n]*-)[-:| \t]++(?=\n)")
_ROWS = re.compile(r"(?:\n[^\n|]*+\|[^\n]*+)*+")
_REST_OF_WORD = re.compile(r"[ \t]*\n[ \t]*\w{1,40}")


def cut(name: str, section: Section, check: Callable[[], None]) -> Iterator[tuple[Passage, str]]:
    """Cuts a section into passages, each with its text to index. `check` is called between small steps."""
    text, stem = section.text, PurePath(name).stem
    chars = PASSAGE_BYTES * len(text) // len(text.encode())
    gaps = [found.start() for found in re.finditer("\n\n", text)] if section.by_paragraph else []
    for start, end, names in _pieces(section, chars):
        check()
        place = _paragraphs(gaps, start, end) if section.by_paragraph else section.place
        piece = f"{names}\n{text[start:end]}" if names else text[start:end]
        rest = _REST_OF_WORD.match(text, end) if piece.endswith("-") else None
        source = ", ".join(filter(None, [name, place]))
        yield Passage(source, piece), f"{stem}\n{section.heading}\n{piece}{rest[0] if rest else ''}"


def _paragraphs(gaps: list[int], start: int, end: int) -> str:
    first, last = (bisect.bisect_left(gaps, place) + 1 for place in (start, end))
    return f"paragraph {first}" if first == last else f"paragraphs {first} to {last}"


def _pieces(section: Section, chars: int) -> Iterator[tuple[int, int, str]]:
    """Each passage's start and end, and the table header to put before it, if any."""
    text, done = section.text, 0
    for start, body, end in _tables(section) if len(text) > chars else ():
        if end - start <= chars // 2 and not section.column_names:
            continue  # the splitter keeps so short a table whole, with the text around it
        yield from _prose(text, done, start, chars)
        yield from _rows(text, body, end, text[start:body].strip("\n"), chars, bool(section.column_names))
        done = end
    yield from _prose(text, done, len(text), chars)


def _tables(section: Section) -> Iterator[tuple[int, int, int]]:
    """Each table's start, the end of its header, and its end."""
    text, end = section.text, 0
    if names := section.column_names:
        yield from [(0, len(names), len(text))] if len(names) < min(len(text), _LONGEST_ROW) else []
        return
    while dashes := _DASHES.search(text, end):
        start, body = max(text.rfind("\n", end, dashes.start()) + 1, end), dashes.end()
        end = rows.end() if (rows := _ROWS.match(text, body)) else body
        cells = [cell.strip() for cell in text[start : dashes.start()].strip(" |").split("|")]
        if any(one == other for one, other in itertools.pairwise(cells)) or not any(cells):
            body = text.find("\n", body + 1, end)  # under merged or empty names, the next row names the columns
        if start < body < min(end, start + _LONGEST_ROW):
            yield start, body, end


def _rows(text: str, start: int, end: int, names: str, chars: int, is_quoted: bool) -> Iterator[tuple[int, int, str]]:
    """Cuts a table between rows, splitting only very long ones. With `is_quoted`, quoted values may span lines."""
    room = max(chars - len(names), chars // 2)
    while (start := start + 1) < end:  # past the line break
        stop = end if end - start <= room else text.rfind("\n", start, start + room + 1)
        if stop < 0:
            stop = found if (found := text.find("\n", start, end)) >= 0 else end
        if is_quoted:
            stop = _past_quotes(text, start, stop, min(start + _LONGEST_ROW, end))
        if stop - start > _LONGEST_ROW:
            yield from ((first, last, names) for first, last, _ in _prose(text, start, stop, room))
        elif text[start:stop].strip():
            yield start, stop, names
        start = stop


def _past_quotes(text: str, start: int, stop: int, end: int) -> int:
    """The first end of a line, from `stop` on, that is outside quotes. A stray quote leaves `stop` as it is."""
    place, quotes = stop, text.count('"', start, stop)
    while quotes % 2:
        if (following := text.find("\n", place + 1, end)) < 0:
            return stop
        place, quotes = following, quotes + text.count('"', place, following)
    return place


def _prose(text: str, start: int, end: int, chars: int) -> Iterator[tuple[int, int, str]]:
    extras.require("docs", "--docs", "semantic_text_splitter")
    from semantic_text_splitter import TextSplitter

    splitter = TextSplitter(chars, overlap=chars // 8)
    while start < end:
        stop = min(start + _STRETCH * chars, end)
        pieces = splitter.chunk_indices(text[start:stop])
        # The last piece may have been cut short, so the next stretch starts with it.
        following = start + pieces.pop()[0] if stop < end and len(pieces) > 1 else stop
        yield from ((start + offset, start + offset + len(piece), "") for offset, piece in pieces)
        start = following
