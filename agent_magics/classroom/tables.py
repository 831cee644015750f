"""Reads a table as a spreadsheet saves it."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import re
import unicodedata
import zipfile
from pathlib import Path

from agent_magics.core import limits
from agent_magics.core.errors import UsageError
from agent_magics.core.files import as_text, read_bytes

Row = list[str]


def read_table(path: Path, errors: str = "strict") -> list[Row]:
    """The rows of a text file or of a workbook, with tidy spaces. `errors` is as for `bytes.decode`."""
    data, is_workbook = read_bytes(path, limits.ROSTER_BYTES), path.suffix.lower() in (".xlsx", ".xls", ".ods")
    rows = _sheet(data, path) if is_workbook else _lines(as_text(data, path, errors=errors), path)
    return [
        [" ".join(unicodedata.normalize("NFC", cell).replace("\u200b", "").split()) for cell in row] for row in rows
    ]


def _lines(text: str, path: Path) -> list[Row]:
    """Cells are parted by whichever sign parts the most lines."""
    text = re.sub(r"\Asep=.(?=\s)", "", text)
    try:
        tables = [
            [*csv.reader(io.StringIO(text, newline=None), delimiter=sign, skipinitialspace=True)] for sign in "\t;,"
        ]
    except csv.Error as error:
        raise UsageError(f"Can't read {path} as a table: {error}. Export it as CSV.") from None
    return max(tables, key=lambda rows: sum(len(row) > 1 for row in rows))


def _sheet(data: bytes, path: Path) -> list[Row]:
    import openpyxl

    try:
        with contextlib.closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as book:
            sheets = ([*one.iter_rows(max_row=2 * limits.STUDENTS, max_col=100, values_only=True)] for one in book)
            filled = [*itertools.islice((rows for rows in sheets if any(map(any, rows))), 2)]
    except (OSError, LookupError, ValueError, zipfile.BadZipFile):
        raise UsageError(f"Can't read {path} as a workbook. Save it as .xlsx or as CSV.") from None
    if filled[1:]:
        raise UsageError(f"{path} has several sheets. Save the one with the students as CSV.")
    return [["" if cell is None else str(cell) for cell in row] for rows in filled for row in rows]
