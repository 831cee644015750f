"""Puts cards into a cell's outputs, and keeps those few.

Each card is an ordinary output, so a saved notebook shows it. But JupyterLab hides a cell's outputs after the
50th, buttons included. So when they run short, finished cards are folded into one output and the rest are reused.

The controls stay in one widget, the panel, from first to last. In JupyterLab it is pinned to one output, which the
page's script shows last, since a widget that moves is drawn anew. Elsewhere it moves below each new card.

A page that is reloaded gets no more of a running cell's outputs, but it does get widgets. So the panel also shows such
a page the cards that it has missed.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from IPython.display import display

from agent_magics.core.ids import new_id
from agent_magics.display import frontend
from agent_magics.display.html import Card
from agent_magics.display.live.pump import interrupt_postponed
from agent_magics.storage import MIME_TYPE

if TYPE_CHECKING:
    from agent_magics.display.live.panel import Panel
    from agent_magics.display.live.reloading import Missed

MOST_OUTPUTS = 38
REPEAT_TYPE = "application/vnd.agent-magics.repeat+json"
"""Marks an output that holds only cards sent before, which `agent-magics run` has printed already.

Not in the metadata: when an update changes that, VS Code draws all of the cell's outputs again.
"""
PASSING_TYPE = "application/vnd.agent-magics.passing+json"
"""Marks an output that only tells of work under way, and is soon replaced."""
BLANK = {"text/html": "", "text/plain": ""}
_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_MOST_CHARTS = 10
# Jupyter's server drops messages past 1,000 a second, so in a long, quick chat cards travel together.
_UNTHROTTLED, _THROTTLE_SECONDS = 100, 0.02

Output: TypeAlias = list[Card] | dict[str, Any]
"""Some cards, or a chart, which the front end draws only as an output of its own."""


class Transcript:
    """The cards and controls in the outputs of one run of a cell."""

    def __init__(self) -> None:
        self.outputs = 0
        """The number of the cell's outputs that we know of, ours or not."""
        self.is_sending = False
        self.plans: dict[tuple[str, str], Card] = {}
        self._slots: list[str] = []
        self._filled: list[Output] = []
        self._folded = 0
        self._passing: dict[str, Any] | None = None
        self._waiting: list[Card] = []
        self._sent, self._sent_at = 0, 0.0
        self._marked: dict[int, tuple[Card, Card]] = {}
        """Each card, with a copy that carries a marker for the page's script."""
        self._panel: Panel | None = None
        self._pinned_in: list[str] = []
        """The outputs that hold the panel until the cell ends."""
        self._missed: Missed | None = None
        """None unless the page has been reloaded."""
        self._recordings: list[dict[str, Any] | None] = []
        self._held_in, self._is_holding = "", False

    def add(self, card: Card) -> None:
        marked = card.marked()
        self._marked[id(card)] = card, marked
        self._waiting.append(marked)
        if self._panel and self._missed:
            self._panel.add(marked)
        if self._sent < _UNTHROTTLED or time.monotonic() > self._sent_at + _THROTTLE_SECONDS:
            self.flush()

    def keep_unsent(self, card: Card) -> None:
        self.add(card)

    def remove(self, card: Card) -> None:
        self.flush()
        _, marked = self._marked.pop(id(card))
        if self._panel:
            self._panel.remove(marked)
        for place, output in enumerate(self._filled):
            if any(output is chart for chart in marked.charts):
                self._fill(place, [])
            elif isinstance(output, list) and marked in output:
                self._fill(place, [other for other in output if other != marked], is_repeat=True)

    def replace(self, old: Card, new: Card) -> None:
        """Updates a card that has no charts, where it stands."""
        self.flush()
        was, now = self._marked[id(old)][1], new.marked()
        self._marked = dict(
            (id(new), (new, now)) if key == id(old) else (key, pair) for key, pair in self._marked.items()
        )
        if self._panel:
            self._panel.replace(was, now)
        for place, output in enumerate(self._filled):
            if isinstance(output, list) and was in output:
                self._fill(place, [now if card is was else card for card in output], is_repeat=True)

    def add_widget(self, widget: Any) -> None:
        """Shows a widget below the cards so far. It stays when the cell ends."""
        self.flush()
        if self._panel and self._missed:
            self._panel.add_widget(widget)
        with interrupt_postponed():
            self._make_room()
            self._fill(len(self._filled), _view_of(widget, ""))
            passing, self._passing = self._passing, None
            self._pass(passing)

    def flush(self) -> None:
        if not self._waiting:
            return
        with interrupt_postponed():
            new = _packed([output for card in self._waiting for output in _outputs_of(card)])
            self._waiting, self._sent, self._sent_at = [], self._sent + 1, time.monotonic()
            for output in new:
                self._make_room()
                self._fill(len(self._filled), output)
            is_panel = self._passing and _WIDGET_VIEW in self._passing
            passing, self._passing = self._passing if is_panel else None, None
            self._pass(passing)

    def show_for_now(self, thing: Any) -> None:
        """Shows a card after the finished ones until the next of those, or a widget until it is replaced."""
        self.flush()
        if thing is None or isinstance(thing, Card):
            if self._panel:
                self._panel.show_for_now(None)
            if thing or not (self._passing and _WIDGET_VIEW in self._passing):
                self._pass(thing and {**thing.bundle(), PASSING_TYPE: {}})
            return
        self.panel().show_for_now(thing)

    def panel(self) -> Panel:
        """Also shows it, if it isn't shown."""
        from agent_magics.display.live.panel import Panel
        from agent_magics.display.live.reloading import Missed

        self._panel = self._panel or Panel(frontend.cell_key(), "agent-magics-missed")
        if not frontend.is_jupyterlab():
            self._pass(_view_of(self._panel.box))
        elif not self._pinned_in:
            self._pinned_in.append(new_id())
            self.outputs += 1
            self._display(_view_of(self._panel.box), display_id=self._pinned_in[0])
        if not self._missed and Missed.of_this_page():
            self.catch_up()
        return self._panel

    def can_add_cell(self) -> bool:
        return not self._missed

    def show_again(self) -> None:
        """Puts the cards and the recordings into the running cell."""
        other = Transcript()
        for card, _ in self._marked.values():
            other.add(card)
        for recording in self._recordings or [None]:
            other.finish(recording)

    def catch_up(self) -> None:
        """Shows a reloaded page the cards so far. Its script hides those that the saved notebook had already."""
        from agent_magics.display.live.reloading import Missed

        if self._panel and self._missed:
            self._panel.catch_up()
        elif self._panel:
            self._missed = Missed.add(self, self._panel)
            self._panel.start_with([marked for _, marked in self._marked.values()])

    def show_in(self, request: dict[str, Any]) -> None:
        """Shows the panel in a queued cell too, for a page that has it nowhere else."""
        panel, kernel = self.panel(), frontend.kernel()
        self.catch_up()
        self._pinned_in.append(new_id())
        content = {"data": _view_of(panel.box), "metadata": {}, "transient": {"display_id": self._pinned_in[-1]}}
        kernel.session.send(kernel.iopub_socket, "display_data", content, request)

    def hold(self, recording: dict[str, Any]) -> None:
        """Keeps the recording of a call that is under way in an output that shows nothing, until `finish`."""
        with interrupt_postponed():
            self.flush()
            is_new, self._held_in = not self._held_in, self._held_in or new_id()
            self.outputs += is_new
            self._display({**BLANK, MIME_TYPE: recording}, display_id=self._held_in, update=not is_new)
            self._is_holding = True

    def start_anew(self) -> None:
        """Later cards go below whatever is printed from now on."""
        self.show_for_now(None)
        self._pass(None)
        if not self._folded:
            del self._slots[len(self._filled) :]
        self.outputs += 1

    def finish(self, recording: dict[str, Any] | None) -> None:
        """Ends one call. Its recording gets an output of its own, which shows nothing."""
        self.start_anew()
        if recording:
            self._recordings.append(recording)
            self._display({**BLANK, MIME_TYPE: recording})
            self.outputs += 1
        if self._is_holding:
            self._is_holding = False
            self._display(BLANK, display_id=self._held_in, update=True)

    def leftovers(self) -> list[Panel]:
        """At the end of the cell, the widgets to close. A reloaded page keeps them, since it has nothing else."""
        for output in self._pinned_in:
            self._display(BLANK, display_id=output, update=True)
        if self._panel and self._missed:
            self._panel.end()
            self._missed.end_of_cell()
        return [self._panel] if self._panel and not self._missed else []

    def _pass(self, bundle: dict[str, Any] | None) -> None:
        if bundle != self._passing:
            with interrupt_postponed():
                self._make_room()
                self._passing = bundle
                self._put(len(self._filled), bundle or BLANK)

    def _make_room(self) -> None:
        if len(self._filled) < len(self._slots) or self.outputs < MOST_OUTPUTS or len(self._filled) < 3:
            return
        in_use = len(self._filled)
        if len(merged := _packed(self._filled[self._folded :])) + 2 > in_use - self._folded:
            charts = [output for output in self._filled if isinstance(output, dict)]
            kept = min(_MOST_CHARTS, in_use // 4)
            dropped = {
                id(chart) for chart in charts[: max(len(charts) - kept, 0)]
            }  # their cards still link to their data
            self._folded, merged = 0, _packed([output for output in self._filled if id(output) not in dropped])
        del self._filled[self._folded :]
        for output in merged:
            self._fill(len(self._filled), output, is_repeat=True)
        self._folded = len(self._filled)
        for place in range(self._folded, in_use):
            self._put(place, BLANK)

    def _fill(self, place: int, output: Output, *, is_repeat: bool = False) -> None:
        self._filled[place : place + 1] = [output]
        bundle = output if isinstance(output, dict) else Card.joined(output).bundle()
        self._put(place, {**bundle, REPEAT_TYPE: {}} if is_repeat else bundle)

    def _put(self, place: int, bundle: dict[str, Any]) -> None:
        is_new = place == len(self._slots)
        if is_new:
            self._slots.append(new_id())
            self.outputs += 1
        self._display(bundle, display_id=self._slots[place], update=not is_new)

    def _display(self, bundle: dict[str, Any], **options: Any) -> None:
        self.is_sending = True
        try:
            display(bundle, raw=True, **options)
        finally:
            self.is_sending = False


def _view_of(widget: Any, text: str = "A chat was under way here.") -> dict[str, Any]:
    """By hand, since ipywidgets 7 drops `display_id` when it displays a widget."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {_WIDGET_VIEW: view, "text/plain": text}


def _outputs_of(card: Card) -> list[Output]:
    return [[card], *card.charts]


def _packed(outputs: Sequence[Output]) -> list[Output]:
    """Merges consecutive cards into one output."""
    packed: list[Output] = []
    for output in outputs:
        if isinstance(output, list) and packed and isinstance(last := packed[-1], list):
            last += output
        else:
            packed.append(list(output) if isinstance(output, list) else output)
    return packed
