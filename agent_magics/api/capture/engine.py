"""The thread that performs captured requests. The cell's own can't, since it may be waiting in another library."""

from __future__ import annotations

import contextvars
import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from agent_magics.api.capture.calls import CapturedCall, Unanswered
from agent_magics.api.capture.cell_calls import STOPPED, CellCalls
from agent_magics.api.capture.conversations import Conversations
from agent_magics.api.capture.exchange import Exchange
from agent_magics.api.capture.model_calls import CapturedModelCall
from agent_magics.api.capture.service_calls import EMBEDDINGS, EmbeddingCall, ServiceCall
from agent_magics.core.chat_log import StopReason
from agent_magics.core.errors import AgentMagicsError, BudgetError, Stopped, one_line
from agent_magics.core.events import Screen
from agent_magics.core.redaction import clean
from agent_magics.models import background
from agent_magics.models.keys import protect_known_keys
from agent_magics.models.serving import ServedProtocol
from agent_magics.runtime import scheduler
from agent_magics.runtime.effects import perform
from agent_magics.runtime.session import CellRun, Session

Kind = type[ServedProtocol] | type[ServiceCall]
"""What a request is: a call in one of the protocols, a call for embeddings, or a request to a service."""


class RunningCell(NamedTuple):
    """What the engine needs from the cell's thread to work for that cell."""

    cell: CellRun
    open_screen: Callable[[], Screen]
    variables: contextvars.Context
    """They tell the kernel which cell an output belongs to."""


class Engine:
    def __init__(self, session: Session, running_cell: RunningCell) -> None:
        self.running_cell = running_cell
        """The cell's thread replaces it for each cell."""
        self.cell_calls: CellCalls | None = None
        self._session, self._conversations = session, Conversations()
        self._calls: dict[Exchange, CapturedCall[Any]] = {}
        self._closing, self._is_closed = threading.Lock(), False
        self._jobs = scheduler.JobThread(background.THREAD, self._meanwhile)

    def submit(self, exchange: Exchange, kind: Kind) -> None:
        with self._closing:
            if self._is_closed:
                exchange.forward()
            else:
                self._run(functools.partial(self._answer, exchange, kind))

    def end_cell_calls(self, *, was_interrupted: bool) -> CellCalls | None:
        """Waits until the engine has stored all that had finished. Gives the cell's calls, if it made any."""
        ended: Future[CellCalls | None] = Future()

        def end() -> None:
            if was_interrupted and self.cell_calls:
                self._stop(self.cell_calls)
            self._run(close)  # after the calls that were stopped

        def close() -> None:
            cell_calls, self.cell_calls = self.cell_calls, None
            if cell_calls:
                cell_calls.closed.add_done_callback(lambda _: ended.set_result(cell_calls))
                cell_calls.end()
            else:
                ended.set_result(None)

        self._run(end)
        return ended.result()

    def close(self) -> None:
        with self._closing:
            self._is_closed = True
            self._jobs.close()

    def _run(self, work: Callable[[], None]) -> None:
        self._jobs.submit(functools.partial(self.running_cell.variables.copy().run, work))

    def _current_cell_calls(self) -> CellCalls:
        if not self.cell_calls:
            protect_known_keys()
            self._conversations.forget_failures()
            self.cell_calls = CellCalls(self._session, self.running_cell.cell, self.running_cell.open_screen())
            self._jobs.start(self.cell_calls.keep_open)
        return self.cell_calls

    def _meanwhile(self) -> bool:
        """Whether there is anything to look after."""
        for call in list(self._calls.values()):
            try:
                call.meanwhile()
            except Exception as error:
                call.exchange.fail(error)
        if cell_calls := self.cell_calls:
            try:
                self.running_cell.variables.copy().run(cell_calls.run.poll_screen)
            except Stopped:
                self._stop(cell_calls)
        return bool(self._calls or (cell_calls and getattr(cell_calls.run.cell.token, "is_busy", False)))

    def _stop(self, cell_calls: CellCalls) -> None:
        cell_calls.is_stopped = True
        cell_calls.note_ending()
        for exchange in list(self._calls):
            self._refuse(cell_calls, exchange, "interrupted", STOPPED)

    def _answer(self, exchange: Exchange, kind: Kind) -> None:
        try:
            self._perform(exchange, kind, self._current_cell_calls())
        except BaseException as error:  # a bug of ours, which the caller raises with its traceback
            exchange.fail(error)
        finally:
            self._calls.pop(exchange, None)
            if self.cell_calls:
                self.cell_calls.write_journal()

    def _perform(self, exchange: Exchange, kind: Kind, cell_calls: CellCalls) -> None:
        ending: tuple[StopReason, str] = "finished", ""
        try:
            if cell_calls.is_stopped:
                raise Stopped
            call = self._calls[exchange] = self._call_for(exchange, kind, cell_calls)
            perform(call)
        except Unanswered as failure:
            ending = ("error", clean(str(failure))) if failure.args else ("interrupted", "")
        except Stopped:
            self._stop(cell_calls)
            self._refuse(cell_calls, exchange, "interrupted", STOPPED)
            return
        except AgentMagicsError as error:
            self._refuse(cell_calls, exchange, "budget" if isinstance(error, BudgetError) else "error", str(error))
            return
        if kind is not ServiceCall:
            cell_calls.note_ending(*ending)

    def _call_for(self, exchange: Exchange, kind: Kind, cell_calls: CellCalls) -> CapturedCall[Any]:
        shared: dict[str, Any] = {
            "context": cell_calls.context,
            "exchange": exchange,
            "cell_calls": cell_calls,
            "current_cell_calls": lambda: cell_calls if self._is_closed else self._current_cell_calls(),
        }
        if issubclass(kind, ServiceCall):
            name = EMBEDDINGS if kind is EmbeddingCall else str(urlsplit(exchange.request.url).hostname)
            return kind(kind="service", name=name, **shared)
        cell_calls.start_transcript()
        protocol = kind(exchange.parsed, self._conversations.responses)
        return CapturedModelCall(
            kind="reply", name=exchange.speaker, protocol=protocol, conversations=self._conversations, **shared
        )

    def _refuse(self, cell_calls: CellCalls, exchange: Exchange, reason: StopReason, line: str) -> None:
        cell_calls.refusal = clean(f"{cell_calls.context.branch.replay_end} {line}".strip())
        cell_calls.note_ending(reason, "" if reason == "interrupted" else one_line(clean(line), 600))
        exchange.refuse(cell_calls.refusal)
