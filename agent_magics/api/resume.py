"""Finds the unfinished chats that a magic's cell goes on with when it runs again."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agent_magics.core.chat_log import ChatLog
from agent_magics.core.events import Resumed
from agent_magics.display import frontend
from agent_magics.runtime.run import Run
from agent_magics.runtime.session import Session
from agent_magics.storage import journal
from agent_magics.storage.journal import CellKey, Entry, Journal
from agent_magics.storage.journal_writer import JournalWriter

GOES_ON = "This goes on with the chat that its cell left unfinished. To start over instead, add --fresh."
ROWS_GO_ON = "This cell left rows unfinished, so only unfinished, failed and changed rows run. To run all, add --fresh."
STARTS_OVER = (
    "An unfinished chat of these agents had other text, data or instructions, so this one starts from the beginning. "
    "The unfinished one is in agent_magics.recent(), once you import agent_magics."
)
IS_LIVE = "The same chat is under way in another kernel, and is left to it. This one starts from the beginning."
RUN_AGAIN = "Run the cell again to go on from here."
_MOST_ENTRIES = 5


@dataclass(frozen=True)
class MagicCell:
    key: CellKey
    is_batch: bool = False
    adds_to_history: bool = False
    """Running such a cell again takes its earlier turns back, so it goes on even with the journal off."""

    @classmethod
    def of(cls, magic: str, names: Sequence[str], text: str, **traits: bool) -> MagicCell:
        cell_id = frontend.cell_id()
        key = CellKey(_digest(magic, names), _digest(text, traits), _digest(cell_id) if cell_id else "")
        return cls(key, **traits)

    @property
    def name(self) -> str:
        return self.key.agents + self.key.text


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps([os.getcwd(), *parts]).encode()).hexdigest()[:12]


def journal_of(session: Session) -> Journal | None:
    if (folder := journal.folder(session.settings)) is None:
        return None
    if not session.journal or (session.journal.folder, session.journal.process) != (folder, os.getpid()):
        session.journal = Journal(folder)
    return session.journal


def has_unfinished(session: Session, cell: MagicCell) -> bool:
    return cell.name in session.unfinished or any(entry.key[:2] == cell.key[:2] for entry in _open_entries(session))


def _open_entries(session: Session) -> list[Entry]:
    with contextlib.suppress(OSError):  # the journal's writer says what is wrong
        book = None if session.is_batch_run else journal_of(session)
        return [entry for entry in book.entries() if entry.state != "done"] if book else []
    return []


@dataclass(eq=False)
class _EarlierRun:
    logs: list[ChatLog]
    entry: Entry | None
    """None for one that only this kernel's memory holds."""
    is_taken: bool = False


class Resume:
    def __init__(self, run: Run, cell: MagicCell, writer: JournalWriter | None, *, fresh: bool) -> None:
        self._run, self._cell, self._writer, self._fresh = run, cell, writer, fresh
        self.is_possible = not run.session.is_batch_run and bool(writer or cell.adds_to_history)
        self._locks = contextlib.ExitStack()
        self._runs: list[_EarlierRun] = []
        self._offered: dict[str, list[tuple[ChatLog, _EarlierRun]]] | None = None

    def find(self, title: str, fingerprint: str, fits: Callable[[ChatLog], bool]) -> ChatLog | None:
        """The earlier log of the same chat. Each is given out once."""
        if self._offered is None:
            self._offered = self._look() if self.is_possible else {}
        offered = self._offered.get(fingerprint, [])
        if found := next((one for one in offered if fits(one[0])), None):
            offered.remove(found)
            self._take(found[1])
            self._run.notice(ROWS_GO_ON if self._cell.is_batch else GOES_ON)
            self._run.emit(Resumed())
            return found[0]
        if not self._cell.is_batch:
            left = [one for same in self._offered.values() for one in same]
            self._note_passed_over([run for log, run in left if not run.is_taken or log.title == title])
        return None

    def _look(self) -> dict[str, list[tuple[ChatLog, _EarlierRun]]]:
        session, key, this_run = self._run.session, self._cell.key, self._run.cell.chats
        if remembered := session.unfinished.get(self._cell.name):
            self._runs.append(_EarlierRun([log.copy() for log in remembered], None))
        entries = [entry for entry in _open_entries(session) if entry.id not in this_run]
        for entry in [entry for entry in entries if entry.key[:2] == key[:2]][:_MOST_ENTRIES]:
            if not self._lock(entry):
                self._run.notice(IS_LIVE)
            elif self._fresh:
                entry.mark("done")
            elif session.journal:
                logs = session.journal.chats_in(entry, self._run.notice, minds_gaps=True)
                self._runs.append(_EarlierRun(logs, entry))
                if not logs:
                    entry.mark("done")
        edited = [entry for entry in entries if entry.key[:2] != key[:2] and _is_same_cell(entry.key, key)]
        self._note_passed_over([_EarlierRun([], one) for one in edited if one.state == "open" and self._lock(one)])
        offered: dict[str, list[tuple[ChatLog, _EarlierRun]]] = {}
        seen = set(this_run)
        for run in () if self._fresh else self._runs:
            for log in run.logs:
                if log.id not in seen:
                    seen.add(log.id)
                    offered.setdefault(log.fingerprint, []).append((log, run))
        return offered

    def _lock(self, entry: Entry) -> bool:
        try:
            return self._locks.enter_context(entry.held())
        except OSError:  # in a read-only journal nobody is writing
            return True

    def _note_passed_over(self, runs: Sequence[_EarlierRun]) -> None:
        for run in runs:
            if run.entry is None or run.entry.state == "open" or run.is_taken:
                self._run.notice(STARTS_OVER)
            if run.entry and not run.is_taken:
                run.entry.mark("noted")

    def _take(self, run: _EarlierRun) -> None:
        """All of that run moves into this call's entry before its own is removed, so no kill can lose a step."""
        if run.is_taken:
            return
        run.is_taken, session = True, self._run.session
        if self._writer and session.journal:
            session.journal.stand_alone()
            self._writer.write(*run.logs)
            if run.entry and not self._writer.has_failed:
                with contextlib.suppress(OSError):
                    run.entry.path.unlink()

    def close(self, *, is_finished: bool) -> None:
        run, session, writer = self._run, self._run.session, self._writer
        with self._locks:
            if self._cell.is_batch and not any(earlier.is_taken for earlier in self._runs):
                self._note_passed_over([earlier for earlier in self._runs if earlier.logs and not self._fresh])
            for earlier in self._runs:
                if earlier.entry and is_finished and any(one.is_taken for one in self._runs):
                    earlier.entry.mark("done")
        if not (self.is_possible and run.logs):
            return
        remembered = session.unfinished.pop(self._cell.name, None)
        if remembered and not any(earlier.is_taken for earlier in self._runs):
            session.unfinished[remembered[0].id] = remembered  # no cell goes on with it, but `recent` finds it
        if writer:
            run.cell.chats.add(writer.entry.id)
        if not is_finished and (not writer or writer.has_failed):
            session.unfinished[self._cell.name] = list(run.logs)
        if not is_finished and (self._cell.is_batch or run.logs[-1].stop_reason == "budget"):
            run.notice(RUN_AGAIN)


def _is_same_cell(one: CellKey, other: CellKey) -> bool:
    """Where the front end gives cells no ids, one with the same agents may well be the same."""
    return one.cell == other.cell if one.cell and other.cell else one.agents == other.agents
