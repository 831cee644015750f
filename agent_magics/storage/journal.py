"""The journal: a folder on this machine with one file for each outermost call.

Each file has one writer, which appends a line for each record, so kernels never wait for each other and a killed one
spoils at most its last line. A file's name says all that is needed to find and to trim it.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import RecordingError
from agent_magics.core.settings import Settings, usual_cache_folder
from agent_magics.storage.content_writer import Stored

MOST_BYTES, MOST_ENTRIES, MOST_DAYS = 200_000_000, 2000, 30
_NAME = re.compile(r"(\d{20})-(\w+)-(\w*)-(\w*)-(\w*)-?(\w*)\.(open|noted|done)\.jsonl")
_LOCK_NAME = re.compile(r"agent-magics-\w+\.lock")
State = Literal["open", "noted", "done"]
"""A cell can resume an entry that is "open" or "noted". "noted" means that the person has been told about it."""


class CellKey(NamedTuple):
    """Digests by which a cell's unfinished chats are found. All are empty for a call that can't be resumed."""

    agents: str = ""
    """A digest of the folder, the magic and the agents' names."""
    text: str = ""
    cell: str = ""
    """A digest of the id that the front end gives the cell, if it gives one."""
    notebook: str = ""
    """A digest of the folder, and of the notebook's name if the front end gives that."""


@dataclass
class Entry:
    folder: Path
    started: int
    id: str
    key: CellKey
    state: State

    @property
    def path(self) -> Path:
        key = "-".join(self.key if self.key.notebook else self.key[:3])
        return self.folder / f"{self.started:020}-{self.id}-{key}.{self.state}.jsonl"

    def mark(self, state: State) -> None:
        """Renames the file to the new state. Errors are ignored, since another kernel may have removed it."""
        old, self.state = self.path, state
        with contextlib.suppress(OSError):
            old.replace(self.path)

    @contextlib.contextmanager
    def held(self) -> Iterator[bool]:
        """Tries to lock the entry, and yields whether it could. A writer holds the lock until it ends or dies."""
        import filelock

        lock = filelock.FileLock(self.folder / f"agent-magics-{self.id}.lock", timeout=0, mode=0o600)
        try:
            lock.acquire()
        except filelock.Timeout:
            yield False
            return
        try:
            yield True
        finally:
            lock.release()
            if self.state == "done" or not self.path.exists():
                with contextlib.suppress(OSError):
                    os.unlink(lock.lock_file)

    def read(self) -> tuple[dict[str, Any], bool]:
        """The entry as a recording, up to any damage, and whether it is whole. A cut-off last line is no damage."""
        *lines, _ = self.path.read_bytes().split(b"\n")
        rows: list[dict[str, Any]] = []
        for line in lines:
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                break
            if not isinstance(row, dict) or (rows and "type" not in row):
                break
            rows.append(row)
        if not rows:
            raise RecordingError(f"{self.path} is damaged")
        return {**rows[0], "records": rows[1:]}, len(rows) == len(lines)


def usual_folder() -> Path:
    return usual_cache_folder() / "journal"


def folder(settings: Settings) -> Path | None:
    return settings.folder("journal", usual_folder)


class Journal:
    def __init__(self, place: Path) -> None:
        self.folder, self.process = place, os.getpid()
        self.stored = Stored()
        """What this kernel's earlier entries hold."""
        self._oldest_needed: Entry | None = None
        self._written_since_trim = MOST_BYTES

    def entries(self) -> list[Entry]:
        """The journal's entries, newest first."""
        try:
            names = sorted(os.listdir(self.folder), reverse=True)
        except (FileNotFoundError, NotADirectoryError):
            return []
        found = filter(None, map(_NAME.fullmatch, names))
        return [Entry(self.folder, int(one[1]), one[2], CellKey(*one.group(3, 4, 5, 6)), one[7]) for one in found]  # type: ignore[arg-type]

    def chats_in(self, entry: Entry, notice: Callable[[str], None], *, minds_gaps: bool = False) -> list[ChatLog]:
        """The entry's readable chats, with the earlier messages that other entries hold."""
        from agent_magics.storage.reading import needed_by, parse

        try:
            own, is_whole = entry.read()
            recordings, others = [own], {other.id: other for other in self.entries() if other.id != entry.id}
            for recording in recordings:
                for other in filter(None, (others.pop(needed, None) for needed in needed_by(recording["records"]))):
                    with contextlib.suppress(OSError, RecordingError):
                        recordings.append(other.read()[0])
            recorded = parse(recordings, str(entry.path), has_checksums=False)[0]
        except FileNotFoundError:
            return []
        except (OSError, RecordingError, LookupError, TypeError) as error:
            notice(f"An entry of the journal can't be read, so it is passed over: {error}")
            return []
        if not is_whole:
            notice(f"{entry.path} is damaged, so only the steps before the damage are used.")
        if recorded.lacks_earlier and minds_gaps:
            notice("The journal no longer holds what was said before this cell's unfinished chat.")
        return recorded.logs

    def before_writing(self, entry: Entry) -> None:
        """Trims the journal, and makes sure that a new entry won't refer to one that any kernel has removed."""
        self._trim_if_due()
        if self._oldest_needed and not self._oldest_needed.path.exists():
            self.stand_alone()
        self._oldest_needed = self._oldest_needed or entry

    def stand_alone(self) -> None:
        """What is written from now on refers to nothing written so far."""
        self.stored.recording_of.clear()
        self._oldest_needed = None

    def count_written(self, size: int) -> None:
        self._written_since_trim += size

    def _trim_if_due(self) -> None:
        """Removes expired entries, and then the oldest until the rest fit. Those that can't be resumed go first."""
        self.count_written(MOST_BYTES // MOST_ENTRIES)
        if self._written_since_trim < MOST_BYTES // 20:
            return
        self._written_since_trim, room, too_old = 0, MOST_BYTES, time.time() - MOST_DAYS * 86400
        entries = sorted(self.entries(), key=lambda entry: entry.state == "done")
        for place, entry in enumerate(entries):
            with contextlib.suppress(OSError):
                status = entry.path.stat()
                if status.st_mtime < too_old or place >= MOST_ENTRIES or status.st_size > room:
                    entry.path.unlink()
                else:
                    room -= status.st_size
        self._remove_locks({entry.id for entry in entries if entry.state != "done"}, time.time() - 3600)

    def _remove_locks(self, in_use: set[str], made_before: float) -> None:
        for path in self.folder.glob("*.lock"):
            with contextlib.suppress(OSError):
                is_idle = _LOCK_NAME.fullmatch(path.name) and path.stem.rpartition("-")[2] not in in_use
                if is_idle and path.stat().st_mtime < made_before:
                    path.unlink()

    def empty(self) -> int:
        """Removes all entries, and returns how many. Other files in the folder stay."""
        entries = self.entries()
        for entry in entries:
            entry.path.unlink(missing_ok=True)
        self._remove_locks(set(), time.time() + 1)
        return len(entries)
