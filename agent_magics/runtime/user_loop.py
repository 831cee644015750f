"""The event loop on which users' coroutines run.

It lasts as long as its thread, so a tool can keep a connection between calls. It has no thread of its own: the
scheduler turns it while it waits, so async tools run on the cell's thread, as plain ones do.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import os
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from typing import Any, TypeVar

T = TypeVar("T")
_TIDYING_SECONDS = 0.5
_own = threading.local()


@contextlib.contextmanager
def outside_event_loop() -> Iterator[None]:
    """Sets the running loop aside, such as the kernel's, so that another can run on this thread."""
    loop = asyncio._get_running_loop()
    task = loop and asyncio.current_task(loop)
    if loop and task:
        asyncio._leave_task(loop, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)
        if loop and task:
            asyncio._enter_task(loop, task)


def _close(runner: asyncio.Runner, process: int) -> None:
    if os.getpid() == process:
        with outside_event_loop(), contextlib.suppress(Exception):
            runner.close()


class UserLoop:
    def __init__(self) -> None:
        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = runner.get_loop()
        self._awaited: dict[asyncio.Task[Any], tuple[Future[Any], Callable[[contextvars.Context], bool]]] = {}
        weakref.finalize(self, _close, runner, os.getpid())

    @classmethod
    def idle(cls, *, must_exist: bool = False) -> UserLoop | None:
        """This thread's loop. A chat that a coroutine starts blocks that loop, so its own coroutines get another."""
        loops: list[UserLoop] = vars(_own).setdefault(str(os.getpid()), [])
        found = next((one for one in loops if not one._loop.is_running()), None)
        if found is None and must_exist:
            loops.append(found := cls())
        return found

    @property
    def has_work(self) -> bool:
        return bool(self._awaited)

    @contextlib.contextmanager
    def started(self, awaitable: Awaitable[T], is_own: Callable[[contextvars.Context], bool]) -> Iterator[Future[T]]:
        """`is_own` recognises the context of the awaitable, and of any task that it starts."""
        future: Future[T] = Future()

        async def settle() -> None:
            try:
                result = await awaitable
            except BaseException as error:  # Stop and an interrupt belong to whoever waits, too
                _fail(future, RuntimeError(_BLOCKED) if "to a different loop" in str(error) else error)
            else:
                with contextlib.suppress(InvalidStateError):
                    future.set_result(result)

        task = self._loop.create_task(settle())
        self._awaited[task] = future, is_own
        try:
            yield future
        finally:
            del self._awaited[task]
            if task.cancel() and not self._loop.is_running():
                self._turn_until(task, _TIDYING_SECONDS)

    def turn(self, future: Future[Any], seconds: float) -> None:
        """Runs the coroutines until the future is done, or for this long."""
        self._turn_until(future, seconds)
        self._fail_those_that_are_stuck()

    def _turn_until(self, future: Future[Any] | asyncio.Task[Any], seconds: float) -> None:
        future.add_done_callback(lambda _: self._loop.call_soon_threadsafe(self._loop.stop))
        deadline = self._loop.time() + seconds
        timer = self._loop.call_at(deadline, self._loop.stop)
        try:
            with outside_event_loop():
                while not (future.done() or self._loop.time() >= deadline - 0.001):  # an earlier future may stop it too
                    self._loop.run_forever()
        finally:
            timer.cancel()

    def _fail_those_that_are_stuck(self) -> None:
        """A coroutine that waits for a task of the blocked loop has left a callback on that task."""
        blocked = asyncio._get_running_loop()
        for task in asyncio.all_tasks(blocked) if blocked else ():
            for _, context in task._callbacks or ():
                for future, is_own in self._awaited.values():
                    if is_own(context):
                        _fail(future, RuntimeError(_BLOCKED))


_BLOCKED = (
    "it awaits a task or future of the event loop that started the chat, such as the notebook's, and that loop stands "
    "still until the chat ends. Start that work inside the async function instead."
)


def _fail(future: Future[Any], error: BaseException) -> None:
    with contextlib.suppress(InvalidStateError):
        future.set_exception(error)
