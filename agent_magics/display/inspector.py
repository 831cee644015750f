"""A finished chat as widgets, with Show prompt, Retry, and Edit and fork on each message."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets

from agent_magics.display import cards, frontend, html
from agent_magics.display.html import Card, notice_card
from agent_magics.display.notebook import NotebookScreen
from agent_magics.errors import one_line
from agent_magics.messages import ChatLog, Message
from agent_magics.redaction import clean

PAGE = 30
Prompt = Callable[[int], list[dict[str, Any]]]
Fork = Callable[[int, str | None, frontend.Frontend | None], tuple[str, Any]]
"""Gives how the fork is reached from Python, and its own widget."""


def chat_widget(log: ChatLog, prompt: Prompt, fork: Fork | None, start: int = 0) -> Any:
    messages = log.messages
    rows, more = ipywidgets.VBox(), ipywidgets.Button(description="Show more")

    def add_page(_: object = None) -> None:
        first = start + len(rows.children)
        places = range(first, min(first + PAGE, len(messages)))
        rows.children += tuple(_Row(place, messages[place], prompt, fork).box for place in places)
        more.layout.display = "none" if first + PAGE >= len(messages) else None

    add_page()
    more.on_click(add_page)
    return ipywidgets.VBox([rows, more, ipywidgets.HTML(cards.footer_card(log).html)])


def _button(label: str, action: Callable[[], None], unavailable: str = "") -> Any:
    button = ipywidgets.Button(
        description=label, disabled=bool(unavailable), tooltip=unavailable, layout={"width": "auto"}
    )
    button.on_click(lambda _: action())
    return button


class _Row:
    def __init__(self, place: int, message: Message, prompt: Prompt, fork: Fork | None) -> None:
        self._place, self._message, self._prompt, self._fork = place, message, prompt, fork
        self._drawer = ipywidgets.VBox(layout={"margin": "0 0 6px 28px"})
        self._shows_prompt = False
        no_fork = "" if fork else "A loaded chat has no agents. Replay it first, with %agent_replay."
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
        parts = []
        for turn in self._prompt(self._place):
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
        assert self._fork
        panel = _Panel()
        self._open(panel.box)
        screen = NotebookScreen(frontend.kernel(), panel, is_attended=True) if frontend.kernel() else None
        try:
            name, widget = self._fork(self._place, replacement, screen)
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
