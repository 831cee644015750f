"""Chats in a notebook: cards, a streaming view with Stop, and buttons for the person."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from agent_magics.chat_log import ChatLog
from agent_magics.display import cards
from agent_magics.display.html import Card, notice_card
from agent_magics.display.pump import Pump
from agent_magics.display.terminal import is_silent, type_answer
from agent_magics.errors import Stopped
from agent_magics.events import Activity, BatchEnded, ChatEnded, Notice, Notification, Question, StepFinished
from agent_magics.messages import Message
from agent_magics.settings import Settings

if TYPE_CHECKING:
    from agent_magics.display.controls import Streaming

REDRAW_SECONDS = 0.1
UNATTENDED_REDRAW_SECONDS = 1.0
SECONDS_TO_DRAW = 10.0
_MOST_STREAMS = 4


class Page(Protocol):
    """Where cards go: a cell's outputs, or a panel of widgets."""

    outputs: int

    def add(self, card: Card) -> None: ...
    def flush(self) -> None: ...
    def show_for_now(self, things: Sequence[Any]) -> None: ...
    def finish(self, recording: dict[str, Any] | None) -> None: ...


class NotebookScreen:
    _buttons_work: ClassVar[bool | None] = None
    """What this kernel's front end has shown so far."""

    def __init__(self, kernel: Any, page: Page, settings: Settings, *, is_attended: bool) -> None:
        self._page, self._is_attended = page, is_attended
        mode = self._mode = settings.get("input")
        wants_widgets = mode == "buttons" or (mode == "auto" and self._buttons_work is not False)
        self._pump = Pump.of(kernel) if is_attended and wants_widgets else None
        self._streaming: Streaming | None = None
        self._shown: Card | None = None
        self._next_draw = 0.0

    def show(self, notification: Notification) -> None:
        match notification:
            case StepFinished(log, Message() as message) if not (log.parent or log.silent):
                self._page.outputs += message.source == "tool"  # it may have printed
                self._add(cards.message_card(message))
            case ChatEnded(log) if not is_silent(log) and log.depth == 1 and log.items:
                self._add(cards.nested_card(log))
            case ChatEnded(log) if not (log.parent or log.silent) and log.is_chat:
                self._add(cards.footer_card(log))
            case Notice(text):
                self._add(notice_card(text))
            case BatchEnded(logs):
                self._add(cards.batch_card(logs))

    def _add(self, card: Card) -> None:
        self._page.add(card)
        self._shown = None

    def refresh(self, activities: Sequence[Activity]) -> None:
        if self._pump and self._streaming:
            self._pump.deliver(self._streaming.ids)
            if self._streaming.stopped.is_set():
                self._streaming.stopped.clear()
                raise Stopped
        if time.monotonic() < self._next_draw:
            return
        self._page.flush()
        visible = [
            activity
            for activity in activities
            if activity.progress or (self._is_attended and not is_silent(activity.log))
        ]
        if visible:
            self._draw(cards.activity_card(visible[:_MOST_STREAMS]))
            self._next_draw = time.monotonic() + (REDRAW_SECONDS if self._is_attended else UNATTENDED_REDRAW_SECONDS)

    def _draw(self, card: Card) -> None:
        if self._pump:
            from agent_magics.display.controls import Streaming

            self._streaming = self._streaming or Streaming()
            self._streaming.view.value = card.html
            if self._shown is None:
                self._page.show_for_now([self._streaming.box])
        elif card != self._shown:
            self._page.show_for_now([card])
        self._shown = card

    def ask(self, question: Question, log: ChatLog | None) -> str | None:
        if not self._is_attended:
            return None
        # Nobody should answer, or approve, what is folded away or silent.
        unseen = log.messages[-1:] if log and (log.parent or log.silent) else []
        context = [cards.message_card(message) for message in unseen]
        self._shown = None
        try:
            if self._pump and (answer := self._ask_by_buttons(self._pump, question, context)) is not None:
                return answer
            self._page.show_for_now(context)
            self._page.outputs += 1
            answer = type_answer(question)
        finally:
            self._page.show_for_now([])
        self._page.finish(None)  # the typed line is an output too, and later cards belong below it
        return answer

    def _ask_by_buttons(self, pump: Pump, question: Question, context: list[Card]) -> str | None:
        """None if the front end draws no widgets, or doesn't tell a busy kernel about them."""
        from agent_magics.display.controls import AnswerBox

        heading = cards.question_card(question, with_buttons=True)
        controls, give_up_at = AnswerBox(question), time.monotonic() + SECONDS_TO_DRAW
        answer: str | None = None
        try:
            self._page.show_for_now(
                [Card("".join(card.html for card in [*context, heading]), heading.text), controls.box]
            )
            while controls.answers.empty():
                pump.deliver(controls.ids, 0.05)
                if controls.is_drawn:
                    NotebookScreen._buttons_work = True
                elif time.monotonic() > give_up_at and not self._buttons_work and self._mode == "auto":
                    NotebookScreen._buttons_work, self._pump = False, None
                    pump.close()
                    return None
            NotebookScreen._buttons_work = True
            answer = controls.answers.get()
            return answer
        finally:
            self._page.show_for_now([])
            if controls.typed not in ("", answer):  # End chat, or an interrupt
                self._add(cards.unsent_card(controls.typed))
            controls.close()

    def close(self, recording: Callable[[], dict[str, Any]] | None) -> None:
        try:
            self._page.finish(recording() if recording else None)
        finally:
            if self._streaming:
                self._streaming.close()
            if self._pump:
                self._pump.close()
