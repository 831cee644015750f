"""The place in a panel where the page's script puts a chat's reply box."""

from __future__ import annotations

from agent_magics.core.chat_log import ChatLog
from agent_magics.core.ids import digest, new_id
from agent_magics.display.live.widgets import WidgetSet


class ReplyPlace:
    """One chat has the box at a time. Single replies, as in a loop of AgentScope's, share one until the cell ends."""

    def __init__(self, widgets: WidgetSet, cell: str) -> None:
        self.widget = widgets.html()
        self._cell, self._count = cell, 0
        self._owner: ChatLog | None = None

    def open(self, log: ChatLog) -> None:
        if self._owner and (self._owner.is_chat or not log.is_chat):
            return
        self._owner, self._count = log, self._count + 1
        # The key is the same in each run of the cell, so that a draft comes back.
        names = f'data-key="{digest(self._cell)}-{self._count}" data-chat="{new_id()}"'
        self.widget.value = f'<div class="agent-magics-place" {names}></div>'

    def is_for(self, log: ChatLog | None) -> bool:
        """Whether the box is that chat's own, and not only lent to it for a question."""
        return bool(log and self._owner and (log is self._owner or not (log.is_chat or self._owner.is_chat)))

    def close(self, log: ChatLog) -> None:
        if log is self._owner and log.is_chat:
            self._owner, self.widget.value = None, ""

    def start_over(self) -> None:
        """Lets the next chat have the last one's draft."""
        self._count -= 1
