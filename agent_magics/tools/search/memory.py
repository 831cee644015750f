"""An agent's notes, in a JSON file that several kernels may share."""

from __future__ import annotations

import contextlib
import datetime
import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from agent_magics.core import limits
from agent_magics.core.errors import UsageError, one_line
from agent_magics.core.files import read_text, write_atomically
from agent_magics.core.redaction import clean

FORMAT = 1
_KIND = "agent_magics memory"
_LOCK_SECONDS = 10
COPIES_VARIABLE = "AGENT_MAGICS_NOTES_AT_START"
"""Names the folder in which the kernels of one `agent-magics run` share the notes as they were at its start."""


class Note(NamedTuple):
    id: int
    text: str
    time: str
    """When it was written, in ISO 8601."""


class PrivateNotes:
    """What one of several chats or notebooks reads: the notes as they were when all of them began, and its own."""

    def __init__(self, at_start: Callable[[Memory], list[Note]], outer: PrivateNotes | None = None) -> None:
        self._at_start, self.outer = at_start, outer
        self._notes: dict[Path, list[Note]] = {}

    def of(self, memory: Memory) -> list[Note]:
        if memory.path not in self._notes:
            self._notes[memory.path] = list(self._at_start(memory))
        return self._notes[memory.path]


def notes_for_rows() -> Callable[[], PrivateNotes]:
    """Makes a view for each chat of one batch. A file is first read before any of them writes to it."""
    outer = private_notes.get()
    start = PrivateNotes(outer.of if outer else Memory._in_file)
    return lambda: PrivateNotes(start.of, outer)


def _at_start_of_run(memory: Memory) -> list[Note]:
    """The first kernel of `agent-magics run` that uses a file leaves a copy of it for the others."""
    copy = Path(os.environ[COPIES_VARIABLE], hashlib.sha256(os.fsencode(memory.path)).hexdigest())
    with _locked(copy):
        if not copy.exists():
            write_atomically(copy, json.dumps(memory._read()))
    return Memory(copy)._in_file()


private_notes: ContextVar[PrivateNotes | None] = ContextVar(
    "private_notes",
    default=PrivateNotes(_at_start_of_run) if COPIES_VARIABLE in os.environ else None,
)


def _locked(path: Path) -> AbstractContextManager[Any]:
    import filelock

    return filelock.FileLock(path.with_name(f".{path.name}.lock"), _LOCK_SECONDS)


class Memory:
    """The notes in a file that `--memory` names. Each use reads the file anew, so it sees other kernels' notes.

    Args:
        path: The file. It is made when the first note is added.

    Example:
        >>> memory = Memory("notes.json")
        >>> memory.delete(memory.add("Prefers metric units.").id)
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()

    @property
    def notes(self) -> list[Note]:
        """Each with its `id`, `text` and `time`, oldest first."""
        return list(view.of(self)) if (view := private_notes.get()) else self._in_file()

    def _in_file(self) -> list[Note]:
        return [_note(row) for row in self._read()["notes"]]

    def _views(self) -> list[list[Note]]:
        """The private lists of notes that a change must reach too."""
        lists, view = [], private_notes.get()
        while view:
            lists.append(view.of(self))
            view = view.outer
        return lists

    def add(self, text: str) -> Note:
        """Adds a note, unless one with the same text is there, and gives it.

        Args:
            text: Up to 2,000 characters.
        """
        if not (isinstance(text, str) and 0 < len(text := clean(text).strip()) <= limits.NOTE_CHARS):
            raise UsageError(f"A note is a text of 1 to {limits.NOTE_CHARS:,} characters. Split a longer one.")
        views = self._views()
        with self._changing() as stored:
            rows = stored["notes"]
            if not (row := next((row for row in rows if row["text"] == text), None)):
                stored["last_id"] = max([stored["last_id"], *(row["id"] for row in rows)]) + 1
                now = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
                rows.append(row := {"id": stored["last_id"], "text": text, "time": now})
        for notes in views:
            notes += [] if any(note.text == text for note in notes) else [_note(row)]
        return _note(row)

    def delete(self, *ids: int) -> None:
        """Deletes notes. If one of them isn't there, none is deleted.

        Args:
            *ids: Their ids, which are never used again.
        """
        if missing := set(ids) - {note.id for note in self.notes}:
            raise UsageError(f"{self.path.name} has no note {missing.pop()!r:.40}. List its notes to see their ids.")
        with self._changing() as stored:
            stored["notes"] = [row for row in stored["notes"] if row["id"] not in ids]
        for notes in self._views():
            notes[:] = [note for note in notes if note.id not in ids]

    def _read(self) -> dict[str, Any]:
        text = read_text(self.path, limits.MEMORY_BYTES) if self.path.exists() else ""
        if not text.strip():
            return {"kind": _KIND, "format": FORMAT, "last_id": 0, "notes": []}
        try:
            stored = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise self._refusal(f"it isn't JSON: {one_line(error, 80)}") from None
        match stored:
            case {"kind": kind, "format": int(number)} if kind == _KIND and number > FORMAT:
                raise UsageError(f"A newer agent_magics wrote {self.path}. Upgrade to read it.")
            case {"kind": kind, "format": 1, "last_id": int(), "notes": list(rows)} if kind == _KIND:
                if all(map(_is_note, rows)) and len({row["id"] for row in rows}) == len(rows):
                    return dict(stored)
                raise self._refusal('each note needs an "id" of its own and a "text"')
        raise self._refusal("it holds something else")

    def _refusal(self, why: str) -> UsageError:
        return UsageError(
            f"{self.path} is no file of notes ({why}), and is left as it is. Mend it, or name a new file."
        )

    @contextlib.contextmanager
    def _changing(self) -> Iterator[dict[str, Any]]:
        import filelock

        try:
            with _locked(self.path):
                yield (stored := self._read())
                text = clean(json.dumps(stored, ensure_ascii=False, indent=1)) + "\n"
                if len(text.encode()) > limits.MEMORY_BYTES:
                    raise UsageError(f"{self.path} is full, at {limits.MEMORY_BYTES:,} bytes. Delete some notes.")
                write_atomically(self.path, text)
        except filelock.Timeout:
            raise UsageError(f"Another kernel has been writing {self.path} for too long. Try again.") from None
        except OSError as error:
            raise UsageError(f"Can't write {self.path}: {error.strerror}. Choose another place.") from None

    def __repr__(self) -> str:
        return f"Memory({str(self.path)!r})"


def _is_note(row: Any) -> bool:
    return isinstance(row, dict) and isinstance(row.get("id"), int) and isinstance(row.get("text"), str)


def _note(row: dict[str, Any]) -> Note:
    return Note(row["id"], clean(row["text"]), clean(str(row.get("time", ""))))
