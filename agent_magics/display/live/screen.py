"""Chats in a notebook: cards, a streaming view with Stop, and buttons for the person."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from agent_magics.core.chat_log import Answer, CallRecord, ChatLog
from agent_magics.core.errors import RetryAsked, StartOver, Stopped
from agent_magics.core.events import (
    Activity,
    BatchEnded,
    ChatEnded,
    ChatStarted,
    MessageTakenBack,
    Notice,
    Notification,
    Question,
    Resumed,
    StepFinished,
)
from agent_magics.core.messages import Attached, Message
from agent_magics.core.redaction import clean
from agent_magics.core.settings import Settings
from agent_magics.display import cards, frontend
from agent_magics.display.activities import Activities
from agent_magics.display.chat_cards import ChatCards, nested_card
from agent_magics.display.html import Card, notice_card
from agent_magics.display.live.pump import Pump
from agent_magics.display.terminal import is_silent, to_be_seen, type_answer

if TYPE_CHECKING:
    from agent_magics.display.live.controls import AnswerBox, Streaming
    from agent_magics.display.live.panel import Panel
    from agent_magics.display.live.reply_place import ReplyPlace

REDRAW_SECONDS = 0.1
UNATTENDED_REDRAW_SECONDS = 1.0
SECONDS_TO_DRAW = 10.0
_MOST_STREAMS = 4


class Page(Protocol):
    """Where cards go: a cell's outputs, or a panel of widgets."""

    outputs: int
    plans: dict[tuple[str, str], Card]
    """The checklists on it, by their chat and their agent."""

    def panel(self) -> Panel: ...
    def add(self, card: Card, /) -> None: ...
    def keep_unsent(self, card: Card) -> None: ...
    def remove(self, card: Card) -> None: ...
    def replace(self, old: Card, new: Card) -> None: ...
    def add_widget(self, widget: Any) -> None: ...
    def can_add_cell(self) -> bool: ...
    def flush(self) -> None: ...
    def show_for_now(self, thing: Any) -> None: ...
    def catch_up(self) -> None: ...
    def show_in(self, request: dict[str, Any]) -> None: ...
    def start_anew(self) -> None: ...
    def hold(self, recording: dict[str, Any]) -> None: ...
    def finish(self, recording: dict[str, Any] | None) -> None: ...


