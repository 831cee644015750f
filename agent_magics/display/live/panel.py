"""Cards and controls inside one widget, for use when a cell's outputs can't be written to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from agent_magics.display.html import Card
from agent_magics.display.live.reply_place import ReplyPlace
from agent_magics.display.live.widgets import WidgetSet, as_outputs


class Controls(NamedTuple):
    """Widgets for the moment, which stand above and below the reply box."""

    above: Any
    below: Any


class Panel(WidgetSet):
    """A page of cards in one widget. Later widgets never refer to older ones, which a loading page can't resolve."""

    outputs = 0

    def __init__(self, cell: str, classes: str = "") -> None:
        """`cell` names the drafts of its reply boxes. `classes` are for the part with the cards."""
        super().__init__()
        self.unsent: list[Card] = []
        """Cards with text that wasn't sent, for the panel's owner to show once the panel has gone."""
        self.plans: dict[tuple[str, str], Card] = {}
        self._earlier: list[Card] = []
        self._later: list[tuple[Card, WidgetSet]] = []
        self._backlog, self._added = self.output(classes="agent-magics-backlog"), self.column()
        self._above, self.reply_place, self._below = self.column(), ReplyPlace(self, cell), self.column()
        finished = self.column([self._backlog, self._added], classes)
        parts = [self.script(), finished, self._above, self.reply_place.widget, self._below]
        self.box = self.column(parts, "agent-magics agent-magics-panel agent-magics-live")

    def panel(self) -> Panel:
        return self

    def start_with(self, cards: Sequence[Card]) -> None:
        self._earlier = list(cards)
        self._backlog.outputs = as_outputs(
            [bundle for card in cards for bundle in (card.marked().bundle(), *card.charts)]
        )

    def add(self, card: Card) -> None:
        own = WidgetSet()
        own.box = own.card(card.marked())
        self._later.append((card, own))
        self.add_widget(own.box)

    def keep_unsent(self, card: Card) -> None:
        self.unsent.append(card)

    def add_widget(self, widget: Any) -> None:
        self._added.children += (widget,)

    def remove(self, card: Card) -> None:
        self.start_with([other for other in self._earlier if other is not card])
        gone = [own.box for other, own in self._later if other is card]
        self._added.children = [widget for widget in self._added.children if widget not in gone]

    def replace(self, old: Card, new: Card) -> None:
        if any(card is old for card in self._earlier):
            self.start_with([new if card is old else card for card in self._earlier])
        for place, (card, own) in enumerate(self._later):
            if card is old:
                self._later[place], own.box.value = (new, own), new.marked().html

    def show_for_now(self, thing: Any) -> None:
        above, below = (
            thing if isinstance(thing, Controls) else (self.card(thing) if isinstance(thing, Card) else thing, None)
        )
        self._above.children, self._below.children = ((widget,) if widget else () for widget in (above, below))

    def can_add_cell(self) -> bool:
        return False

    def flush(self) -> None:
        """Does nothing: a panel buffers no cards."""

    def catch_up(self) -> None:
        """Sends the children again, since a page misses changes that are made while it loads."""
        for widget in (self._added, self._above, self._below):
            widget.send_state("children")

    def show_in(self, request: dict[str, Any]) -> None:
        """Does nothing: whoever made the panel shows it."""

    def hold(self, recording: dict[str, Any]) -> None:
        """Does nothing: a notebook doesn't save a panel."""

    def start_anew(self) -> None:
        self.show_for_now(None)

    def finish(self, recording: dict[str, Any] | None) -> None:
        self.start_anew()

    def end(self) -> None:
        """Leaves only the cards."""
        self.reply_place.widget.value = ""
        self.box.remove_class("agent-magics-live")

    def close(self) -> None:
        for _, own in self._later:
            own.close()
        super().close()
