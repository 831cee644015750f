"""Makes an interrupt end a chat cleanly, wherever and however often it strikes."""

from __future__ import annotations

import asyncio
import signal
import threading
import time
from typing import Any

from agent_magics.core.errors import Interrupted
from agent_magics.display import frontend

_SECONDS_TO_UNWIND = 1.0


class _Unwinding:
    """Handles interrupts for the rest of an interrupted cell, after which the kernel sets its own handler again.

    One that strikes while the kernel reports the first can leave the cell busy for ever, or the kernel deaf.
    """

    def __init__(self) -> None:
        self._end = time.monotonic() + _SECONDS_TO_UNWIND

    def __call__(self, *_: object) -> None:
        if time.monotonic() >= self._end:  # the cell's own code has caught the first, and goes on
            raise KeyboardInterrupt


class InterruptGuard:
    """Impatient people interrupt twice. The second must not strike while what has finished is being saved."""

    def __init__(self, *, can_go_on: bool) -> None:
        self.is_closing = False
        self._hint = " Run the cell again to go on." if can_go_on else ""
        self._usual: Any = None
        self._struck_at: float | None = None
        self._is_postponed = False

    def __enter__(self) -> InterruptGuard:
        usual = signal.getsignal(signal.SIGINT)
        usual = signal.default_int_handler if isinstance(usual, _Unwinding) else usual
        # Under `await`, an interrupt only asks the event loop to cancel, which a blocked loop never does.
        is_replaceable = usual is signal.default_int_handler or (callable(usual) and asyncio._get_running_loop())
        if is_replaceable and threading.current_thread() is threading.main_thread():
            self._usual = usual
            signal.signal(signal.SIGINT, self._handle)
        return self

    def _handle(self, *_: object) -> None:
        if self._struck_at is not None and time.monotonic() < self._struck_at + _SECONDS_TO_UNWIND:
            return
        if self.is_closing:
            self._is_postponed = True
            return
        self._struck_at = time.monotonic()
        raise KeyboardInterrupt

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._usual:
            is_struck = self._is_postponed or isinstance(error, KeyboardInterrupt)
            ends_cell = is_struck and self._usual is signal.default_int_handler and frontend.kernel()
            signal.signal(signal.SIGINT, _Unwinding() if ends_cell else self._usual)
        interrupt = KeyboardInterrupt() if self._is_postponed and error is None else error
        if not isinstance(interrupt, KeyboardInterrupt):
            return
        line = f"The chat was interrupted. Its finished messages are in last_chat.{self._hint}"
        if self._usual not in (None, signal.default_int_handler) and frontend.kernel():
            raise Interrupted(line) from None
        vars(interrupt)["_render_traceback_"] = lambda: [f"KeyboardInterrupt: {line}"]
        if interrupt is not error:
            raise interrupt
