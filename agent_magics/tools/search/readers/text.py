"""Plain text, and tables of values with separators."""

from __future__ import annotations

import csv
import io

from agent_magics.tools.search.readers import tables
from agent_magics.tools.search.readers.sections import Section
from agent_magics.tools.search.readers.source import Source

_START_CHARS, _START_LINES = 100_000, 40


def read(source: Source) -> list[Section]:
    return [Section("", source.text())]


def read_separated(source: Source) -> list[Section]:
    """Reads a CSV or TSV file as it is written. It is parsed only to find the header."""
    text = source.text().strip("\n")
    lines = io.StringIO(text[:_START_CHARS]).readlines()[:_START_LINES]
    separator = max("\t;,|", key=lambda sign: sum(sign in line for line in lines))
    reader = csv.reader(lines, delimiter=separator)
    rows = [(row, reader.line_num) for row in reader]
    end = rows[_last_row_of_names([row for row, _ in rows])][1] if rows else 0
    return [Section("", text, column_names="".join(lines[:end]).strip())]


def _last_row_of_names(rows: list[list[str]]) -> int:
    """The index of the header's last row. A row with gaps only groups columns, if the next row names them all."""
    place = tables.row_of_names(rows)
    row, following = rows[place], rows[place + 1] if rows[place + 1 :] else []
    is_all_words = all(any(map(str.isalpha, cell)) for cell in following)
    return place + (is_all_words and len(following) > sum(bool(cell.strip()) for cell in row))
