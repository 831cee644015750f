"""A background event loop and threads for waiting, so that the cell's thread stays free for Stop and interrupt."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")
_MOST_SPARE = 8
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


@functools.cache
def _spare_threads(process: int) -> queue.SimpleQueue[queue.SimpleQueue[Callable[[], object]]]:
    return queue.SimpleQueue()


def in_spare_thread(work: Callable[[], object]) -> None:
    """Runs work that raises nothing, on a thread that is used again. A pool's threads would hold up Python's exit."""
    spare = _spare_threads(os.getpid())

    def serve(inbox: queue.SimpleQueue[Callable[[], object]]) -> None:
        while True:
            inbox.get()()
            if spare.qsize() >= _MOST_SPARE:
                return
            spare.put(inbox)

    try:
        inbox = spare.get_nowait()
    except queue.Empty:
        threading.Thread(target=serve, args=(inbox := queue.SimpleQueue(),), name=THREAD, daemon=True).start()
    inbox.put(work)
