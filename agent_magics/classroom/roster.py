"""Finds the students in a table that a teacher has exported. Where that is in doubt, it says why."""

from __future__ import annotations

import itertools
import re
from pathlib import Path

from agent_magics.classroom.tables import Row, read_table
from agent_magics.core import limits
from agent_magics.core.errors import UsageError

_ADDRESS = re.compile(r"(?:mailto:|[^<@]*<)?(\w[\w.+'%-]*@[\w-]+(?:\.[\w-]+)+)>?[;,]?")
_HEADINGS = {
    "address": re.compile(r".*(\b(e-?)?mail|\badd?ress|correo|courriel|e-post|邮|メール|почт).*", re.I),
    "first": re.compile(r"(first|given|fore) ?name|vorname|prénom", re.I),
    "last": re.compile(r"(last|family|sur) ?name|nachname", re.I),
    "name": re.compile(r"((full|student'?s?|pupil|display) ?)?names?( of .*)?|nom(bre|e)?|naam|navn|姓名", re.I),
    "student": re.compile(r"(student|pupil)s?( id| number)?", re.I),
}
_OF_ANOTHER = re.compile("parent|guardian|mother|father|teacher|lecturer|tutor|instructor|advis[eo]r", re.I)
_NOBODY = ("Points Possible", "Student, Test")  # rows that Canvas adds


def students_in(path: Path) -> list[str]:
    """Their e-mail addresses or, if the table has none, their names."""
    return _Roster(path).students()


class _Roster:
    def __init__(self, path: Path) -> None:
        self._path = path
        rows = {number: row for number, row in enumerate(read_table(path, "replace"), 1) if any(row)}
        top = _heading_row(rows)
        self._headings = [heading.replace("_", " ") for heading in rows.get(top, [])]
        width = max(map(len, rows.values()), default=0)
        self._rows = {
            number: row + [""] * (width - len(row))
            for number, row in rows.items()
            if number > top and row != rows.get(top) and row[0] not in _NOBODY
        }
        self._headings += [""] * (width - len(self._headings))

    def _error(self, problem: str) -> UsageError:
        return UsageError(f"{self._path}: {problem}")

    def students(self) -> list[str]:
        if not 0 < len(self._rows) <= limits.STUDENTS:
            raise self._error(f"a roster must have from 1 to {limits.STUDENTS:,} students, one in each row.")
        column = self._address_column()
        self._check_legible(column)
        kind, rows_of = "name" if column is None else "e-mail address", dict[str, Row]()
        found = []
        for number, row in self._rows.items():
            student = self._name_in(row) if column is None else _address_in(row[column])
            if not re.search(r"\w", student) or ":" in student:
                raise self._error(f"row {number} has no {kind}. Add one, or delete that row.")
            if (earlier := rows_of.setdefault(student.casefold(), row)) is row:
                found.append(student)
            elif column is None or self._person_in(earlier) != self._person_in(row):
                raise self._error(f"row {number} has {student!r} again. Give each student their own {kind}.")
        return found

    def _check_legible(self, column: int | None) -> None:
        """Excel's plain CSV is in a local code page. That spoils names, but not the addresses beside them."""
        if column is None:
            cells = [cell for row in (self._headings, *self._rows.values()) for cell in row]
        else:
            cells = [row[column] for row in self._rows.values()]
        if "\ufffd" in "".join(cells):
            raise self._error("some of its letters can't be read. Save the file as UTF-8.")

    def _address_column(self) -> int | None:
        """The one with the most different addresses."""
        own = (place for place, heading in enumerate(self._headings) if not _OF_ANOTHER.search(heading))
        columns = {tuple(_address_in(row[place]) for row in self._rows.values()): place for place in own}
        counts = {place: len(set(addresses) - {""}) for addresses, place in columns.items()}
        most = max(counts.values(), default=0)
        best = [place for place, count in counts.items() if 0 < count == most]
        if best[1:]:
            listed = " and ".join(repr(self._headings[place] or f"column {place + 1}") for place in best)
            raise self._error(f"there are e-mail addresses in {listed}. Keep only the students' own column.")
        return best[0] if best else None

    def _cells(self, row: Row, kind: str) -> list[str]:
        own = (_HEADINGS[kind].fullmatch(one) and not _OF_ANOTHER.search(one) for one in self._headings)
        return list(itertools.compress(row, own))

    def _person_in(self, row: Row) -> list[str]:
        """What tells two people with one address apart."""
        names = [cell for kind in ("first", "last", "name") for cell in self._cells(row, kind)]
        return names or [cell.casefold() for cell in row]

    def _name_in(self, row: Row) -> str:
        headings = sum(map(bool, self._headings))
        if headings == 1 or (not headings and sum(map(bool, row)) == 1):  # a name may hold a comma
            return ", ".join(filter(None, row))
        first, last = self._cells(row, "first"), self._cells(row, "last")
        whole = self._cells(row, "name") or self._cells(row, "student")
        parts = [first, last or whole] if first else [whole, last]
        if not any(parts) or any(part[1:] for part in parts):
            raise self._error("there are no e-mail addresses. Put all names in one column, with the heading Name.")
        return " ".join(cell for part in parts for cell in part if cell)


def _heading_row(rows: dict[int, Row]) -> int:
    """Its number, or 0. Titles may stand above it, which have fewer cells."""
    top = itertools.takewhile(lambda number: "@" not in "".join(rows[number]), [*rows][:10])
    named = (number for number in top if any(map(_is_heading, rows[number])))
    return max(named, key=lambda number: sum(map(bool, rows[number])), default=0)


def _is_heading(cell: str) -> bool:
    return any(pattern.fullmatch(cell.replace("_", " ")) for pattern in _HEADINGS.values())


def _address_in(cell: str) -> str:
    return found[1].lower() if (found := _ADDRESS.fullmatch(cell)) else ""
