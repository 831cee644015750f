"""Tells a model how a data file is laid out: its sheets, tables and columns, and none of its values."""

from __future__ import annotations

import contextlib
import csv
import importlib.util
import io
import re
import sqlite3
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from agent_magics.core.errors import one_line

CHARS_READ = 200_000
_ROWS_LOOKED_AT, _MOST_PARTS, _MOST_COLUMNS = 30, 20, 60
_MOST_TITLE_ROWS = 8
_NUMBER = re.compile(r"[-+(]?[$€£]?[\d.,:/ -]*\d[\d.,:/ -]*[%)]?")
_SQLITE_MARK = b"SQLite format 3\0"


class CsvLayout(NamedTuple):
    separator: str
    skipped: int
    """How many rows stand above the header."""
    header: str
    is_in_doubt: bool
    """Whether the header is one cell above wider rows, and so perhaps a title."""


def start_of(path: Path) -> str:
    """The start of a file's text, or "" if it isn't UTF-8 text."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            text = file.read(CHARS_READ)
    except UnicodeDecodeError:
        return ""
    return "" if "\0" in text else text


def _header_place(rows: Sequence[Sequence[Any]]) -> int:
    """The header's row index: 0 without good evidence of a title, since a wrong guess would lose the first row."""
    filled = [sum(bool(str(cell).strip()) for cell in row) for row in rows]
    widths = Counter(len(row) for row, count in zip(rows, filled, strict=True) if count)
    width = max(widths, key=lambda one: (widths[one], one), default=0)

    def heads_numbers(place: int) -> bool:
        has_number = [any(_NUMBER.fullmatch(str(cell).strip()) for cell in row) for row in rows[place : place + 2]]
        return has_number == [False, True]

    def is_wide(place: int) -> bool:
        return len(rows[place]) >= width and filled[place] > max(filled) / 2

    after_gaps = (
        place for place in range(1, min(len(rows), _MOST_TITLE_ROWS)) if not filled[place - 1] and is_wide(place)
    )
    if gap := next(filter(heads_numbers, after_gaps), 0):
        return gap if not any(map(heads_numbers, range(gap))) else 0
    first = next(filter(is_wide, range(len(rows))), 0)
    is_padded_title = all(
        count <= 1 and len(row) >= width and str(row[0]).strip()
        for row, count in zip(rows[:first], filled, strict=False)
        if count
    )
    return first if first and (not filled[first - 1] or heads_numbers(first) or is_padded_title) else 0


def csv_layout(text: str) -> CsvLayout:
    def rows_by(separator: str) -> list[tuple[list[str], int]]:
        reader = csv.reader(lines, delimiter=separator)
        with contextlib.suppress(csv.Error):
            return [(row, reader.line_num) for row in islice(reader, _ROWS_LOOKED_AT)]
        return []

    def evenness(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row, _ in rows_by(separator) if row[1:])
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    lines = io.StringIO(text, newline=None).readlines()
    rows = rows_by(separator := max(",;\t|", key=evenness))
    place = _header_place([row for row, _ in rows])
    is_in_doubt = [len(row) > 1 for row, _ in rows[place : place + 3]] == [False, True, True]
    start, end = rows[place - 1][1] if place else 0, rows[place][1] if rows else 1
    return CsvLayout(separator, place, "".join(lines[start:end])[:1000].strip(), is_in_doubt)


def write_ahead_log(path: Path) -> Path | None:
    """The file in which an open SQLite database keeps its newest rows."""
    log = path.with_name(f"{path.name}-wal")
    return log if log.is_file() and log.stat().st_size else None


def describe_file(path: Path) -> str:
    size = f"{path.stat().st_size:,} bytes"
    with path.open("rb") as file:
        describe = _sqlite if file.read(len(_SQLITE_MARK)) == _SQLITE_MARK else _BY_SUFFIX.get(path.suffix.lower())
    try:
        with warnings.catch_warnings(action="ignore"):
            return describe(path) if describe else size
    except Exception as error:  # on a damaged file, a parser may raise anything
        return f"{size}, whose layout can't be read ({one_line(error, 120)})"


def _csv(path: Path) -> str:
    if not (start := start_of(path)) and path.stat().st_size:
        return (
            "a table that isn't UTF-8. Read it with another encoding, such as encoding='cp1252' or 'utf-16', "
            "and print its columns before you use them"
        )
    _, skipped, header, is_in_doubt = csv_layout(start)
    if not skipped:
        doubt = "\n  That may be a title, so print the first lines before you read it." if is_in_doubt else ""
        return f"a table whose first line is: {header}{doubt}"
    return f"a table with other lines above its header, so read it with skiprows={skipped}. Its header is: {header}"


def _columns(names: Iterable[object]) -> str:
    listed = [one_line(name, 80) for name in islice(names, _MOST_COLUMNS + 1)]
    return ", ".join([*listed[:_MOST_COLUMNS], *["..."] * len(listed[_MOST_COLUMNS:])]) or "none"


def _parts(kind: str, lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _MOST_PARTS} more"] if lines[_MOST_PARTS:] else []
    return "\n  - ".join([kind, *lines[:_MOST_PARTS], *more])


def _workbook(path: Path) -> str:
    import pandas

    sheets = pandas.read_excel(path, sheet_name=None, header=None, nrows=_ROWS_LOOKED_AT, dtype=object, na_filter=False)
    lines = []
    for name, sheet in sheets.items():
        place = _header_place(rows := sheet.to_numpy().tolist())
        header = [repr(cell) for cell in rows[place]] if rows else []
        lines.append(
            f"{name!r}{f', to be read with skiprows={place}' if place else ''}, with the columns {_columns(header)}"
        )
    return _parts("a workbook with these sheets:", lines)


def _parquet(path: Path) -> str:
    import narwhals

    if importlib.util.find_spec("pyarrow"):
        import pyarrow.parquet

        schema = narwhals.from_native(pyarrow.parquet.read_schema(path).empty_table()).schema
    else:
        schema = narwhals.scan_parquet(str(path), backend="polars", glob=False).collect_schema()
    return f"a Parquet table with the columns {_columns(f'{name} ({kind})' for name, kind in schema.items())}"


def _sqlite(path: Path) -> str:
    """Describes a SQLite database. Opened as immutable if possible, since even a reader leaves files beside it."""
    address = f"{path.resolve().as_uri()}?{'mode=ro' if write_ahead_log(path) else 'immutable=1'}"
    query = """SELECT owner.name, trim(part.name || ' ' || part.type)
        FROM sqlite_master owner, pragma_table_info(owner.name) part
        WHERE owner.type IN ('table', 'view') AND owner.name NOT GLOB 'sqlite_*'"""
    columns: dict[str, list[str]] = {}
    with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
        for table, column in database.execute(query):
            columns.setdefault(table, []).append(column)
    lines = [f"{table}, with the columns {_columns(names)}" for table, names in columns.items()]
    return _parts("a SQLite database with these tables:", lines or ["none"])


_BY_SUFFIX: dict[str, Callable[[Path], str]] = {
    **dict.fromkeys((".csv", ".tsv"), _csv),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), _workbook),
    **dict.fromkeys((".parquet", ".pq"), _parquet),
}
