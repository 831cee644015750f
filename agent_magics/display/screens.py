"""Chooses the screen for a run: a notebook's cell, or the terminal."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from agent_magics.core.events import Screen
from agent_magics.core.settings import Settings
from agent_magics.display.frontend import can_ask, current_cell, is_forked_child, kernel, shell


def open_screen(settings: Settings) -> Screen:
    cell = current_cell()
    if not (cell and kernel()):
        from agent_magics.display.terminal import TerminalScreen

        return TerminalScreen(is_attended=not is_forked_child())
    from agent_magics.display.live.screen import NotebookScreen
    from agent_magics.display.live.transcript import Transcript

    if threading.current_thread() is not threading.main_thread():
        return NotebookScreen(kernel(), Transcript(), settings, is_attended=False)
    if cell.transcript is None:
        cell.transcript = Transcript()
        if hasattr(publisher := shell().display_pub, "register_hook"):
            publisher.unregister_hook(_count_output)
            publisher.register_hook(_count_output)
    return NotebookScreen(kernel(), cell.transcript, settings, is_attended=can_ask())


def _count_output(message: dict[str, Any]) -> dict[str, Any]:
    transcript = cell.transcript if (cell := current_cell()) else None
    if transcript and not transcript.is_sending and message["header"]["msg_type"] == "display_data":
        transcript.outputs += 1
    return message


def opener_for_capture(settings: Settings, *, is_between_cells: bool) -> Callable[[], Screen]:
    """Looks at the cell now, on its thread. The function opens the screen later, on any thread."""
    own_kernel, is_attended = kernel(), can_ask() and not is_between_cells
    thread = None if is_between_cells else threading.current_thread()

    def open_it() -> Screen:
        if not own_kernel:
            from agent_magics.display.terminal import TerminalScreen

            return TerminalScreen(is_attended=True)
        from agent_magics.display.live.capture_screen import CaptureScreen

        return CaptureScreen(own_kernel, settings, is_attended=is_attended, cell_thread=thread)

    return open_it
