"""Runs several jobs at once, all on the caller's thread.

Each job is a greenlet that steps aside while it waits for a model, the sandbox or a coroutine. So users' tools and
callbacks always run on the cell's thread, and the engine needs no locks.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import os
import queue
import sys
import threading
import time
import traceback
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import Future, InvalidStateError
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

from agent_magics.runtime.user_loop import UserLoop, outside_event_loop

T = TypeVar("T")
POLL_SECONDS = 0.02
FOR_A_CALL, FOR_A_BLOCK = 2, 16
"""How many files one job may have open."""
_RESERVED = 48


class _Job(greenlet):
    def __init__(self, work: Callable[[], None]) -> None:
        super().__init__(work)
        self.gr_context = contextvars.copy_context()
        self.loop = asyncio._get_running_loop()


def wait(future: Future[T], meanwhile: Callable[[], None]) -> T:
    try:
        job = getcurrent()
        # A job that runs an event loop of its own can't step aside: the other jobs would find that loop running.
        if isinstance(job, _Job) and job.parent is not None and job.loop is asyncio._get_running_loop():
            job.parent.switch(future)
        while not future.done():
            if (coroutines := UserLoop.idle()) and coroutines.has_work:
                coroutines.turn(future, POLL_SECONDS)
            else:
                with contextlib.suppress(TimeoutError):
                    future.exception(POLL_SECONDS)
            if not future.done():
                meanwhile()
        return future.result()
    finally:
        future.cancel()


def concurrently(jobs: Iterable[Callable[[], None]], at_most: int, meanwhile: Callable[[], None]) -> None:
    """If one job raises, the same error is raised inside all that have started, and the rest never start."""
    waiting: dict[greenlet, Future[Any]] = {}
    news: Future[None] = Future()
    unstarted = iter(jobs)

    def wake(_: object) -> None:
        with contextlib.suppress(InvalidStateError):
            news.set_result(None)

    def advance(job: greenlet) -> None:
        waiting.pop(job, None)
        awaited = job.switch()
        if not job.dead:
            waiting[job] = awaited
            awaited.add_done_callback(wake)

    try:
        while True:
            while len(waiting) < at_most and (work := next(unstarted, None)):
                advance(_Job(work))
                meanwhile()
            if not waiting:
                return
            news = Future()
            if ready := next((job for job, future in waiting.items() if future.done()), None):
                advance(ready)
            else:
                wait(news, meanwhile)
    except BaseException as error:
        for job in list(waiting):
            while not job.dead:
                with contextlib.suppress(BaseException):
                    job.throw(error)
        raise


class JobThread:
    """A thread of its own for jobs that arrive from any thread. They start, and go on, in the order of their news."""

    def __init__(self, name: str, meanwhile: Callable[[], bool]) -> None:
        """`meanwhile` is called many times a second, for as long as it returns true."""
        self._meanwhile = meanwhile
        self._news: queue.SimpleQueue[greenlet | Callable[[], None] | None] = queue.SimpleQueue()
        self._waiting: set[greenlet] = set()
        threading.Thread(target=self._work, name=name, daemon=True).start()

    def submit(self, work: Callable[[], None]) -> None:
        self._news.put(work)

    def start(self, work: Callable[[], None]) -> None:
        """From inside a job, runs another up to its first wait."""
        job = _Job(work)
        self._advance(job)
        job.parent = self._main

    def close(self) -> None:
        """The thread ends once its jobs have."""
        self._news.put(None)

    def _work(self) -> None:
        self._main, is_open, is_watching, next_look = getcurrent(), True, False, 0.0
        while is_open or self._waiting:
            with contextlib.suppress(queue.Empty):
                news = self._news.get(timeout=POLL_SECONDS if is_watching else None)
                is_open, is_watching = is_open and news is not None, True
                if news is not None:
                    with _reported():
                        self._advance(news if isinstance(news, greenlet) else _Job(news))
            if time.monotonic() >= next_look:
                next_look = time.monotonic() + POLL_SECONDS
                with _reported():
                    is_watching = self._meanwhile()

    def _advance(self, job: greenlet) -> None:
        self._waiting.discard(job)
        awaited = job.switch()
        if not job.dead:
            self._waiting.add(job)
            awaited.add_done_callback(lambda _: self._news.put(job))


@contextlib.contextmanager
def _reported() -> Iterator[None]:
    """A bug must not end a thread that others wait for."""
    try:
        yield
    except Exception:
        traceback.print_exc()


def run_on_new_loop(awaitable: Awaitable[T], debug: bool | None = None) -> T:
    """What `asyncio.run` does, but also where a loop is running."""
    with outside_event_loop(), asyncio.Runner(debug=debug, loop_factory=asyncio.new_event_loop) as runner:
        return runner.get_loop().run_until_complete(awaitable)


def room_for(jobs: int, files_each: int) -> int:
    """How many jobs the limit on open files has room for. A kernel that reaches the limit aborts."""
    if sys.platform == "win32":
        return jobs
    import resource

    import psutil

    if (limit := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) == resource.RLIM_INFINITY:
        return jobs
    return max(1, min(jobs, (limit - psutil.Process(os.getpid()).num_fds() - _RESERVED) // files_each))
