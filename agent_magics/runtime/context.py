"""Where the engine is at: which run, branch and chat. It is handed down from call to call.

Users' callbacks can't be handed it, so the one context variable holds it for when they call back in.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from agent_magics.core import limits
from agent_magics.core.chat_log import CallRecord, ChatLog, Step, StopReason
from agent_magics.core.errors import BudgetError, RetryAsked, StartOver, Stopped, UsageError, one_line
from agent_magics.core.events import ChatEnded, ChatStarted, Event, EventKind, StepFinished
from agent_magics.core.ids import new_id
from agent_magics.core.messages import Reply, Usage
from agent_magics.core.redaction import clean
from agent_magics.core.text_deltas import TextDelta
from agent_magics.runtime.branches import Branch, StateCopies
from agent_magics.runtime.completed_calls import CompletedCalls
from agent_magics.runtime.oversight import NO_OVERSIGHT, Oversight

if TYPE_CHECKING:
    from agent_magics.runtime.run import Run
    from agent_magics.storage.cache import CacheChoice
    from agent_magics.storage.replay import Replay

State = TypeVar("State")
_current: ContextVar[RunContext | None] = ContextVar("agent_magics", default=None)


class ChatOver(Exception):
    def __init__(self, reason: StopReason, detail: str = "") -> None:
        self.reason: StopReason = reason
        self.detail = clean(one_line(detail, 600))


class TurnUnderWay(Protocol):
    """What a tool may ask about a turn."""

    def typed_texts(self) -> list[str]:
        """What the user wrote, of all that its model reads."""

    def private_data(self) -> str:
        """A word for something of the user's that its model can read, such as "documents". Empty if there is none."""


@dataclass(frozen=True)
class RunContext:
    run: Run
    branch: Branch
    log: ChatLog | None = None
    completed: CompletedCalls = field(default_factory=CompletedCalls)
    span: str | None = None
    """The id of the innermost chat, turn or call that has started, which is the parent of the next event."""
    override: Any = None
    """A subclass's own reply method that is taking a turn, for its call to `super()` to find."""
    cache: CacheChoice | None = None
    delegated: Oversight = NO_OVERSIGHT
    """The rules for tool calls of every agent whose turn this is part of."""
    turns: tuple[TurnUnderWay, ...] = ()
    """Those turns, with the innermost last."""

    @property
    def replay(self) -> Replay | None:
        """The recording that answers here, if one still does."""
        return None if self.branch.fresh or self.branch.replay_end else self.run.replay

    @contextlib.contextmanager
    def entered(self, **changes: Any) -> Iterator[RunContext]:
        """A changed context, which users' callbacks find for as long as the block runs."""
        inner = replace(self, **changes)
        token = _current.set(inner)
        try:
            yield inner
        finally:
            _current.reset(token)

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls a user's function, which may be async."""
        value = function(*args, **kwargs)
        if not isinstance(value, Awaitable):
            return value
        from agent_magics.runtime.user_loop import UserLoop  # asyncio is slow to import

        loop = UserLoop.idle(must_exist=True)
        assert loop
        with self.entered() as own, loop.started(value, lambda variables: variables.get(_current) is own) as future:
            return self.run.wait(future)

    def add(self, step: Step) -> None:
        """Adds a finished step to the current chat."""
        assert self.log
        self.log.steps.append(step)
        self.run.emit(StepFinished(self.log, step))

    def add_side_call(self, maker: str, usage: Usage, started: float, seconds: float) -> None:
        """Counts a call to a model that gave no message among the current chat's, if one has begun."""
        if self.log:
            self.add(CallRecord("side_call", maker, TextDelta(None, 0, ""), Reply(None, usage), "", started, seconds))

    @contextlib.contextmanager
    def traced(
        self, kind: EventKind, name: str, data: dict[str, Any], span: str | None = None, **changes: Any
    ) -> Iterator[RunContext]:
        """Sends a start and an end event around the block. The end has whatever the block adds to `data`."""
        start = Event(kind, "start", span or new_id(), self.span, name, time.time(), data=dict(data))
        began, error = time.monotonic(), None
        self.run.emit(start)
        try:
            with self.entered(span=start.id, **changes) as inner:
                yield inner
        except (ChatOver, RetryAsked):
            raise
        except BaseException as raised:
            error = clean(one_line(f"{type(raised).__name__}: {raised}".removesuffix(": ")))
            raise
        finally:
            seconds = time.monotonic() - began
            self.run.emit(Event(kind, "end", start.id, self.span, name, time.time(), seconds, error, data))

    @contextlib.contextmanager
    def logging_to(self, log: ChatLog, *, with_person: bool = False) -> Iterator[RunContext]:
        """Opens a chat's log inside the current one, and closes it with the reason why the chat stopped."""
        is_new, log.parent = log.parent is None, self.log
        if log.depth > limits.NESTING_DEPTH:
            raise UsageError(
                f"Chats are nested more than {limits.NESTING_DEPTH} deep. "
                "Check for a nested chat that triggers itself, and narrow its trigger."
            )
        was_finished = log.is_finished
        log.has_ended, log.detail = False, log.detail if was_finished else ""
        if not self.log:
            self.run.logs.append(log)
            log.cell = self.run.cell.mark
            self.run.cell.chats.add(log.id)
        elif is_new:
            self.add(log)
        began = time.monotonic()
        data: dict[str, Any] = {"is_chat": log.is_chat}
        with self.traced("chat", log.title, data, log.id, log=log, completed=CompletedCalls()) as inner:
            try:
                self.run.emit(ChatStarted(log, with_person))
                yield inner
            except (KeyboardInterrupt, Stopped, StartOver):
                log.stop_reason = log.stop_reason if was_finished else "interrupted"
                raise
            except Exception as error:
                log.stop_reason = "budget" if isinstance(error, BudgetError) else "error"
                log.detail = clean(one_line(str(error) or type(error).__name__, 600))
                raise
            finally:
                log.has_ended = True
                log.seconds += 0 if was_finished else time.monotonic() - began
                data["stop_reason"] = log.stop_reason
                self.run.emit(ChatEnded(log))


def current_context() -> RunContext | None:
    """None outside a run. A task, thread or forked process may inherit the variable, and outlive the run."""
    found = _current.get()
    return found if found and found.run.owner == (os.getpid(), threading.get_ident()) else None


def side_by_side(jobs: Sequence[tuple[RunContext, Callable[[RunContext], None]]], at_most: int) -> None:
    """Runs jobs at once, each on its own copy of what agents remember. The copies are then merged, in order."""
    if len(jobs) == 1:
        context, work = jobs[0]
        with context.entered() as inner:
            return work(inner)
    branches = [replace(context.branch, copies=StateCopies(context.branch.copies)) for context, _ in jobs]

    def job(place: int) -> Callable[[], None]:
        def run() -> None:
            context, work = jobs[place]
            with context.entered(branch=branches[place]) as inner:
                work(inner)

        return run

    try:
        jobs[0][0].run.concurrently(map(job, range(len(jobs))), at_most)
    finally:
        for (context, _), branch in zip(jobs, branches, strict=True):
            assert branch.copies
            branch.copies.merge_back()
            context.branch.replay_end = context.branch.replay_end or branch.replay_end


class Stateful(Generic[State]):
    """Something whose state a branch copies. That is a dataclass with `copy()` and `merge(changed, before)`."""

    _state: State

    @property
    def state(self) -> State:
        """The part of the object that a chat changes, as the current branch sees it."""
        context = _current.get()
        if context is None or context.branch.copies is None or context.run.owner is None:
            return self._state
        state: State = context.branch.copies.of(self)
        return state
