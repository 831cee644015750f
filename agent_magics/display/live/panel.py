"""Cards and controls inside one widget, for where a cell's outputs can't be written to."""

from __future__ import annotations

from typing import Any

from agent_magics.display.html import Card
from agent_magics.display.live.widgets import WidgetSet


class Panel(WidgetSet):
    outputs = 0
    is_in_cell = False

    def __init__(self, classes: str = "") -> None:
        super().__init__()
        self._views: dict[int, tuple[Card, Any]] = {}
        self._finished, self._passing = self.column(classes=classes), self.column()
        self.box = self.column([self.script(), self._finished, self._passing], "agent-magics agent-magics-live")

    def add(self, *cards: Card) -> None:
        self._views |= {id(card): (card, self.card(card)) for card in cards}
        self._finished.children = [view for _, view in self._views.values()]

    def remove(self, card: Card) -> None:
        self._views.pop(id(card), None)
        self.add()

    def show_for_now(self, thing: Any) -> None:
        self._passing.children = () if thing is None else (self.card(thing) if isinstance(thing, Card) else thing,)

    def flush(self) -> None:
        """Nothing is held back here."""

    def catch_up(self) -> None:
        """A page that is loaded anew gets all of a widget."""

    def finish(self, recording: dict[str, Any] | None) -> None:
        self.show_for_now(None)
