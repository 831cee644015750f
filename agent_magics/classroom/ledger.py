"""The class's accounts, in one SQLite file. It holds no prompts, keys or tokens.

A call's greatest possible cost is *held* before the call, and replaced by its true cost afterwards. So a server that
is killed forgets no spending: the next one counts what was still held as spent.
"""

from __future__ import annotations

import contextlib
import hashlib
import math
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from agent_magics.core.errors import MissingFileError, UsageError, suggestion

FORMAT, FILE = 1, "ledger.sqlite3"
_TABLES = f"""
BEGIN;
CREATE TABLE terms (per_student REAL NOT NULL, total REAL NOT NULL);
INSERT INTO terms VALUES (1, 9e999);
CREATE TABLE students (
    name TEXT PRIMARY KEY, token_hash TEXT UNIQUE,
    top_ups REAL NOT NULL DEFAULT 0, spent REAL NOT NULL DEFAULT 0, calls INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE holds (id INTEGER PRIMARY KEY, student TEXT NOT NULL, dollars REAL NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_ACCOUNTS = """
SELECT name, per_student + top_ups, spent, (SELECT total(dollars) FROM holds WHERE student = name), calls,
    token_hash IS NULL
FROM students, terms
"""
_WHOLE_CLASS = """
SELECT 'the class', (SELECT total FROM terms), total(spent), (SELECT total(dollars) FROM holds), total(calls), 0
FROM students
"""


class Account(NamedTuple):
    name: str
    allowance: float
    spent: float
    held: float
    calls: int
    is_revoked: bool

    @property
    def free(self) -> float:
        return max(self.allowance - self.spent - self.held, 0)


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Ledger:
    def __init__(self, folder: Path, *, may_be_new: bool = False) -> None:
        self.folder, path = folder, folder / FILE
        if not (may_be_new or path.is_file()):
            raise MissingFileError(f"There is no class in {folder}. Check --dir, or start one with serve --roster.")
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if not path.exists():
                path.touch(0o600)
            self._database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            (found,) = self._database.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise UsageError(f"{path} is from a later release. Upgrade this package.")
            self._database.executescript(
                f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; {_TABLES * (not found)}"
            )
        except (OSError, sqlite3.Error) as error:
            raise UsageError(f"Can't open {path}: {error}. Check --dir.") from None

    def close(self) -> None:
        self._database.close()

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield self._database

    @contextlib.contextmanager
    def as_only_server(self) -> Iterator[float]:
        """Keeps other servers off. Gives the dollars that an earlier one left held, which now count as spent."""
        with contextlib.closing(sqlite3.connect(self.folder / "server.lock", timeout=0)) as lock:
            try:
                lock.execute("BEGIN EXCLUSIVE")  # the system releases it, however this process ends
            except sqlite3.OperationalError:
                raise UsageError(f"Another server is using {self.folder}. Stop it, or choose another --dir.") from None
            holds = self._database.execute("SELECT id, dollars FROM holds").fetchall()
            for hold, dollars in holds:
                self.settle(hold, dollars)
            yield math.fsum(dollars for _, dollars in holds)

    def set_terms(self, per_student: float | None, total: float | None) -> None:
        """None keeps the earlier amount."""
        change = "UPDATE terms SET per_student = coalesce(?, per_student), total = coalesce(?, total)"
        self._database.execute(change, (per_student, total))

    def set_tokens(self, tokens: Mapping[str, str]) -> None:
        """Adds those students, or replaces their tokens."""
        change = "INSERT INTO students (name, token_hash) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET token_hash = ?"
        with self._transaction() as database:
            database.executemany(change, [(name, _hash(token), _hash(token)) for name, token in tokens.items()])

    def revoke(self, student: str) -> None:
        self._database.execute("UPDATE students SET token_hash = NULL WHERE name = ?", (student,))

    def top_up(self, student: str, dollars: float) -> None:
        self._database.execute("UPDATE students SET top_ups = top_ups + ? WHERE name = ?", (dollars, student))

    def holder_of(self, token: str) -> str | None:
        found = self._database.execute("SELECT name FROM students WHERE token_hash = ?", (_hash(token),)).fetchone()
        return str(found[0]) if found else None

    def named(self, typed: str) -> str:
        """The student's name as the ledger spells it."""
        names = {account.name.casefold(): account.name for account in self.accounts()}
        if (wanted := " ".join(typed.split()).casefold()) not in names:
            hint = suggestion(typed, names.values()) or " `agent-magics class status` lists them."
            raise UsageError(f"There is no student {typed!r:.80}.{hint}")
        return names[wanted]

    def accounts(self) -> list[Account]:
        return [Account(*row) for row in self._database.execute(f"{_ACCOUNTS} ORDER BY students.rowid")]

    def account(self, student: str) -> Account:
        return Account(*self._database.execute(f"{_ACCOUNTS} WHERE name = ?", (student,)).fetchone())

    def whole_class(self) -> Account:
        return Account(*self._database.execute(_WHOLE_CLASS).fetchone())

    def hold(self, student: str, dollars: float) -> int:
        made = self._database.execute("INSERT INTO holds (student, dollars) VALUES (?, ?)", (student, dollars))
        return made.lastrowid or 0

    def settle(self, hold: int, dollars: float) -> None:
        whose = "(SELECT student FROM holds WHERE id = ?)"
        with self._transaction() as database:
            database.execute(
                f"UPDATE students SET spent = spent + ?, calls = calls + 1 WHERE name = {whose}", (dollars, hold)
            )
            database.execute("DELETE FROM holds WHERE id = ?", (hold,))
