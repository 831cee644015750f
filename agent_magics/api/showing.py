"""Shows finished chats: as cards again, in the inspector, or as code in a new cell."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from agent_magics.api.cell_recordings import standing_alone
from agent_magics.api.session import notify, the_session
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.events import ChatEnded, ChatStarted, Notice, Screen, StepFinished
from agent_magics.display import frontend, screens


def show_again(logs: Sequence[ChatLog]) -> None:
    """Shows finished chats as if they had just run here, with a recording that stands alone."""
    session = the_session()
    screen = screens.open_screen(session.settings)
    try:
        for log in logs:
            _show(screen, replace(log, silent=False))
    finally:
        screen.close(functools.partial(standing_alone, logs) if session.settings.get("record") == "full" else None)


def _show(screen: Screen, log: ChatLog) -> None:
    screen.show(ChatStarted(log))
    for item in log.items:
        if isinstance(item, ChatLog):
            _show(screen, replace(item, parent=log))
        else:
            screen.show(StepFinished(log, item))
    screen.show(ChatEnded(log))
    if log.stop_reason == "error" and not log.parent:
        screen.show(Notice(log.detail))


def inspector(results: Sequence[Any], save: Callable[[Sequence[Any], str], Path]) -> Any:
    from agent_magics.display.inspector.window import Inspector
    from agent_magics.display.live.screen import NotebookScreen

    cell = frontend.cell_id()

    def make_fork(result: Any, index: int, edit: Any, panel: Any) -> None:
        kernel, settings = frontend.kernel(), the_session().settings
        shown = [message.id for message in result.messages[:index]]
        screen = NotebookScreen(kernel, panel, settings, is_attended=kernel is not None, cell=cell, shown=shown)
        result._fork(index, edit, None, screen)

    return Inspector(results, make_fork, save).box


def code_to_new_cell(logs: Sequence[ChatLog]) -> None:
    from agent_magics.display.working_code import blocks_for_cell, to_new_cell

    if not frontend.shell():
        notify('Only a notebook has cells. To get the code as a file, use save("code.ipynb").')
    elif not to_new_cell(blocks_for_cell(logs)):
        notify("No code worked in this chat, so there is none to put in a new cell.")
