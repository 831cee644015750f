"""The inspector's frame: which chat, which view of it, and Save."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ipywidgets

from agent_magics.core.errors import UsageError, one_line
from agent_magics.display import html, words
from agent_magics.display.inspector import speakers, timeline
from agent_magics.display.inspector.messages import Inspected, MakeFork, MessageList
from agent_magics.display.live.widgets import WidgetSet

_MESSAGES, _TIMELINE, _SPEAKERS = "Messages", "Timeline", "Who spoke to whom"
_MOST_LISTED = 2000
Save = Callable[[Sequence[Any], str], Path]
"""Writes the results to the file of that name."""


class Inspector(WidgetSet):
    def __init__(self, results: Sequence[Inspected], make_fork: MakeFork, save: Save) -> None:
        super().__init__()
        if not results:
            raise UsageError("There are no chats in this list to inspect.")
        self._results, self._make_fork, self._save = results, make_fork, save
        self._lists: dict[int, MessageList] = {}
        self._saved_to: set[str] = set()
        self._chosen, self._view = 0, _MESSAGES
        self._tabs = {
            name: self.button(name, functools.partial(self._show, name)) for name in (_MESSAGES, _TIMELINE, _SPEAKERS)
        }
        self._name = self.make(
            ipywidgets.Text,
            "chat.json",
            classes="agent-magics-editor",
            layout={"width": "260px"},
            description="Save as",
            continuous_update=False,
        )
        self._bar, self._body, self._status = self.row([]), self.column(), self.html()
        saving = self.row(
            [self._name, self.button("Save", self._on_save, "agent-magics-once"), self._status], "agent-magics-form"
        )
        chooser = [self._chooser()] if len(results) > 1 else []
        self.box = self.column(
            [self.script(), *chooser, self._bar, self._body, saving], "agent-magics agent-magics-inspector"
        )
        self._show(_MESSAGES)

    def _chooser(self) -> Any:
        """The widget that picks a chat: a dropdown or, where a large batch would choke the page, a number box."""

        def choose(change: Any) -> None:
            self._chosen = change.new
            self._show(self._view)

        if len(self._results) > _MOST_LISTED:
            chooser = self.make(ipywidgets.BoundedIntText, 0, max=len(self._results) - 1, description="Chat")
        else:
            options = [(_listed(result, place), place) for place, result in enumerate(self._results)]
            layout = {"width": "auto", "max_width": "920px"}
            chooser = self.make(ipywidgets.Dropdown, options=options, description="Chat", layout=layout)
        chooser.observe(choose, "value")
        return chooser

    def _show(self, view: str) -> None:
        if self._chosen not in self._lists:
            self._lists[self._chosen] = MessageList(self._results[self._chosen], self._make_fork)
        messages = self._lists[self._chosen]
        log = messages.branch.result.log
        offered = [name for name in self._tabs if name != _SPEAKERS or speakers.has_many_voices(log)]
        self._view = view if view in offered else _MESSAGES
        self._bar.children = [self._tabs[name] for name in offered]
        for name, tab in self._tabs.items():
            tab.button_style = "primary" if name == self._view else ""
        draw = {_TIMELINE: timeline.timeline, _SPEAKERS: speakers.diagram}.get(self._view)
        self._body.children = [self.html(draw(log)) if draw else messages.box]

    def _on_save(self) -> None:
        name = os.path.expanduser(self._name.value.strip())
        try:
            if os.path.exists(name) and name not in self._saved_to:
                self._saved_to.add(name)
                raise UsageError(f"{name} exists. Press Save again to replace it, or choose another name.")
            # A notebook holds one course of each chat. The other formats hold every fork.
            is_notebook = name.lower().endswith(".ipynb")
            on_screen = {place: shown.branch.result for place, shown in self._lists.items() if is_notebook}
            path = self._save([on_screen.get(place, result) for place, result in enumerate(self._results)], name)
        except UsageError as error:
            self._status.value = html.quiet(error, html.AMBER)
        else:
            self._saved_to.add(name)
            self._status.value = html.quiet(
                f"Saved {path}, with {'the branch on screen' if is_notebook else 'any forks'}."
            )


def _listed(result: Inspected, place: int) -> str:
    log = result.log
    opening = next((message.own_text for message in log.own_messages), "")
    failure = "" if log.is_finished else f" ({words.WHY_STOPPED[log.stop_reason].lower()})"
    return html.printable(f"{log.label or place}{failure} · {log.title} · {one_line(opening, 60)}")
