"""A background event loop and threads for waiting, so that the cell's thread stays free for Stop and interrupt."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")
THREAD = "agent-magics"
"""The name of our own threads, whose requests are never captured."""


@functools.cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=THREAD, daemon=True).start()
    return loop


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Runs a coroutine on the background loop. Cancelling the future drops the connection, so the model stops too."""
    return asyncio.run_coroutine_threadsafe(work, _loop(os.getpid()))


def before_exit(close: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Runs `close` at exit, since connections left open would print warnings when a script ends."""
    owner = os.getpid()

    def run() -> None:
        if os.getpid() == owner:
            with contextlib.suppress(Exception):
                submit(close()).result(timeout=1)

    atexit.register(run)


def in_thread(work: Callable[[threading.Event], T]) -> Future[T]:
    """Runs blocking work, which is given an event that says when its future was cancelled."""
    future: Future[T] = Future()
    cancelled = threading.Event()
    future.add_done_callback(lambda _: cancelled.set())

    def run() -> None:
        try:
            result = work(cancelled)
        except BaseException as error:
            with contextlib.suppress(Exception):
                future.set_exception(error)
        else:
            with contextlib.suppress(Exception):
                future.set_result(result)

    threading.Thread(target=run, name=THREAD, daemon=True).start()
    return future
