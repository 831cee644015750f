"""Runs several jobs at once, all on the caller's thread.

Each job is a greenlet that steps aside while it waits for a model or the sandbox. So users' tools and callbacks
always run on the cell's thread, and the engine needs no locks.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import Future, InvalidStateError
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

T = TypeVar("T")
GLANCE_SECONDS = 0.02
_job: contextvars.ContextVar[greenlet | None] = contextvars.ContextVar("job", default=None)


def wait(future: Future[T], meanwhile: Callable[[], None]) -> T:
    try:
        job = _job.get()
        if job is getcurrent() and job.parent is not None:
            job.parent.switch(future)
        while not future.done():
            try:
                future.exception(GLANCE_SECONDS)
            except TimeoutError:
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
                advance(_as_job(work))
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


def _as_job(work: Callable[[], None]) -> greenlet:
    def start() -> None:
        _job.set(getcurrent())
        work()

    job = greenlet(start)
    job.gr_context = contextvars.copy_context()
    return job


def adopt_context(context: contextvars.Context) -> None:
    for variable, value in context.items():
        if variable is not _job:
            variable.set(value)


@contextlib.contextmanager
def outside_event_loop() -> Iterator[None]:
    """Sets the running loop aside, such as the kernel's, so that a new one can run on this thread."""
    loop = asyncio._get_running_loop()
    task = loop and asyncio.current_task(loop)
    if loop and task:
        asyncio._leave_task(loop, task)
    asyncio._set_running_loop(None)
    pinned = _job.set(None)  # another job would find this loop running
    try:
        yield
    finally:
        _job.reset(pinned)
        asyncio._set_running_loop(loop)
        if loop and task:
            asyncio._enter_task(loop, task)


def finish(awaitable: Awaitable[T], meanwhile: Callable[[], None] = lambda: None, debug: bool | None = None) -> T:
    """Runs an awaitable to its end on this thread, whether or not a loop is running."""
    with outside_event_loop(), asyncio.Runner(debug=debug, loop_factory=asyncio.new_event_loop) as runner:
        loop = runner.get_loop()
        task = asyncio.ensure_future(awaitable, loop=loop)
        while not task.done():
            loop.run_until_complete(asyncio.wait([task], timeout=5 * GLANCE_SECONDS))
            meanwhile()
        return task.result()


def settled(value: Any, meanwhile: Callable[[], None]) -> Any:
    """What a user's function returned, awaited if the function is async."""
    return finish(value, meanwhile) if isinstance(value, Awaitable) else value
