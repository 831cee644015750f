"""One outermost call, and what it shares with all the calls inside it."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar

from agent_magics.core.chat_log import ChatLog
from agent_magics.core.events import Action, Activity, Listener, Notice, Notification, Question, Screen
from agent_magics.core.redaction import clean
from agent_magics.runtime import scheduler
from agent_magics.runtime.session import CellRun, Session

if TYPE_CHECKING:
    from agent_magics.models.endpoints import Endpoint

T = TypeVar("T")
_MOST_NOTICES = 200


class Run:
    def __init__(self, session: Session, cell: CellRun, screen: Screen, known_agents: Callable[[], Sequence[Any]]):
        self.session, self.settings, self.replay = session, session.settings, session.replay
        self.cell, self.screen = cell, screen
        self.started = time.time()
        self.known_agents = known_agents
        """The notebook's agents, among which those of a stored chat are found by name."""
        self.listeners: list[Listener] = [screen.show]
        self.logs: list[ChatLog] = []
        self.fallback_chains: dict[Any, Any] = {}
        """Each agent's model settings with their fallback chain, which is worked out once in a run."""
        self.owner: tuple[int, int] | None = (os.getpid(), threading.get_ident())
        """The process and thread that it runs on; None once it is over."""
        self.is_private = False
        """Whether what is said in it must stay out of the cache."""
        self.fetched: dict[str, str] = {}
        """For each variable of `--get`, why the notebook has only an earlier value. Empty once one has come back."""
        self.closing = contextlib.ExitStack()
        """What is to be cleared away when it is over."""
        self._once: dict[Hashable, Future[Any]] = {}
        self._activities: list[Activity] = []
        self._next_poll = 0.0

    def emit(self, notification: Notification) -> None:
        for listener in self.listeners:
            listener(notification)

    def poll_screen(self) -> None:
        """Lets the screen draw and hear Stop. Cheap enough to call at every step."""
        if time.monotonic() >= self._next_poll:
            self.screen.refresh(self._activities)
            self._next_poll = time.monotonic() + scheduler.POLL_SECONDS / 2

    def wait(self, future: Future[T]) -> T:
        return scheduler.wait(future, self.poll_screen)

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """Does the work the first time. Any chat that comes later, or meanwhile, gets the same result or error."""
        if key not in self._once:
            future = self._once[key] = Future()
            future.set_running_or_notify_cancel()  # or the first to give up waiting would cancel it for all
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)
        result: T = self._once[key].result() if self._once[key].done() else self.wait(self._once[key])
        return result

    @contextlib.contextmanager
    def in_private(self) -> Iterator[Run]:
        """A run that shares this one's budget, but that nothing shows, stores or replays."""
        private = Run(self.session, self.cell, self.screen, self.known_agents)
        private.replay, private.is_private, private.closing = None, True, self.closing
        private.listeners = [lambda news: self.emit(news) if isinstance(news, Notice) else None]
        try:
            yield private
        finally:
            private.owner = None

    def concurrently(
        self, jobs: Iterable[Callable[[], None]], at_most: int, files_each: int = scheduler.FOR_A_CALL
    ) -> None:
        if at_most > 1 and (room := scheduler.room_for(at_most, files_each)) < at_most:
            self.notice(
                f"{room:,} run at a time, and not {at_most:,}, since this computer limits open files. "
                "To raise that limit, run ulimit -n 4096 before you start Jupyter."
            )
            at_most = room
        if at_most > 1:
            scheduler.concurrently(jobs, at_most, self.poll_screen)
        else:
            for job in jobs:
                job()

    def notice(self, text: str) -> None:
        """Tells the person, once in a run of a cell."""
        if text not in self.cell.noticed and len(self.cell.noticed) < _MOST_NOTICES:
            self.cell.noticed.add(text)
            self.emit(Notice(clean(text)))

    def notice_once(self, text: str) -> None:
        """Tells the person, once in the kernel's life."""
        if text not in self.session.noticed:
            self.session.noticed.add(text)
            self.notice(text)

    def admit(self, endpoint: Endpoint) -> None:
        """Before each attempt at a model: checks the budget, and gives the endpoint's note."""
        if not endpoint.is_free:
            self.cell.spending.check_budget(self.settings)
        if endpoint.note:
            self.notice_once(endpoint.note)

    def confirm(self, prompt: str, action: Action, *, by_default: bool = True) -> bool | None:
        """None if nobody is there. Enter alone agrees only `by_default`."""
        empty_means, choices = (action, ()) if by_default else (None, (action,))
        answer = self.screen.ask(Question("", prompt, empty_means, choices, is_yes_or_no=True), None)
        agreeing = ("" if by_default else "1", "y", "yes", action.casefold())
        return None if answer is None else answer.text.strip().casefold() in agreeing

    @contextlib.contextmanager
    def busy(self, activity: Activity) -> Iterator[Activity]:
        self._activities.append(activity)
        if activity.may_block:
            self._next_poll = 0.0
        try:
            self.poll_screen()
            yield activity
        finally:
            self._activities.remove(activity)
