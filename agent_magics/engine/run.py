"""One outermost call and all that it shares with the calls inside it."""

from __future__ import annotations

import contextlib
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from agent_magics import limits, settings
from agent_magics.engine import waiting
from agent_magics.errors import BudgetError, Stopped, UsageError, one_line
from agent_magics.events import Activity, ChatEnded, Notice, Question, Said, Screen
from agent_magics.messages import ChatLog, Message, StopReason
from agent_magics.redaction import clean
from agent_magics.splices import Splicer

if TYPE_CHECKING:
    from agent_magics.engine.rewind import Rewind
    from agent_magics.models.endpoints import Route
    from agent_magics.recording.replay import Replay, Take
    from agent_magics.sandbox.workdir import WorkDir

T = TypeVar("T")
_MOST_NOTICES = 200
_STAND_IN = 'A model with no known price was counted at a high one; "price" in its llm_config gives the true one.'


class ChatOver(Exception):
    def __init__(self, reason: StopReason) -> None:
        self.reason: StopReason = reason


@dataclass
class Tab:
    """What one run of a cell has used, over all its calls."""

    budget: float | None = None
    dollars: float = 0.0
    has_stand_in_price: bool = False
    calls: int = 0
    repeats: Counter[bytes] = field(default_factory=Counter)
    replayed: set[Take] = field(default_factory=set)
    noticed: set[str] = field(default_factory=set)

    def admit_call(self, is_free: bool) -> None:
        budget = settings.get("budget") if self.budget is None else self.budget
        if self.dollars >= budget and not is_free:
            line = f"The budget of ${budget:g} is spent. Raise it with --budget or %agent_config budget=."
            raise BudgetError(f"{line} {_STAND_IN}" if self.has_stand_in_price else line)
        if self.calls >= settings.get("max_calls"):
            raise BudgetError(f"max_calls is reached at {self.calls} calls. Raise it with %agent_config max_calls=.")
        self.calls += 1


class Run:
    def __init__(self, screen: Screen, tab: Tab, replay: Replay | None, standing_answers: deque[str]) -> None:
        self.screen, self.tab, self.replay = screen, tab, replay
        self.standing_answers = standing_answers
        """Given for a whole notebook, on the command line."""
        self.logs: list[ChatLog] = []
        self.routes: dict[Any, tuple[dict[str, Any], Route]] = {}
        self.thread: int | None = threading.get_ident()
        self._activities: list[Activity] = []
        self._next_glance = 0.0

    def glance(self) -> None:
        """Lets the screen draw and hear Stop. Cheap enough to call at every step."""
        if time.monotonic() >= self._next_glance:
            self.screen.refresh(self._activities)
            self._next_glance = time.monotonic() + waiting.GLANCE_SECONDS / 2

    def wait(self, future: Future[T]) -> T:
        return waiting.wait(future, self.glance)

    def concurrently(self, jobs: Iterable[Callable[[], None]], at_most: int) -> None:
        if at_most > 1:
            waiting.concurrently(jobs, at_most, self.glance)
        else:
            for job in jobs:
                job()

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls a user's function, which may be async."""
        return waiting.settled(function(*args, **kwargs), self.glance)

    def notice(self, text: str) -> None:
        if text not in self.tab.noticed and len(self.tab.noticed) < _MOST_NOTICES:
            self.tab.noticed.add(text)
            self.screen.show(Notice(clean(text)))

    def confirm(self, prompt: str, action: Literal["Download"]) -> bool | None:
        answer = self.screen.ask(Question("", prompt, action, is_yes_or_no=True), None)
        return None if answer is None else answer.strip().casefold() in ("", "y", "yes", action.casefold())

    @contextlib.contextmanager
    def busy(self, activity: Activity) -> Iterator[Activity]:
        self._activities.append(activity)
        try:
            self.glance()
            yield activity
        finally:
            self._activities.remove(activity)


@dataclass
class Lane:
    """What a line of chats shares that follow one another. Each row of a batch, and each fork, has its own."""

    answers: deque[str] = field(default_factory=deque)
    fresh: bool = False
    is_copy: bool = False
    """Whether it must leave the originals' work dirs and the notebook's variables alone."""
    subfolder: str = ""
    work_dirs: dict[Path | None, WorkDir] = field(default_factory=dict)
    has_diverged: bool = False
    followed_chat: int | None = None
    splicer: Splicer = field(default_factory=Splicer)
    closing: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    """Ends the stateful processes of a copy, with which nothing can go on later."""


@dataclass(frozen=True)
class Here:
    run: Run
    lane: Lane
    log: ChatLog | None = None
    rewind: Rewind | None = None

    def say(self, message: Message) -> None:
        assert self.log
        message.depth = self.log.depth
        self.log.trail.append(message)
        self.run.screen.show(Said(self.log, message))


_here: ContextVar[Here | None] = ContextVar("here", default=None)


def here_if_any() -> Here | None:
    """A task or thread may inherit the variable and outlive the run."""
    found = _here.get()
    return found if found and found.run.thread == threading.get_ident() else None


def here() -> Here:
    found = _here.get()
    assert found, "the engine is called only inside a run"
    return found


@contextlib.contextmanager
def moved_to(place: Here) -> Iterator[Here]:
    token = _here.set(place)
    try:
        yield place
    finally:
        _here.reset(token)


@contextlib.contextmanager
def logging_to(log: ChatLog, rewind: Rewind | None = None) -> Iterator[Here]:
    """Opens a chat's log inside the current one, and closes it with the reason why the chat stopped."""
    outer, started = here(), time.monotonic()
    log.parent = outer.log
    if log.depth > limits.NESTING_DEPTH:
        raise UsageError(
            f"Chats are nested more than {limits.NESTING_DEPTH} deep. "
            "Check for a nested chat that triggers itself, and narrow its trigger."
        )
    (outer.log.trail if outer.log else outer.run.logs).append(log)
    try:
        with moved_to(replace(outer, log=log, rewind=rewind)) as inner:
            yield inner
    except (KeyboardInterrupt, Stopped):
        log.stop_reason = "interrupted"
        raise
    except Exception as error:
        log.stop_reason = "budget" if isinstance(error, BudgetError) else "error"
        log.detail = clean(one_line(str(error) or type(error).__name__, 600))
        raise
    finally:
        log.seconds = time.monotonic() - started
        if not outer.log:
            outer.lane.splicer = Splicer()  # so that one chat's recording never drags in another's prompts
        outer.run.screen.show(ChatEnded(log))
