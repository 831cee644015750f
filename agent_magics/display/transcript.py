"""Puts cards into a cell's outputs, and keeps those few.

Each card is an ordinary output, so a saved notebook shows it. But JupyterLab hides a cell's outputs after the
50th, buttons included. So when they run short, finished cards are folded into one output and the rest are reused.
"""

from __future__ import annotations

import time
import uuid
from collections.abc import Sequence
from typing import Any

from IPython.display import display

from agent_magics.display.html import Card
from agent_magics.recording import MIME_TYPE

MOST_OUTPUTS = 38
REPEAT_TYPE = "application/vnd.agent-magics.repeat+json"
"""Marks an output that holds only cards sent before, which `agent-magics run` has printed already.

Not in the metadata: when an update changes that, VS Code draws all of the cell's outputs again.
"""
_BLANK = {"text/html": "", "text/plain": ""}
_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
# Jupyter's server drops messages past 1,000 a second, so in a long, quick chat cards travel together.
_UNTHROTTLED, _THROTTLE_SECONDS = 100, 0.02


def _bundle(cards: Sequence[Card]) -> dict[str, Any]:
    return Card("".join(card.html for card in cards), "\n".join(card.text for card in cards)).bundle()


class Transcript:
    """One for each run of a cell."""

    def __init__(self) -> None:
        self.outputs = 0
        """All of the cell's that we know of, ours or not."""
        self._slots: list[str] = []
        self._filled: list[list[Card]] = []
        self._folded = 0
        self._passing = 0
        self._waiting: list[Card] = []
        self._sent, self._sent_at = 0, 0.0
        self.is_sending = False

    def add(self, card: Card) -> None:
        self._waiting.append(card)
        if self._sent < _UNTHROTTLED or time.monotonic() > self._sent_at + _THROTTLE_SECONDS:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        self._make_room(1)
        self._put(len(self._filled), _bundle(self._waiting))
        self._filled.append(self._waiting)
        self._waiting, self._sent, self._sent_at = [], self._sent + 1, time.monotonic()
        self._passing = max(self._passing - 1, 0)
        self.show_for_now([])

    def show_for_now(self, things: Sequence[Any]) -> None:
        """Shows cards and widgets after the finished cards, until the next of those."""
        self.flush()
        self._make_room(len(things))
        bundles = [thing.bundle() if isinstance(thing, Card) else _view(thing) for thing in things]
        for offset, bundle in enumerate(bundles + [_BLANK] * (self._passing - len(bundles))):
            self._put(len(self._filled) + offset, bundle)
        self._passing = len(bundles)

    def finish(self, recording: dict[str, Any] | None) -> None:
        """Ends one call. Its recording gets an output of its own, which shows nothing."""
        self.show_for_now([])
        if not self._folded:  # the next call's cards belong below whatever is printed in between
            del self._slots[len(self._filled) :]
        if recording:
            self._display({**_BLANK, MIME_TYPE: recording})
        self.outputs += 1 + bool(recording)

    def _make_room(self, count: int) -> None:
        missing = len(self._filled) + count - len(self._slots)
        if missing <= 0 or self.outputs + missing <= MOST_OUTPUTS or len(self._filled) < 3:
            return
        if self._folded + 3 > len(self._filled):
            self._folded = 0
        merged = [card for cards in self._filled[self._folded :] for card in cards]
        in_use = len(self._filled) + self._passing
        self._filled[self._folded :] = [merged]
        self._put(self._folded, {**_bundle(merged), REPEAT_TYPE: {}})
        self._folded, self._passing = self._folded + 1, 0
        for place in range(self._folded, in_use):
            self._put(place, _BLANK)

    def _put(self, place: int, bundle: dict[str, Any]) -> None:
        is_new = place == len(self._slots)
        if is_new:
            self._slots.append(uuid.uuid4().hex)
            self.outputs += 1
        self._display(bundle, display_id=self._slots[place], update=not is_new)

    def _display(self, bundle: dict[str, Any], **options: Any) -> None:
        self.is_sending = True
        try:
            display(bundle, raw=True, **options)
        finally:
            self.is_sending = False


def _view(widget: Any) -> dict[str, Any]:
    """By hand, since ipywidgets 7 drops `display_id` when it displays a widget."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {_WIDGET_VIEW: view, "text/plain": "A chat is under way."}
