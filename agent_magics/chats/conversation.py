"""The conversation loop. Pairs, groups, hubs and nested chats all run here."""

from __future__ import annotations

import functools
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.effects.person import ask_person
from agent_magics.agents.turns.steps import as_said, take_turn
from agent_magics.agents.turns.turn import Turn
from agent_magics.agents.workspace import deliver_variables
from agent_magics.chats.chat import Chat
from agent_magics.chats.checkpoints import Checkpoint
from agent_magics.chats.group_order import turn_order_for
from agent_magics.chats.preparation import prepare
from agent_magics.chats.restore import restore
from agent_magics.chats.retry import take_back
from agent_magics.chats.scoring import score
from agent_magics.chats.summary import is_in_doubt, last_words, summarise
from agent_magics.chats.unfinished import keep_replaced_inputs
from agent_magics.core import limits
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import RetryAsked
from agent_magics.core.events import EXIT, Question
from agent_magics.core.messages import Message
from agent_magics.runtime.context import ChatOver, RunContext
from agent_magics.sandbox.inputs import Inputs


class Conversation:
    def __init__(
        self, chat: Chat, log: ChatLog | None = None, inputs: Mapping[BaseAgent, Inputs] | None = None
    ) -> None:
        """Given a `log`, it goes on from that log's steps. `inputs` are used in place of the notebook's data."""
        self.chat, self._order = chat, turn_order_for(chat)
        self._earlier, self._inputs = log, inputs or {}
        self.log = log or ChatLog(self._order.title, silent=chat.silent, item=chat.item, label=chat.label)
        self.checkpoint: Checkpoint | None = None
        """The state at the chat's start, for forks. None until it has begun."""

    def run(self, outer: RunContext) -> None:
        self.log = log = prepare(outer, self._order, self._earlier, self._inputs)
        was_finished = log.is_finished
        with_person = not was_finished and any(one.human_input_mode != "NEVER" for one in self._order.participants)
        with replace(outer, cache=self.chat.cache or outer.cache).logging_to(log, with_person=with_person) as context:
            self.checkpoint = Checkpoint.of(context, self._order)
            try:
                restore(context, self._order)
                if not was_finished:
                    self._talk(context)
            except ChatOver as over:
                log.stop_reason, log.detail = over.reason, over.detail
            finally:
                self._wrap_up(context, was_finished)
            if not was_finished or is_in_doubt(context, self.chat):
                log.summary = summarise(context, self.chat, log.summary)
            if self.chat.checks:
                self._score(context, was_finished)

    def _score(self, context: RunContext, was_finished: bool) -> None:
        """The checks have a log of their own, and their time is no part of the chat's."""
        began = time.monotonic()
        try:
            score(context, self.chat)
        finally:
            self.log.seconds -= 0 if was_finished else time.monotonic() - began

    def _talk(self, context: RunContext) -> None:
        """Ends by raising ChatOver."""
        if self.chat.opening != "resume" and not self._order.posted:
            turn = self._turn_of(context, self.chat.sender)
            self._post(turn, as_said(turn, self._opening(context)))
        while True:
            try:
                self._take_turns(context, self._order.next_speakers(context))
            except RetryAsked:
                self._order = take_back(context, self.chat)

    def _take_turns(self, context: RunContext, speakers: Sequence[BaseAgent]) -> None:
        turns = [self._turn_of(context, speaker) for speaker in speakers]
        said: dict[int, Message] = {}
        endings: dict[int, ChatOver] = {}

        def take(place: int) -> None:
            try:
                said[place] = take_turn(turns[place])
            except ChatOver as over:
                endings[place] = over  # raised only below, so that the others of a parallel round are kept

        try:
            context.run.concurrently([functools.partial(take, place) for place in range(len(turns))], len(turns))
        finally:
            for place, turn in enumerate(turns):
                if message := said.get(place) or turn.partial:
                    self._post(turn, message)
        if endings:
            raise endings[min(endings)]

    def _turn_of(self, context: RunContext, speaker: BaseAgent) -> Turn:
        order, regeneration = self._order, context.completed.take_regeneration()
        history, partner = order.history_of(speaker), order.partner_of(speaker)
        return Turn(
            context,
            speaker,
            partner,
            history,
            order.rules,
            regeneration.skips_stop_check,
            regeneration.regenerate,
            edited_code=regeneration.edited_code,
            is_sent=True,
            audience=order.audience_of(speaker),
        )

    def _post(self, turn: Turn, message: Message) -> None:
        order = self._order
        ends_chat = turn.is_last or order.is_closing
        turn.say(message := turn.finished(message, recipient=order.audience_of(turn.slot), ends_chat=ends_chat))
        order.post(turn.slot, message, with_person=turn.approval is not None)

    def _opening(self, context: RunContext) -> Message:
        chat, name = self.chat, self.chat.sender.name
        if isinstance(opening := chat.opening, str):
            answer = ask_person(context, chat.sender, Question(name, f"Open the chat as {name}", None), [])
            if answer is None or answer.text.strip() == EXIT:
                raise ChatOver("human_exit" if answer else "no_human")
            opening = Message(name, answer.text).with_added(*answer.attached)
        opening = opening.with_added(chat.attached.pictures, (*chat.attached.documents, *chat.carryover))
        limits.check_message(opening.content or "")
        return opening

    def _wrap_up(self, context: RunContext, was_finished: bool) -> None:
        log, order = self.log, self._order
        order.close()
        log.turns, log.history = order.turns_taken(), tuple(order.history_of(self.chat.sender).items)
        if not was_finished:
            log.human_input, log.summary = log.answers_of(self.chat.sender.name), last_words(log.history)
        for options in {agent.code for agent in order.participants if agent.code and not self.chat.is_send}:
            deliver_variables(context, options, log, goes_on=not self.chat.clear_history)
        if context.branch.find_unfinished and not (log.is_finished or log.parent or context.branch.is_copy):
            keep_replaced_inputs(context, order)
