"""The Apply button, which outlives its cell."""

from __future__ import annotations

from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import UsageError
from agent_magics.display import html, words
from agent_magics.display.live.widgets import WidgetSet
from agent_magics.sandbox.repo.applying import apply


class ApplyButton(WidgetSet):
    def __init__(self, log: ChatLog) -> None:
        super().__init__()
        assert log.repository
        self._folder, self._changes = log.repository, log.changes
        self._button = self.button("Apply", self._apply, button_style="success")
        self._status = self.html(html.quiet(f"Writes these changes to {self._folder.name}."))
        self.box = self.row([self._button, self._status], "agent-magics")

    def _apply(self) -> None:
        try:
            written = apply(self._folder, self._changes)
        except UsageError as error:
            self._status.value = html.quiet(error, html.AMBER)
        else:
            self._button.disabled, self._status.value = True, html.quiet(words.applied(written, self._folder))
