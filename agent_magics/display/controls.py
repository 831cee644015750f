"""The widgets of a running chat. Their callbacks may fire on another thread, so they only leave word."""

from __future__ import annotations

import functools
import queue
import threading
from collections.abc import Callable
from typing import Any

import ipywidgets

from agent_magics.display.html import printable
from agent_magics.events import EXIT, Question


class Controls:
    box: Any

    def __init__(self) -> None:
        self._widgets: list[Any] = []
        self.ids: set[str] = set()

    def make(self, kind: Any, *args: Any, **traits: Any) -> Any:
        widget = kind(*args, **traits)
        self._widgets.append(widget)
        self.ids.add(widget.model_id)
        return widget

    def close(self) -> None:
        """Open widgets would be saved with the notebook."""
        for widget in reversed(self._widgets):
            for part in (widget, widget.layout, getattr(widget, "style", None)):
                if part is not None:
                    part.close()


class Streaming(Controls):
    def __init__(self) -> None:
        super().__init__()
        self.stopped = threading.Event()
        self.view = self.make(ipywidgets.HTML)
        stop = self.make(ipywidgets.Button, description="Stop", icon="stop", layout={"width": "auto"})
        stop.on_click(lambda _: self.stopped.set())
        # Above the text, so that it stays under the pointer while the message grows.
        self.box = self.make(ipywidgets.VBox, [self.make(ipywidgets.HBox, [stop]), self.view])


class AnswerBox(Controls):
    def __init__(self, question: Question) -> None:
        super().__init__()
        self.answers: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._buttons: list[Any] = []
        self._text: Any = None
        for number, name in enumerate(question.choices, 1):
            self._button(printable(name), "info", functools.partial(str, number))
        if not (question.choices or question.is_yes_or_no):
            layout = {"width": "auto", "max_width": "920px"}
            # Sent whole when the box loses focus; sent key by key, text is lost on a slow link.
            self._text = self.make(
                ipywidgets.Textarea, placeholder="Your reply", continuous_update=False, rows=2, layout=layout
            )
            self._button("Send", "primary", lambda: self.typed or None)
        if question.empty_means:
            acts = question.empty_means.startswith("Run") or question.is_yes_or_no
            style = "danger" if question.warning else "success" if acts else ""
            # Like Enter at a prompt: with text in the box it sends that, and approves nothing.
            self._button(question.empty_means, style, lambda: self.typed)
        self._last = self._button(question.exit_means, "", lambda: EXIT)
        self._last._view_count = 0  # a front end raises this when it has drawn the button
        row = self.make(ipywidgets.HBox, self._buttons, layout={"flex_flow": "row wrap"})
        self.box = self.make(ipywidgets.VBox, [self._text, row] if self._text else [row])

    def _button(self, label: str, style: str, answer: Callable[[], str | None]) -> Any:
        def press(_: object) -> None:
            if (text := answer()) is not None:
                self.answers.put(text)

        layout = {"width": "auto", "min_width": "90px"}
        button = self.make(ipywidgets.Button, description=label, button_style=style, layout=layout)
        button.on_click(press)
        self._buttons.append(button)
        return button

    @property
    def typed(self) -> str:
        """What is in the box, unless it is blank."""
        return str(self._text.value) if self._text and self._text.value.strip() else ""

    @property
    def is_drawn(self) -> bool:
        return bool(self._last._view_count)
