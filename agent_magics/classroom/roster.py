"""The students in a table that a teacher has exported, and the file of tokens to hand out."""

from __future__ import annotations

import contextlib
import csv
import io
import re
import secrets
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from agent_magics.classroom.ledger import Ledger
from agent_magics.core import limits
from agent_magics.core.errors import UsageError
from agent_magics.core.files import as_text, read_bytes, write_atomically
from agent_magics.core.spreadsheets import as_spreadsheet_text

TOKENS_FILE = "tokens.csv"
_ADDRESS = re.compile(r"(?<![\w.+'%-])\w[\w.+'%-]*@[\w-]+(?:\.[\w-]+)+")
_HEADING = re.compile(r"((full|student'?s?|pupil|display|user) ?)?names?|students?|pupils?", re.I)
_ADDRESS_HEADING = re.compile(r".*(\b(e-?)?mail|\badd?ress|correo|courriel|e-post|邮|メール|почт).*", re.I)
_FIRST_NAME, _LAST_NAME = (
    re.compile(r"(first|given|fore)[ _]?name", re.I),
    re.compile(r"(last|family|sur)[ _]?name", re.I),
)
_OF_ANOTHER = re.compile("parent|guardian|teacher|tutor|instructor|advis[eo]r", re.I)
Row = list[str]


def read_table(path: Path) -> list[Row]:
    """The rows of a text file or of a workbook's open sheet, with tidy spaces."""
    data = read_bytes(path, limits.ROSTER_BYTES)
    rows = _sheet(data, path) if path.suffix.lower() in (".xlsx", ".xls", ".ods") else _lines(as_text(data, path), path)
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
            cells = book.active.iter_rows(max_row=2 * limits.STUDENTS, max_col=100, values_only=True)
            return [["" if cell is None else str(cell) for cell in row] for row in cells]
    except (OSError, LookupError, ValueError, zipfile.BadZipFile):
        raise UsageError(f"Can't read {path} as a workbook. Save it as .xlsx or as CSV.") from None


def students_in(path: Path) -> list[str]:
    """Their e-mail addresses or, if the table has none, their names."""
    rows = {number: row for number, row in enumerate(read_table(path), 1) if any(row)}
    top = next((number for number, row in [*rows.items()][:10] if _is_heading(row)), 0)
    headings, body = rows.get(top, []), {number: row for number, row in rows.items() if number > top}
    if not 0 < len(body) <= limits.STUDENTS:
        raise UsageError(f"{path} must have from 1 to {limits.STUDENTS:,} students, one in each row.")
    if (column := _address_column(headings, list(body.values()), path)) is not None:
        found, kind = {number: _address_in(row, column) for number, row in body.items()}, "e-mail address"
    else:
        found, kind = {number: _name_in(row, headings, path) for number, row in body.items()}, "name"
    if missing := [number for number, student in found.items() if not student]:
        raise UsageError(f"{path}, row {missing[0]}: there is no {kind}. Add one, or delete that row.")
    uses = Counter(student.casefold() for student in found.values())
    if kind == "name" and (twice := [student for student in found.values() if uses[student.casefold()] > 1]):
        raise UsageError(f"{path} has {twice[0]!r} twice. Make the names differ, or add e-mail addresses.")
    return list(dict.fromkeys(found.values()))


def _is_heading(row: Row) -> bool:
    patterns = (_HEADING, _ADDRESS_HEADING, _FIRST_NAME, _LAST_NAME)
    return any(one.fullmatch(cell.replace("_", " ")) for cell in row for one in patterns) and "@" not in "".join(row)


def _address_in(row: Row, column: int) -> str:
    found = _ADDRESS.findall(row[column]) if column < len(row) else []
    return str(found[0]).lower() if len({address.lower() for address in found}) == 1 else ""


def _address_column(headings: Row, rows: Sequence[Row], path: Path) -> int | None:
    names = dict(enumerate(headings))
    own = (place for place in range(max(map(len, rows))) if not _OF_ANOTHER.search(names.get(place, "")))
    columns = {tuple(_address_in(row, place) for row in rows): place for place in own}
    most = max((len(set(addresses) - {""}) for addresses in columns), default=0)
    best = [place for addresses, place in columns.items() if most and len(set(addresses) - {""}) == most]
    if best[1:]:
        listed = " and ".join(repr(names.get(place) or f"column {place + 1}") for place in best)
        raise UsageError(f"{path} has e-mail addresses in {listed}. Keep only the students' own column.")
    return best[0] if best else None


def _name_in(row: Row, headings: Row, path: Path) -> str:
    if sum(map(bool, headings or row)) == 1:  # a name may hold a comma
        return ", ".join(filter(None, row))
    cells = [
        (heading.replace("_", " "), cell)
        for heading, cell in zip(headings, [*row, *[""] * len(headings)], strict=False)
    ]
    first, last, whole = (
        [cell for heading, cell in cells if one.fullmatch(heading)] for one in (_FIRST_NAME, _LAST_NAME, _HEADING)
    )
    if not (first or last or whole):
        raise UsageError(f"{path} has no e-mail addresses, and no column of names. Give that column the heading Name.")
    return " ".join(filter(None, [*(first or whole)[:1], *last[:1]]))


def give_tokens(ledger: Ledger, students: Sequence[str]) -> Path:
    """Makes new tokens. The file gets them before the ledger, so that none is ever valid and lost."""
    path, tokens = ledger.folder / TOKENS_FILE, {student: f"class-{secrets.token_hex(16)}" for student in students}
    headings, *rows = [*filter(any, read_table(path) if path.exists() else [])] or [["student", "token"]]
    if headings[:2] != ["student", "token"]:
        raise UsageError(f"{path} must begin with the columns student and token. Move it away, to get a new one.")
    new = {as_spreadsheet_text(student): token for student, token in tokens.items()}
    rows = [[row[0], new.pop(row[0]), *row[2:]] if row[0] in new else row for row in rows]
    csv.writer(text := io.StringIO()).writerows([headings, *rows, *new.items()])
    mark = "" if text.getvalue().isascii() else "\ufeff"  # it tells Excel that this is UTF-8
    write_atomically(path, mark + text.getvalue(), is_private=True)
    ledger.set_tokens(tokens)
    return path
