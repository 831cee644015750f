"""The calls of one run of a cell, which make one transcript and one recording."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace

from agent_magics.api import listening
from agent_magics.api.calls import notebook_agents
from agent_magics.api.capture.conversations import Conversation
from agent_magics.api.capture.exchange import Exchange
from agent_magics.api.resume import journal_of
from agent_magics.core.chat_log import BRANCH, ChatLog, StopReason
from agent_magics.core.events import ChatEnded, Screen
from agent_magics.core.history import HistoryItem
from agent_magics.runtime.branches import Branch
from agent_magics.runtime.context import RunContext
from agent_magics.runtime.run import Run
from agent_magics.runtime.session import CellRun, Session
from agent_magics.storage.journal import CellKey
from agent_magics.storage.journal_writer import JournalWriter

STOPPED = "You stopped this cell's calls."


class CellCalls:
    """Lives on the engine's thread."""

    def __init__(self, session: Session, cell: CellRun, screen: Screen) -> None:
        self.run = Run(session, cell, screen, notebook_agents)
        self.run.listeners += listening.listeners_for(self.run)
        self.log = ChatLog("Recorded services", is_chat=False, silent=True)
        self.context = RunContext(self.run, Branch())
        self.in_flight: dict[Exchange, bool] = {}
        """The model calls under way, each with whether another has overlapped it."""
        self.is_stopped = False
        self.refusal = ""
        """The last line that a library was given in place of an answer."""
        self._ending: tuple[StopReason, str] = "finished", ""
        self._journal: JournalWriter | None = None
        self._changed: list[ChatLog] = []
        """The nested logs that the journal lacks steps of."""
        self._over: Future[None] = Future()
        self.closed: Future[None] = Future()

    def keep_open(self) -> None:
        """A job that holds the log open until `end`."""
        try:
            with self.context.logging_to(self.log) as self.context:
                self.run.wait(self._over)
                self._wrap_up()
        finally:
            self._changed = self.log.with_nested()[1:]
            self.write_journal()
            if self._journal:
                self._journal.close(is_finished=True)
            self.run.owner = None
            self.closed.set_result(None)

    def end(self) -> None:
        self._over.set_result(None)

    def start_transcript(self) -> None:
        """Until a model is called, there is nothing to show or to put into the journal."""
        if not self.log.is_chat:
            self.log.title, self.log.is_chat, self.log.silent = "Captured calls", True, False
            if book := journal_of(self.run.session):
                self._journal = JournalWriter(book, CellKey(), self.run.notice)

    def write_journal(self) -> None:
        """Once for each call, since all of a call's steps come at its end."""
        if self._journal:
            self._journal.write(self.log, *self._changed)
        self._changed.clear()

    @contextlib.contextmanager
    def under_way(self, exchange: Exchange) -> Iterator[None]:
        self.in_flight = dict.fromkeys([*self.in_flight, exchange], bool(self.in_flight))
        try:
            yield
        finally:
            del self.in_flight[exchange]

    def context_for(self, conversation: Conversation, speaker: str, *, is_parallel: bool) -> RunContext:
        """A conversation that begins beside another gets a nested log, which is folded."""
        log = conversation.log
        if not (log and self.log in (log, log.parent)):
            log = ChatLog(speaker, parent=self.log, label=BRANCH) if is_parallel else self.log
            if log is not self.log:
                self.context.add(log)
        conversation.log = log
        self._changed += [log] if log.parent else []
        return replace(self.context, log=log)

    def note_ending(self, reason: StopReason = "finished", detail: str = "") -> None:
        """The transcript ends as its last call did, unless the person or the budget has stopped it."""
        if self._ending[0] != "budget":
            self._ending = ("interrupted", "") if self.is_stopped else (reason, detail)

    def _wrap_up(self) -> None:
        for log in reversed(self.log.with_nested()):
            replies = [message for message in log.messages if message.reply]
            log.stop_reason, log.detail = ("finished", "") if log.parent else self._ending
            log.turns, log.summary = len(replies), replies[-1].content or "" if replies else ""
            log.history = [HistoryItem.of(one, own=one.source in ("model", "given")) for one in log.own_messages]
            if log.parent:
                log.has_ended = True
                self.run.emit(ChatEnded(log))
