"""Plain text, and tables of values with separators."""

from __future__ import annotations

import csv
import io

from agent_magics.search.readers import tables
from agent_magics.search.readers.sections import Section
from agent_magics.search.readers.source import Source

_START_CHARS, _START_LINES = 100_000, 40


def read(source: Source) -> list[Section]:
    return [Section("", source.text())]


def read_separated(source: Source) -> list[Section]:
    """The text stays as it was written. It is parsed only to find the names of the columns."""
    text = source.text().strip("\n")
    lines = io.StringIO(text[:_START_CHARS]).readlines()[:_START_LINES]
    separator = max("\t;,|", key=lambda sign: sum(sign in line for line in lines))
    reader = csv.reader(lines, delimiter=separator)
    rows = [(row, reader.line_num) for row in reader]
    end = rows[tables.row_of_names([row for row, _ in rows])][1] if rows else 0
    return [Section("", text, column_names="".join(lines[:end]).strip())]
