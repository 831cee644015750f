"""The thread that performs captured requests. The cell's own can't, since it may be waiting in another library."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from agent_magics.api.capture.calls import CapturedCall, Unanswered
from agent_magics.api.capture.conversations import Conversations
from agent_magics.api.capture.exchange import Exchange
from agent_magics.api.capture.model_calls import CapturedModelCall
from agent_magics.api.capture.service_calls import EmbeddingCall, ServiceCall
from agent_magics.api.capture.sitting import STOPPED, Sitting
from agent_magics.core.chat_log import StopReason
from agent_magics.core.errors import AgentMagicsError, BudgetError, Stopped, UsageError, one_line
from agent_magics.core.events import Screen
from agent_magics.core.redaction import clean
from agent_magics.models import background
from agent_magics.models.keys import protect_known_keys
from agent_magics.models.serving import ServedProtocol
from agent_magics.runtime import scheduler
from agent_magics.runtime.effects import perform
from agent_magics.runtime.session import CellRun, Session

EMBEDDINGS, SERVICE = "embeddings", "service"
Kind = type[ServedProtocol] | str


class Seat(NamedTuple):
    """What the engine needs from the cell's thread to work for that cell."""

    cell: CellRun
    open_screen: Callable[[], Screen]
    variables: contextvars.Context
    """They tell the kernel which cell an output belongs to."""


class Engine:
    def __init__(self, session: Session, seat: Seat) -> None:
        self.seat = seat
        """The cell's thread replaces it for each cell."""
        self.sitting: Sitting | None = None
        self._session, self._conversations = session, Conversations()
        self._calls: dict[Exchange, CapturedCall[Any]] = {}
        self._jobs = scheduler.JobThread(background.THREAD, self._meanwhile)

    def submit(self, exchange: Exchange, kind: Kind) -> None:
        self._run(functools.partial(self._answer, exchange, kind))

    def end_sitting(self, *, was_interrupted: bool) -> Sitting | None:
        """Waits until the engine has stored all that had finished. Gives the sitting, if there was one."""
        ended: Future[Sitting | None] = Future()

        def end() -> None:
            if was_interrupted and self.sitting:
                self._stop(self.sitting)
            self._run(close)  # after the calls that were stopped

        def close() -> None:
            sitting, self.sitting = self.sitting, None
            if sitting:
                sitting.closed.add_done_callback(lambda _: ended.set_result(sitting))
                sitting.end()
            else:
                ended.set_result(None)

        self._run(end)
        return ended.result()

    def close(self) -> None:
        self._jobs.close()

    def _run(self, work: Callable[[], None]) -> None:
        self._jobs.submit(functools.partial(self.seat.variables.copy().run, work))

    def _current_sitting(self) -> Sitting:
        if not self.sitting:
            protect_known_keys()
            self.sitting = Sitting(self._session, self.seat.cell, self.seat.open_screen())
            self._jobs.start(self.sitting.keep_open)
        return self.sitting

    def _meanwhile(self) -> bool:
        """Whether there is anything to look after."""
        for call in list(self._calls.values()):
            call.meanwhile()
        if sitting := self.sitting:
            try:
                self.seat.variables.copy().run(sitting.run.poll_screen)
            except Stopped:
                self._stop(sitting)
        return bool(self._calls or (sitting and getattr(sitting.run.cell.token, "is_busy", False)))

    def _stop(self, sitting: Sitting) -> None:
        sitting.is_stopped = True
        sitting.note_ending()
        for exchange in list(self._calls):
            self._refuse(sitting, exchange, "interrupted", STOPPED)

    def _answer(self, exchange: Exchange, kind: Kind) -> None:
        sitting = None
        try:
            sitting = self._current_sitting()
            if sitting.is_stopped:
                raise Stopped
            if call := self._call_for(exchange, kind, sitting):
                self._calls[exchange] = call
                perform(call)
                if kind != SERVICE:
                    sitting.note_ending()
        except Unanswered as failure:
            if sitting and kind != SERVICE:
                sitting.note_ending(*(("error", clean(str(failure))) if failure.args else ("interrupted", "")))
        except Stopped:
            assert sitting
            self._stop(sitting)
            self._refuse(sitting, exchange, "interrupted", STOPPED)
        except AgentMagicsError as error:
            assert sitting
            self._refuse(sitting, exchange, "budget" if isinstance(error, BudgetError) else "error", str(error))
        except BaseException as error:  # a bug of ours, which the caller raises with its traceback
            exchange.fail(error)
        finally:
            self._calls.pop(exchange, None)
            if self.sitting:
                self.sitting.write_journal()

    def _call_for(self, exchange: Exchange, kind: Kind, sitting: Sitting) -> CapturedCall[Any] | None:
        shared: dict[str, Any] = {"context": sitting.context, "exchange": exchange, "sitting": sitting}
        shared["current_sitting"] = self._current_sitting
        if kind == SERVICE:
            return ServiceCall(kind="service", name=str(urlsplit(exchange.request.url).hostname), **shared)
        if isinstance(kind, str):
            return EmbeddingCall(kind="service", name=EMBEDDINGS, **shared)
        try:
            protocol = kind(exchange.parsed, self._conversations.responses)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            if CapturedCall(kind="reply", name="", **shared).key_to_send is None:
                raise UsageError(f"This request to {kind.path} is malformed ({one_line(repr(error), 80)}).") from None
            exchange.forward()  # its server will say what is wrong
            return None
        sitting.become_chat()
        return CapturedModelCall(
            kind="reply", name=exchange.speaker, protocol=protocol, conversations=self._conversations, **shared
        )

    def _refuse(self, sitting: Sitting, exchange: Exchange, reason: StopReason, line: str) -> None:
        sitting.refusal = clean(f"{sitting.replay_end} {line}".strip())
        sitting.note_ending(reason, "" if reason == "interrupted" else one_line(clean(line), 600))
        exchange.refuse(sitting.refusal)
