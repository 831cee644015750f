"""Writes a cell's calls to the journal, and finds the unfinished chats that it resumes when it runs again."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass

from agent_magics.api.session import notify, the_session
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.events import Resumed
from agent_magics.core.ids import digest
from agent_magics.core.messages import Message
from agent_magics.display import frontend
from agent_magics.runtime.branches import Fit, Fits
from agent_magics.runtime.context import current_context
from agent_magics.runtime.run import Run
from agent_magics.runtime.session import CellRun, Session
from agent_magics.storage import journal
from agent_magics.storage.journal import CellKey, Entry, Journal
from agent_magics.storage.journal_writer import JournalWriter

GOES_ON = "This goes on with the chat that its cell left unfinished. To start over instead, add --fresh."
ROWS_GO_ON = "This cell left rows unfinished, so only unfinished, failed and changed rows run. To run all, add --fresh."
CALLS_GO_ON = (
    "This cell's last run broke off, so what it had finished is restored, and doesn't run again. "
    "To start a chat over, give it fresh=True."
)
STARTS_OVER = (
    "An unfinished chat of these agents had other text, data or instructions, so this one starts from the beginning. "
    "The unfinished one is in agent_magics.recent(), once you import agent_magics."
)
REPLAYS_ANEW = (
    "The last run left the recording, and no model answered, so this one replays from its start. "
    "What you typed then is in agent_magics.recent(), once you import agent_magics."
)
RAN_BEFORE = "This chat had finished, and a later one broke off. Restore it with the answers that you gave?"
IS_LIVE = "The same chat is under way in another kernel, and is left to it. This one starts from the beginning."
RUN_AGAIN = "Run the cell again to go on from here."
_MOST_ENTRIES = 5
_DEEDS = ("tool", "code", "answer")


@dataclass(frozen=True)
class CellCall:
    """A magic, or all the calls that one cell makes from Python."""

    key: CellKey
    is_batch: bool = False
    adds_to_history: bool = False
    """Running such a cell again takes its earlier turns back, so it resumes even with the journal off."""
    is_python: bool = False

    @classmethod
    def of(cls, magic: str, names: Sequence[str], text: str, **traits: bool) -> CellCall:
        cell = _digest(cell_id) if (cell_id := frontend.cell_id()) else ""
        key = CellKey(_digest(magic, names), _digest(text, traits), cell, _digest(frontend.notebook_name()))
        return cls(key, **traits)

    @classmethod
    def from_python(cls, cell: frontend.Cell) -> CellCall:
        return cls.of("python", [cell.key], "", is_python=True)

    @property
    def name(self) -> str:
        return self.key.agents + self.key.text

    def wrote(self, entry: Entry) -> bool:
        return entry.key[:2] == self.key[:2] and _is_same_cell(entry, self)


def _digest(*parts: object) -> str:
    return digest(json.dumps([os.getcwd(), *parts]), 12)


def journal_of(session: Session) -> Journal | None:
    if (folder := journal.folder(session.settings)) is None:
        return None
    if not session.journal or (session.journal.folder, session.journal.process) != (folder, os.getpid()):
        session.journal = Journal(folder)
    return session.journal


def has_unfinished(session: Session, call: CellCall) -> bool:
    return call.name in session.unfinished or any(call.wrote(one) and one.state != "done" for one in _entries(session))


def is_rerun_of(earlier: CellRun) -> bool:
    """Whether the cell that is running now has that run as its last, and that run broke off."""
    session, cell = the_session(), frontend.current_cell()
    return bool(cell and cell is not earlier.token and session.broken_runs.get(cell.key) is earlier)


def _entries(session: Session) -> list[Entry]:
    with contextlib.suppress(OSError):  # the journal's writer says what is wrong
        book = None if session.is_batch_run else journal_of(session)
        return book.entries() if book else []
    return []


@dataclass(eq=False)
class _EarlierRun:
    logs: list[ChatLog]
    entry: Entry | None
    """None for a run that only this kernel's memory holds."""
    is_taken: bool = False


