"""The file of tokens that a teacher hands out."""

from __future__ import annotations

import csv
import io
import secrets
from collections.abc import Sequence
from pathlib import Path

from agent_magics.classroom.ledger import Ledger
from agent_magics.classroom.tables import read_table
from agent_magics.core.errors import UsageError
from agent_magics.core.files import write_atomically
from agent_magics.core.spreadsheets import as_spreadsheet_text

TOKENS_FILE = "tokens.csv"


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
