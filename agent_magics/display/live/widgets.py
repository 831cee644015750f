"""Widgets that are made and closed together."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any

import ipywidgets

from agent_magics.display.html import Card

_SCRIPTS = ("watching", "following", "reply_box", "keyboard", "controls", "accessibility", "reloading")
_PAGE_FILES = ("style.css", *(f"{name}.js" for name in _SCRIPTS))


@functools.cache
def _script_and_style() -> str:
    """Runs once in a page. The style is copied to the page's head, since a reply box outlives the widgets."""
    style, *scripts = (files(__package__).joinpath("page", name).read_text("utf-8") for name in _PAGE_FILES)
    keep_style = 'document.head.append(document.getElementById("agent-magics-style").cloneNode(true));'
    script = f"window.agentMagics ??= (() => {{\n{''.join(scripts)}{keep_style} return true; }})();"
    return f'<style id="agent-magics-style">{style}</style><script>{script}</script>'


def as_outputs(bundles: Sequence[dict[str, Any]]) -> tuple[dict[str, Any], ...]:
    return tuple({"output_type": "display_data", "data": bundle, "metadata": {}} for bundle in bundles)


class WidgetSet:
    """Widgets that are closed together. They share layouts and styles, since each is a widget and costs a message."""

    box: Any

    def __init__(self, ids: set[str] | None = None) -> None:
        """Each widget's id is added to `ids`."""
        self._widgets: list[Any] = []
        self._ids = set() if ids is None else ids
        self._styles: dict[type, Any] = {}
        self._layouts: dict[str, Any] = {}

    def _own(self, widget: Any) -> Any:
        self._widgets.append(widget)
        self._ids.add(widget.model_id)
        return widget

    def make(
        self, kind: Any, *args: Any, classes: str = "", layout: dict[str, str] | None = None, **traits: Any
    ) -> Any:
        if (look := repr(layout)) not in self._layouts:
            self._layouts[look] = self._own(ipywidgets.Layout(**layout or {}))
        if hasattr(kind, "style"):
            if kind not in self._styles:
                self._styles[kind] = self._own(kind.style.klass())
            traits["style"] = self._styles[kind]
        return self._own(kind(*args, layout=self._layouts[look], _dom_classes=classes.split(), **traits))

    def button(self, label: str, action: Callable[[], object], classes: str = "", **traits: Any) -> Any:
        button = self.make(ipywidgets.Button, description=label, classes=classes, layout={"width": "auto"}, **traits)
        button.on_click(lambda _: action())
        return button

    def quiet_button(self, label: str, action: Callable[[], object], classes: str = "") -> Any:
        return self.button(label, action, f"agent-magics-quiet {classes}")

    def text_box(self, label: str, value: str = "", classes: str = "", rows: int = 2, **traits: Any) -> Any:
        """A text area that sends its text on losing focus. Sent key by key, text is lost on a slow connection."""
        layout = {"width": "auto", "max_width": "920px"}
        traits |= {"description": label, "continuous_update": False, "rows": rows}
        return self.make(ipywidgets.Textarea, value, classes=f"agent-magics-text {classes}", layout=layout, **traits)

    def row(self, children: Sequence[Any], classes: str = "") -> Any:
        layout = {"flex_flow": "row wrap", "align_items": "center", "max_width": "920px"}
        return self.make(ipywidgets.HBox, list(children), classes=classes, layout=layout)

    def column(self, children: Sequence[Any] = (), classes: str = "") -> Any:
        return self.make(ipywidgets.VBox, list(children), classes=classes)

    def html(self, markup: str = "", classes: str = "") -> Any:
        return self.make(ipywidgets.HTML, markup, classes=f"agent-magics-html {classes}")

    def output(self, *bundles: dict[str, Any], **traits: Any) -> Any:
        return self.make(ipywidgets.Output, outputs=as_outputs(bundles), **traits)

    def card(self, card: Card) -> Any:
        view = self.html(card.html)
        return self.column([view, self.output(*card.charts)]) if card.charts else view

    def script(self) -> Any:
        """The page's script, in a hidden output since HTML widgets run none. Mouse and Tab work without it."""
        return self.output({"text/html": _script_and_style()}, layout={"display": "none"})

    def close(self) -> None:
        """Closes all the widgets, which would otherwise be saved with the notebook."""
        while self._widgets:
            self._widgets.pop().close()
