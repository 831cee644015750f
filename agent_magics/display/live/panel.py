"""Cards and controls inside one widget, for use when a cell's outputs can't be written to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agent_magics.display.html import Card
from agent_magics.display.live.widgets import WidgetSet, as_outputs


class Panel(WidgetSet):
    """A page of cards in one widget. Later widgets never refer to older ones, which a loading page can't resolve."""

    outputs = 0

    def __init__(self, classes: str = "") -> None:
        super().__init__()
        self._earlier: list[Card] = []
        self._later: list[tuple[Card, WidgetSet]] = []
        self._backlog, self._added, self._passing = self.output(), self.column(), self.column()
        finished = self.column([self._backlog, self._added], classes)
        self.box = self.column([self.script(), finished, self._passing], "agent-magics agent-magics-live")

    def start_with(self, cards: Sequence[Card]) -> None:
        self._earlier = list(cards)
        self._backlog.outputs = as_outputs([bundle for card in cards for bundle in (card.bundle(), *card.charts)])

    def add(self, card: Card) -> None:
        own = WidgetSet()
        own.box = own.card(card)
        self._later.append((card, own))
        self._added.children += (own.box,)

    def remove(self, card: Card) -> None:
        self.start_with([other for other in self._earlier if other is not card])
        self._added.children = [
            own.box for other, own in self._later if other is not card and own.box in self._added.children
        ]

    def show_for_now(self, thing: Any) -> None:
        self._passing.children = () if thing is None else (self.card(thing) if isinstance(thing, Card) else thing,)

    def can_add_cell(self) -> bool:
        return False

    def flush(self) -> None:
        """Does nothing: a panel buffers no cards."""

    def catch_up(self) -> None:
        """Sends the children again, since a page misses changes that are made while it loads."""
        for widget in (self._added, self._passing):
            widget.send_state("children")

    def hold(self, recording: dict[str, Any]) -> None:
        """Does nothing: a notebook doesn't save a panel."""

    def start_anew(self) -> None:
        self.show_for_now(None)

    def finish(self, recording: dict[str, Any] | None) -> None:
        self.start_anew()

    def close(self) -> None:
        for _, own in self._later:
            own.close()
        super().close()
