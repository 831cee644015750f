"""Captured calls in a notebook: a view of the latest while the cell runs, and one transcript when it ends.

Cards aren't added one by one, since they would cut up what the other library prints, and push it out of sight.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from IPython.display import display

from agent_magics.core.chat_log import ChatLog
from agent_magics.core.events import Activity, ChatStarted, Notice, Notification, StepFinished
from agent_magics.core.ids import new_id
from agent_magics.core.settings import Settings
from agent_magics.display import cards, frontend, html
from agent_magics.display.chat_cards import item_cards
from agent_magics.display.html import Card, notice_card
from agent_magics.display.live.pump import SecondThreadPump
from agent_magics.display.live.screen import NotebookScreen
from agent_magics.display.live.transcript import BLANK, Transcript

_SECONDS_BEFORE_SHOWING = 0.3
_STEPS = 15
"""The view holds between this many steps and twice as many. It drops old ones in batches, since all then move."""


class CaptureScreen(NotebookScreen):
    """Is used on the engine's thread, and closed on the cell's."""

    def __init__(
        self, kernel: Any, settings: Settings, *, is_attended: bool, cell_thread: threading.Thread | None
    ) -> None:
        """There is no `cell_thread` between two cells, and nothing is then shown until the next one."""
        self._transcript, self._cell_thread = Transcript(), cell_thread
        super().__init__(kernel, self._transcript, settings, is_attended=is_attended)
        self._log: ChatLog | None = None
        self._notices: list[Card] = []
        self._output = ""
        self._shows_from = time.monotonic() + _SECONDS_BEFORE_SHOWING
        self._recent: list[str] | None = None
        self._between_calls = Activity("", "The cell is running")

    def _open_pump(self, kernel: Any, cell: str | None) -> SecondThreadPump | None:
        return SecondThreadPump.of(kernel, self._page, cell, self._cell_thread)

    def show(self, notification: Notification) -> None:
        match notification:
            case ChatStarted(log) if not log.parent:
                self._log = log
            case Notice(text):
                self._notices.append(notice_card(text))
                self._recent = None
            case StepFinished():
                self._recent = None

    def refresh(self, activities: Sequence[Activity]) -> None:
        if not (self._cell_thread and self._log and self._log.is_chat):
            return
        if not self._output:  # the transcript's place, above what the library goes on to print
            self._output = new_id()
            display(BLANK, raw=True, display_id=self._output)
        if time.monotonic() > self._shows_from and SecondThreadPump.count() < 2:  # else one of our chats has the page
            super().refresh(activities or [self._between_calls])

    def _seconds_to_next_draw(self, activities: Sequence[Activity]) -> float:
        """Only a stream needs many draws. A run of quick calls would spend its time on them."""
        is_streaming = any(activity.pieces for activity in activities)
        return super()._seconds_to_next_draw(activities) if is_streaming else _SECONDS_BEFORE_SHOWING

    def _parts(self, activities: Sequence[Activity]) -> list[str]:
        if self._recent is None and self._log:
            start = max(len(self._log.steps) // _STEPS - 1, 0) * _STEPS
            earlier = [html.block(html.quiet("The earlier messages appear when the cell ends."))] if start else []
            shown = [*self._notices, *item_cards(replace(self._log, steps=self._log.steps[start:]))]
            self._recent = earlier + [card.html for card in shown]
        return [*(self._recent or ()), *super()._parts(activities)]

    def close(self, recording: Callable[[], dict[str, Any]] | None) -> None:
        log = self._log
        shown = [
            *self._notices,
            *([*item_cards(log), cards.footer_card(log, with_error=True)] if log and log.is_chat else ()),
        ]
        if shown:
            card = Card.joined(shown).marked()
            display(card.bundle(), raw=True, display_id=self._output or None, update=bool(self._output))
        super().close(recording)
        frontend.retire_also(*self._transcript.leftovers())
