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
        # Under `await`, an interrupt only asks the event loop to cancel, which a blocked loop never does.
        is_replaceable = usual is signal.default_int_handler or (callable(usual) and asyncio._get_running_loop())
        if is_replaceable and threading.current_thread() is threading.main_thread():
            self._usual = signal.signal(signal.SIGINT, self._handle)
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
            signal.signal(signal.SIGINT, self._usual)
        interrupt = KeyboardInterrupt() if self._is_postponed and error is None else error
        if not isinstance(interrupt, KeyboardInterrupt):
            return
        line = f"The chat was interrupted. Its finished messages are in last_chat.{self._hint}"
        if self._usual not in (None, signal.default_int_handler) and frontend.kernel():
            raise Interrupted(line) from None
        vars(interrupt)["_render_traceback_"] = lambda: [f"KeyboardInterrupt: {line}"]
        if interrupt is not error:
            raise interrupt