class Resume:
    """One call's entry in the journal, and the earlier runs that it may resume. A script has no `call`."""

    def __init__(self, session: Session, cell: CellRun, call: CellCall | None, *, fresh: bool) -> None:
        self._session, self._cell, self.call, self._fresh = session, cell, call or CellCall(CellKey()), fresh
        self.book = journal_of(session)
        self.writer = JournalWriter(self.book, self.call.key, notify) if self.book else None
        self.is_possible = bool(call and not session.is_batch_run and (self.writer or call.adds_to_history))
        self._locks = contextlib.ExitStack()
        self._runs: list[_EarlierRun] = []
        self._offered: dict[str, list[tuple[ChatLog, _EarlierRun]]] | None = None
        self._is_finished = True

    def find(self, new: ChatLog, fits: Fits) -> ChatLog | None:
        """The earlier log of the same chat. Each is given out once."""
        context = current_context()
        assert context
        if self._offered is None:
            self._offered = self._look(context.run) if self.is_possible else {}
        offered = [] if context.branch.fresh else self._offered.get(new.fingerprint, [])
        if found := self._best_of([one for one in offered if one[0].title == new.title], fits):
            offered.remove(found)
            self._take(found[1])
            notify(CALLS_GO_ON if self.call.is_python else ROWS_GO_ON if self.call.is_batch else GOES_ON)
            if not self.call.is_python:  # only a magic can be started over from its buttons
                context.run.emit(Resumed())
            return found[0]
        if self.call.is_batch or context.branch.fresh:
            return None
        left = [one for same in self._offered.values() for one in same]
        self._note_passed_over([run for log, run in left if not run.is_taken or log.title == new.title])
        return None if self._runs or self.call.is_python else self._finished_before(context.run, new, fits)

    def _best_of(
        self, offered: Sequence[tuple[ChatLog, _EarlierRun]], fits: Fits
    ) -> tuple[ChatLog, _EarlierRun] | None:
        """The first that fits best.

        A Python loop may ask several models the same thing, so one model's finished chat doesn't stand in for
        another's, unless running it anew would repeat a tool call or a question.
        """
        best, best_fit = None, Fit.NOT
        for log, run in offered:
            if (fit := fits(log, run.logs)) == Fit.EXACTLY:
                return log, run
            is_stand_in = self.call.is_python and log.is_finished and fit == Fit.OTHER_MODEL
            if fit > best_fit and not (is_stand_in and all(one.kind not in _DEEDS for one in log.call_records)):
                best, best_fit = (log, run), fit
        if best and self.call.is_python and best[0].is_finished and best_fit == Fit.OTHER_MODEL:
            notify(f"{best[0].title} is restored as it was, from before you changed its model or that model's options.")
        return best

    def _look(self, run: Run) -> dict[str, list[tuple[ChatLog, _EarlierRun]]]:
        call, this_run = self.call, self._cell.chats
        if self.writer:
            this_run.add(self.writer.entry.id)
        if remembered := self._session.unfinished.get(call.name):
            self._runs.append(_EarlierRun([log.copy() for log in remembered], None))
        entries = [entry for entry in _entries(self._session) if entry.state != "done" and entry.id not in this_run]
        for entry in [entry for entry in entries if call.wrote(entry)][:_MOST_ENTRIES]:
            if not self._lock(entry):
                notify(IS_LIVE)
                continue
            logs = self.book.chats_in(entry, notify, minds_gaps=True) if self.book and not self._fresh else []
            if logs and not (run.replay and _left_replay_in_vain(logs)):
                self._runs.append(_EarlierRun(logs, entry))
                continue
            entry.mark("done")
            if any(answer.by == "person" and answer.is_message for log in logs for answer in log.answers):
                notify(REPLAYS_ANEW)
        edited = [one for one in entries if not call.wrote(one) and _is_same_cell(one, call) and one.state == "open"]
        self._note_passed_over([_EarlierRun([], entry) for entry in edited if self._lock(entry)])
        offered: dict[str, list[tuple[ChatLog, _EarlierRun]]] = {}
        seen = set(this_run)
        for earlier in () if self._fresh else self._runs:
            for log in (log for log in earlier.logs if log.id not in seen):
                seen.add(log.id)
                offered.setdefault(log.fingerprint, []).append((log, earlier))
        return offered

    def _finished_before(self, run: Run, new: ChatLog, fits: Fits) -> ChatLog | None:
        """Offers to restore this chat's finished run, since a later chat can resume only after the same result."""
        call, has_later_chat = self.call, False
        for entry in _entries(self._session) if self.is_possible and self.book else ():
            if entry.id in self._cell.chats or entry.key.notebook != call.key.notebook:
                continue
            if call.wrote(entry):
                logs = self.book.chats_in(entry, notify) if self.book and has_later_chat else []
                same = (log for log in logs if log.fingerprint == new.fingerprint and log.id not in self._cell.chats)
                log = next((log for log in same if log.is_finished and fits(log, logs) == Fit.EXACTLY), None)
                if log and any(one.by == "person" for one in log.answers) and run.confirm(RAN_BEFORE, "Use my answers"):
                    return log
                return None
            has_later_chat |= entry.state != "done"
        return None

    def _lock(self, entry: Entry) -> bool:
        try:
            return self._locks.enter_context(entry.held())
        except OSError:  # in a read-only journal nobody is writing
            return True

    def _note_passed_over(self, runs: Sequence[_EarlierRun]) -> None:
        for run in runs:
            if run.entry is None or run.entry.state == "open" or run.is_taken:
                notify(STARTS_OVER)
            if run.entry and not run.is_taken:
                run.entry.mark("noted")

    def _take(self, run: _EarlierRun) -> None:
        """All of that run moves into this call's entry before its own is removed, so no kill can lose a step."""
        if run.is_taken:
            return
        run.is_taken = True
        run.logs, logs = [log.copy() for log in run.logs], run.logs  # `fits` still needs all that they had said
        for log in logs:
            _drop_partial_results(log)
        if self.writer and self.book:
            self.book.stand_alone()
            self.writer.write(*logs)
            if run.entry and not self.writer.has_failed:
                with contextlib.suppress(OSError):
                    run.entry.path.unlink()

    def after_call(self, run: Run, *, is_finished: bool) -> None:
        """The calls that a cell makes from Python stay open until that cell ends."""
        self._is_finished &= is_finished
        if self.call.is_batch and not any(earlier.is_taken for earlier in self._runs):
            self._note_passed_over([earlier for earlier in self._runs if earlier.logs and not self._fresh])
        if self.is_possible and run.logs and not self.call.is_python:
            self._remember(run.logs)
        if (
            self.is_possible
            and run.logs
            and not is_finished
            and (self.call.is_batch or run.logs[-1].stop_reason == "budget")
        ):
            run.notice(RUN_AGAIN)
        if not self.call.is_python:
            self.close(was_interrupted=False)

    def _remember(self, logs: Sequence[ChatLog]) -> None:
        """An unfinished run that the journal doesn't have is kept in this kernel's memory."""
        unfinished = self._session.unfinished
        if (remembered := unfinished.pop(self.call.name, None)) and not any(one.is_taken for one in self._runs):
            unfinished[remembered[0].id] = remembered  # no cell resumes it, but `recent` finds it
        if not self._is_finished and (not self.writer or self.writer.has_failed):
            unfinished[self.call.name] = list(logs)

    def close(self, was_interrupted: bool) -> None:
        is_finished = self._is_finished and not was_interrupted
        if self.call.is_python:
            self._session.broken_runs[self._cell.identity] = None if is_finished else self._cell
        with self._locks:
            for earlier in self._runs if self.call.is_python or any(one.is_taken for one in self._runs) else ():
                if earlier.entry and is_finished:
                    earlier.entry.mark("done")
        if self.writer:
            self._cell.chats.add(self.writer.entry.id)
            self.writer.close(is_finished=is_finished)


def _is_same_cell(entry: Entry, call: CellCall) -> bool:
    """Where the front end gives cells no ids, one with the same agents may well be the same."""
    one, other = entry.key, call.key
    is_same = one.cell == other.cell if one.cell and other.cell else one.agents == other.agents
    return is_same and one.notebook in ("", other.notebook)


def _left_replay_in_vain(logs: Sequence[ChatLog]) -> bool:
    """Whether a replay ended, and no model answered after that. Resuming would only repeat the dead end."""
    has_left = any(record.kind == "replay_end" for log in logs for record in log.call_records)
    return has_left and {usage.origin for log in logs for usage in log.usages} <= {"replayed"}


def _drop_partial_results(log: ChatLog) -> None:
    """The turn that they report on is taken again. Its finished calls stay among the steps."""
    if not log.is_finished:
        log.steps = [step for step in log.steps if not (isinstance(step, Message) and step.is_partial)]
        for nested in (step for step in log.steps if isinstance(step, ChatLog)):
            _drop_partial_results(nested)