class NotebookScreen:
    _buttons_work: ClassVar[bool | None] = None
    """Whether this kernel's front end supports the buttons. None until that is known."""
    _drafts: ClassVar[dict[str, str]] = {}
    """By cell, text that was left in a reply box, for the next one."""
    _unsent_files: ClassVar[dict[str, dict[str, Attached]]] = {}
    """By cell, files that were attached but not sent, for the next reply box."""

    def __init__(
        self,
        kernel: Any,
        page: Page,
        settings: Settings,
        *,
        is_attended: bool,
        cell: str | None = None,
        shown: Collection[str] = (),
    ) -> None:
        """Running the cell whose id is `cell` interrupts the chat. By default that is the running cell.

        `shown` holds the ids of the messages that stand above the page already.
        """
        self._page, self._is_attended = page, is_attended
        mode = self._mode = settings.get("input")
        wants_widgets = mode == "buttons" or (mode == "auto" and self._buttons_work is not False)
        self._pump = self._open_pump(kernel, cell or frontend.cell_id()) if is_attended and wants_widgets else None
        self._streaming: Streaming | None = None
        self._answered: AnswerBox | None = None
        self._ids: set[str] = set()
        self._shown_above = frozenset(shown)
        self._cards: dict[str, list[Card]] = {message: [] for message in shown}
        """Every card shown. A message's cards are stored under the message's id."""
        self._chats: dict[str, ChatCards] = {}
        self._activities = Activities()
        self._reply_place: ReplyPlace | None = None
        self._next_draw = 0.0
        self._latest: Activity | None = None
        self._has_resumed = self._is_abandoned = False
        self._recording_so_far: Callable[[], dict[str, Any]] | None = None

    def _open_pump(self, kernel: Any, cell: str | None) -> Pump | None:
        return Pump.of(kernel, self._page, cell)

    def follow(self, recording_so_far: Callable[[], dict[str, Any]]) -> None:
        self._recording_so_far = recording_so_far

    def _hold_recording(self) -> None:
        if self._recording_so_far:
            self._page.hold(self._recording_so_far())

    def show(self, notification: Notification) -> None:
        match notification:
            case ChatStarted(log, with_person):
                if with_person and self._pump and not is_silent(log):
                    self._open_reply_box(log)
                if log.label and not (log.parent or log.silent):
                    self._add(cards.heading_card(log))
            case StepFinished(log, Message() as message) if not (log.parent or log.silent):
                self._page.outputs += message.source == "tool"  # it may have printed
                self._add_message(log, message)
            case StepFinished(_, CallRecord(outcome=Answer(by="person"))):
                self._hold_recording()
            case MessageTakenBack(log, message) if message.id in self._cards:
                self._chat(log).take_back(message)
                for card in self._cards.pop(message.id):
                    self._page.remove(card)
            case ChatEnded(log):
                self._end(log)
            case Notice(text):
                self._add(notice_card(text))
            case Resumed():
                self._has_resumed = True
            case BatchEnded(logs):
                self._add(cards.batch_card(logs))

    def _open_reply_box(self, log: ChatLog) -> ReplyPlace:
        self._reply_place = self._page.panel().reply_place
        self._reply_place.open(log)
        return self._reply_place

    def _chat(self, log: ChatLog) -> ChatCards:
        return self._chats.get(log.id) or self._chats.setdefault(log.id, ChatCards(log))

    def _add_message(self, log: ChatLog, message: Message) -> None:
        if message.id not in self._shown_above:
            self._cards.setdefault(message.id, [])
            for about, card in self._chat(log).add(message):
                self._add(card, about.id)
            if message.plan:
                self._show_plan(log, message)

    def _show_plan(self, log: ChatLog, message: Message) -> None:
        """A chat has one checklist for each agent, and so have a cell's replies outside any chat."""
        owner, new = (log.id if log.is_chat else "", message.name), cards.plan_card(message)
        earlier, self._page.plans[owner] = self._page.plans.get(owner), new
        if not earlier:
            self._add(new)
        elif not self._is_abandoned:
            self._cards[""] = [new if card is earlier else card for card in self._cards.get("", ())]
            self._page.replace(earlier, new)

    def _end(self, log: ChatLog) -> None:
        for about, card in self._chats.pop(log.id).unanswered() if log.id in self._chats else ():
            self._add(card, about.id)
        is_new = log.depth == 1 and not all(message.id in self._shown_above for message in log.messages)
        if is_new and not is_silent(log):
            self._add(nested_card(log))
        elif log.is_chat and not (log.parent or log.silent):
            self._add(cards.footer_card(log))
            if self._pump and log.repository and log.changes and not self._is_abandoned:
                from agent_magics.display.live.applying import ApplyButton

                self._page.add_widget(ApplyButton(log).box)
        if self._reply_place:
            self._reply_place.close(log)

    def _add(self, card: Card, message: str = "") -> None:
        for chat in () if message else self._chats.values():
            chat.interrupt()
        if not self._is_abandoned:
            self._cards.setdefault(message, []).append(card)
            self._page.add(card)
        if self._streaming:
            self._streaming.draw(())  # only now, or the page would shrink for a moment and lose its reader's place

    def refresh(self, activities: Sequence[Activity]) -> None:
        if self._pump:
            self._pump.deliver(self._ids)
        if self._streaming and self._streaming.stopped.is_set():
            self._streaming.stopped.clear()
            raise Stopped
        is_last_chance = activities and activities[-1].may_block and activities[-1] is not self._latest
        if time.monotonic() < self._next_draw and not is_last_chance:
            return
        self._latest = activities[-1] if activities else None
        self._page.flush()
        visible = [one for one in activities if one.progress or (self._is_attended and not is_silent(one.log))]
        if visible:
            self._draw(visible[:_MOST_STREAMS])
            self._next_draw = time.monotonic() + self._seconds_to_next_draw(visible)

    def _seconds_to_next_draw(self, activities: Sequence[Activity]) -> float:
        return REDRAW_SECONDS if self._is_attended else UNATTENDED_REDRAW_SECONDS

    def _draw(self, activities: Sequence[Activity]) -> None:
        if not self._pump:
            self._page.show_for_now(self._activities.card(activities))
            return
        from agent_magics.display.live.controls import Streaming

        if not self._streaming:
            self._streaming = Streaming(self._ids)
        self._streaming.draw(self._parts(activities))
        self._page.show_for_now(self._streaming.controls)

    def _parts(self, activities: Sequence[Activity]) -> list[str]:
        return self._activities.parts(activities)

    def ask(self, question: Question, log: ChatLog | None) -> Answer | None:
        if not self._is_attended:
            return None
        if log:
            self._hold_recording()
        unseen = [cards.message_card(message) for message in to_be_seen(question, log, self._cards)]
        if unseen and log and log.parent:
            unseen.insert(0, cards.heading_card(log))
        if question.about and not question.call and log and log.id in self._chats:
            unseen += filter(None, [self._chats[log.id].waiting_calls(question.about)])
        try:
            if self._pump and (answer := self._ask_by_buttons(self._pump, question, log, unseen)):
                return answer
            self._page.show_for_now(Card.joined(unseen))
            self._page.outputs += 1
            answer = type_answer(question)
        finally:
            self._page.show_for_now(None)
        self._page.start_anew()  # the typed line is an output too, and later cards belong below it
        return answer

    def _ask_by_buttons(self, pump: Pump, question: Question, log: ChatLog | None, unseen: list[Card]) -> Answer | None:
        """Asks with widgets. None if the front end draws none, or doesn't tell a busy kernel about them."""
        from agent_magics.display.live.controls import AnswerBox

        cell = frontend.cell_key()
        draft = "" if question.choices or question.is_yes_or_no else self._drafts.pop(cell, "")
        above = [*unseen, cards.question_card(question)]
        place = self._open_reply_box([*log.lineage()][-1]) if log else None
        controls = AnswerBox(
            self._ids,
            question,
            above,
            draft,
            self._unsent_files.setdefault(cell, {}),
            can_add_cell=self._page.can_add_cell,
            can_start_over=self._has_resumed,
            is_own_chat=bool(place and place.is_for(log)),
        )
        outcome: Answer | BaseException | None = None
        try:
            controls.probe._view_count = None if self._buttons_work else 0
            self._page.show_for_now(controls.controls)
            if self._answered:
                self._answered.close()
            self._answered = controls
            if outcome := self._outcome(pump, controls):
                controls.acknowledge()
        finally:
            self._page.show_for_now(None)
            self._keep_unsent(controls, outcome, cell)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def _outcome(self, pump: Pump, controls: AnswerBox) -> Answer | BaseException | None:
        give_up_at, probe = time.monotonic() + SECONDS_TO_DRAW, controls.probe
        while controls.outcomes.empty():
            pump.deliver(self._ids, 0.01)
            if probe._view_count or pump.has_served_page:
                NotebookScreen._buttons_work, probe._view_count = True, None
            elif time.monotonic() > give_up_at and not self._buttons_work and self._mode == "auto":
                NotebookScreen._buttons_work, self._pump = False, None
                pump.close()
                return None
        NotebookScreen._buttons_work, probe._view_count = True, None
        return controls.outcomes.get()

    def _keep_unsent(self, controls: AnswerBox, outcome: Answer | BaseException | None, cell: str) -> None:
        if isinstance(outcome, StartOver):
            self._is_abandoned = True
            self._page.plans.clear()
            while self._cards:
                for card in self._cards.popitem()[1]:
                    self._page.remove(card)
            if self._reply_place:
                self._reply_place.start_over()
        if isinstance(outcome, Answer) and any(outcome.attached):
            del self._unsent_files[cell]
        sent = (outcome.text, outcome.code) if isinstance(outcome, Answer) else ()
        if controls.typed and not sent:
            self._drafts[cell] = controls.typed
        is_back_at_once = isinstance(outcome, RetryAsked | StartOver)
        for text in (controls.edited_code, "" if is_back_at_once else controls.typed):
            if text and not any(part.endswith(clean(text)) for part in sent):
                self._page.keep_unsent(cards.unsent_card(text))

    def close(self, recording: Callable[[], dict[str, Any]] | None) -> None:
        try:
            self._page.finish(recording() if recording and not self._is_abandoned else None)
        finally:
            if self._answered or self._streaming:
                frontend.retire(self._answered, self._streaming)
            if self._pump:
                self._pump.close()
