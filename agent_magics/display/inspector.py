"""A finished chat as widgets, with Show prompt, Retry, and Edit and fork on each message."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ipywidgets

from agent_magics.chat_log import ChatLog
from agent_magics.display import cards, frontend, html
from agent_magics.display.html import Card, notice_card
from agent_magics.display.notebook import NotebookScreen
from agent_magics.errors import UsageError, one_line
from agent_magics.events import Screen
from agent_magics.messages import Message
from agent_magics.redaction import clean
from agent_magics.settings import Settings

PAGE = 30
Prompt = Callable[[int], list[dict[str, Any]]]
Fork = Callable[[int, str | None, Screen | None], tuple[str, Any]]
"""Gives how the fork is reached from Python, and its own widget."""


@dataclass(frozen=True)
class Inspector:
    log: ChatLog
    prompt: Prompt
    fork: Fork
    settings: Settings

    def widget(self, start: int = 0) -> Any:
        messages = self.log.messages
        rows, more = ipywidgets.VBox(), ipywidgets.Button(description="Show more")

        def add_page(_: object = None) -> None:
            first = start + len(rows.children)
            places = range(first, min(first + PAGE, len(messages)))
            rows.children += tuple(_Row(place, messages[place], self).box for place in places)
            more.layout.display = "none" if first + PAGE >= len(messages) else None

        add_page()
        more.on_click(add_page)
        return ipywidgets.VBox([rows, more, ipywidgets.HTML(cards.footer_card(self.log).html)])


def _button(label: str, action: Callable[[], None], unavailable: str = "") -> Any:
    button = ipywidgets.Button(
        description=label, disabled=bool(unavailable), tooltip=unavailable, layout={"width": "auto"}
    )
    button.on_click(lambda _: action())
    return button


class _Row:
    def __init__(self, place: int, message: Message, inspector: Inspector) -> None:
        self._place, self._message, self._inspector = place, message, inspector
        self._drawer = ipywidgets.VBox(layout={"margin": "0 0 6px 28px"})
        self._shows_prompt = False
        no_fork = "" if inspector.log.is_chat else "This is one reply, and no chat that could go on."
        buttons = [
            _button("Show prompt", self._toggle_prompt, "" if message.reply else "No model wrote this message."),
            _button("Retry", lambda: self._run_fork(None), no_fork),
            _button("Edit and fork", self._edit, no_fork),
            ipywidgets.HTML(html.quiet(f" message {place}")),
        ]
        self.box = ipywidgets.VBox(
            [ipywidgets.HTML(cards.message_card(message).html), ipywidgets.HBox(buttons), self._drawer],
            layout={"margin": f"0 0 0 {24 * message.depth}px"},
        )

    def _open(self, *widgets: Any, is_prompt: bool = False) -> None:
        self._drawer.children, self._shows_prompt = widgets, is_prompt

    def _toggle_prompt(self) -> None:
        if self._shows_prompt:
            self._open()
            return
        try:
            prompt = self._inspector.prompt(self._place)
        except UsageError as error:
            self._open(ipywidgets.HTML(notice_card(str(error)).html), is_prompt=True)
            return
        parts = []
        for turn in prompt:
            calls = "".join(f"\n{call['function']}" for call in turn.get("tool_calls", ()))
            parts.append(html.quiet(turn.get("role")) + html.pre(f"{turn.get('content') or ''}{calls}".strip()))
        self._open(ipywidgets.HTML(html.framed("".join(parts), html.GREY)), is_prompt=True)

    def _edit(self) -> None:
        layout = {"width": "auto", "max_width": "880px"}
        text = ipywidgets.Textarea(self._message.content or "", rows=4, continuous_update=False, layout=layout)
        self._open(
            text, ipywidgets.HBox([_button("Fork", lambda: self._run_fork(text.value)), _button("Cancel", self._open)])
        )

    def _run_fork(self, replacement: str | None) -> None:
        panel = _Panel()
        self._open(panel.box)
        kernel = frontend.kernel()
        screen = NotebookScreen(kernel, panel, self._inspector.settings, is_attended=True) if kernel else None
        try:
            name, widget = self._inspector.fork(self._place, replacement, screen)
        except Exception as error:  # a callback's traceback would go to a log that nobody sees
            panel.add(notice_card(clean(one_line(error, 600))))
        else:
            self._open(ipywidgets.HTML(html.quiet(f"A fork from message {self._place}. In Python: {name}")), widget)


class _Panel:
    """Shows a running fork inside the widget, since a button has no cell to write to."""

    outputs = 0

    def __init__(self) -> None:
        self._finished, self._passing = ipywidgets.VBox(), ipywidgets.VBox()
        self.box = ipywidgets.VBox([self._finished, self._passing])

    def add(self, card: Card) -> None:
        self._finished.children += (ipywidgets.HTML(card.html),)
        self._passing.children = ()

    def flush(self) -> None:
        """Nothing is held back here."""

    def show_for_now(self, things: Sequence[Any]) -> None:
        self._passing.children = [ipywidgets.HTML(thing.html) if isinstance(thing, Card) else thing for thing in things]

    def finish(self, recording: dict[str, Any] | None) -> None:
        self._passing.children = ()
