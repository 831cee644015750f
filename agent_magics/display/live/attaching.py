"""The Attach button of a reply box, and the files that wait there to be sent."""

from __future__ import annotations

from typing import Any

import ipywidgets

from agent_magics.core.errors import UsageError
from agent_magics.core.messages import Attached
from agent_magics.display import html
from agent_magics.display.live.widgets import WidgetSet
from agent_magics.tools.search import attachments


class Attaching:
    def __init__(self, widgets: WidgetSet, waiting: dict[str, Attached]) -> None:
        """`waiting` holds the files by their names. It outlives the box, so that a file that wasn't sent stays."""
        self._widgets, self._waiting = widgets, waiting
        options: dict[str, Any] = {"description": "Attach", "multiple": True, "layout": {"width": "auto"}}
        self.button = widgets.make(ipywidgets.FileUpload, classes="agent-magics-quiet agent-magics-attach", **options)
        self.button.observe(self._take, "value")
        self.shelf = widgets.column()
        self._show([])

    @property
    def attached(self) -> Attached:
        return attachments.joined(self._waiting.values())

    def _take(self, change: Any) -> None:
        notes: list[str] = []
        uploads = change["new"]
        if isinstance(uploads, dict):  # ipywidgets 7
            uploads = [{"name": name, **upload} for name, upload in uploads.items()]
        for upload in uploads:
            try:
                name, data = upload["name"], bytes(upload["content"])
                self._waiting[name] = attachments.from_upload(name, data, notes.append)
            except UsageError as error:
                notes.append(str(error))
        self._show(notes)

    def _remove(self, name: str) -> None:
        self._waiting.pop(name, None)
        self._show([])

    def _show(self, notes: list[str]) -> None:
        widgets = self._widgets
        rows = [self._row(name) for name in self._waiting]
        self.shelf.children = [*rows, *(widgets.html(html.quiet(note, html.AMBER)) for note in notes)]

    def _row(self, name: str) -> Any:
        label = self._widgets.html(html.quiet(f"{name} goes with your reply."))
        return self._widgets.row([label, self._widgets.quiet_button("Remove", lambda: self._remove(name))])
