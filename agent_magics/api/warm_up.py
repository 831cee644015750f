"""Imports what the first chat needs on a thread, while the person writes that chat's cell."""

from __future__ import annotations

import contextlib
import importlib
import os
import threading
from typing import Any

_MODULES = (
    "agent_magics.models.transport",
    "agent_magics.commands.magics.chats",
    "agent_magics.display.live.screen",
    "agent_magics.display.live.controls",
    "agent_magics.display.live.transcript",
    "agent_magics.display.live.panel",
    "filelock",
    "dotenv",
    "genai_prices",
)
_SECONDS_BEFORE_START = 0.1  # a cell that is queued already comes first


class _WarmUp:
    """A half-imported package can trip up another thread, so each cell and each chat waits for this."""

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._called_off = threading.Event()
        self._left = list(_MODULES)
        self.is_wanted = False

    def start(self, *_: object) -> None:
        if self._left and not self._thread:
            self._thread = threading.Thread(target=self._import_all, name="agent-magics-warm-up", daemon=True)
            self._thread.start()

    def finish(self, *_: object) -> None:
        """Waits for the module that is being imported, and puts off the rest."""
        if (thread := self._thread) and thread is not threading.current_thread():
            self._called_off.set()
            thread.join()
            self._called_off.clear()
            self._thread = None

    def _import_all(self) -> None:
        self._called_off.wait(_SECONDS_BEFORE_START)
        while self._left and not self._called_off.is_set():
            with contextlib.suppress(Exception):  # the chat will meet the same error, and report it
                getattr(importlib.import_module(self._left.pop(0)), "warm_up_module", lambda: None)()


_warm_up = _WarmUp()
finish = _warm_up.finish


def after_this_cell(shell: Any) -> None:
    if not _warm_up.is_wanted:
        _warm_up.is_wanted = True
        shell.events.register("pre_run_cell", _warm_up.finish)
        shell.events.register("post_run_cell", _warm_up.start)
        if hasattr(os, "register_at_fork"):  # a child would wait for ever for a module that is half imported
            os.register_at_fork(before=finish)
