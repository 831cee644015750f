"""The conversation loop. Pairs, groups, hubs, nested chats and forks all run here."""

from __future__ import annotations

import copy
import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from agent_magics.engine.agent import Agent
from agent_magics.engine.doors.person import ask_person
from agent_magics.engine.floor import Floor, Pair
from agent_magics.engine.group import GroupFloor
from agent_magics.engine.rewind import Rewind
from agent_magics.engine.run import ChatOver, here, logging_to
from agent_magics.engine.stage import Turn, as_message
from agent_magics.engine.stopping import StallWatch
from agent_magics.engine.summary import Summary, last_words, summarise
from agent_magics.engine.turn import prepare, take_turn
from agent_magics.engine.workspace import deliver_variables
from agent_magics.events import EXIT, Question
from agent_magics.messages import ChatLog, Message, plain
from agent_magics.sandbox.workdir import WorkDir


@dataclass(frozen=True)
class Chat:
    sender: Agent
    recipient: Agent
    opening: Message | Literal["ask", "resume"]
    most_messages: int | None = None
    user_set_length: bool = False
    """A length that the user chose is honoured even if the chat stalls, and `send` doesn't resume it."""
    length_is_cap: bool = False
    """A group's `max_round` is a limit to stay under, and no wish for that many model calls that say nothing."""
    clear_history: bool = True
    silent: bool = False
    summary: Summary = field(default_factory=Summary)
    carryover: str = ""
    is_send: bool = False
    group_settings: Mapping[str, Any] = field(default_factory=dict)
    """For a group that several chats share, each with its own order of speakers."""


class Conversation:
    def __init__(self, chat: Chat, rewind: Rewind | None = None) -> None:
        self.chat, outer = chat, here()
        self._floor = floor_for(chat)
        self._is_fork = rewind is not None
        self._rewind = rewind or (outer.rewind and outer.rewind.nested())
        self._stall = StallWatch(len(self._floor.stage.members))
        self._must_redraw = False
        self.log = ChatLog(self._floor.title, silent=chat.silent)
        self.lane, self.has_begun = outer.lane, False
        self.states_at_start: dict[Any, Any] = {}
        self.files_at_start: dict[WorkDir, tuple[Collection[str], dict[str, bytes]]] = {}
        self.place = 0
        """In its sequence."""

    def run(self) -> None:
        chat, floor, log = self.chat, self._floor, self.log
        self._set_up()
        with logging_to(log, self._rewind):
            self.has_begun = True
            try:
                self._talk()
            except ChatOver as over:
                log.stop_reason = over.reason
            finally:
                log.turns = floor.turns_taken()
                log.history = plain(floor.history_of(chat.sender))
                log.summary = last_words(floor.history_of(chat.sender))
                for options in {agent.code for agent in floor.everyone if agent.code and not chat.is_send}:
                    deliver_variables(options, log)
            if self._rewind and self._rewind.keeps_all and not self._rewind.redraws_summary:
                log.summary = self._rewind.log.summary
            else:
                again = bool(self._rewind and self._rewind.redraws_summary)
                log.summary = summarise(chat.summary, chat.sender, chat.recipient, log.summary, again)

    def _set_up(self) -> None:
        chat, floor = self.chat, self._floor
        for agent in floor.everyone:  # first, since a mistake here must not cost the old history
            prepare(agent, goes_on=not chat.clear_history, is_fork=self._is_fork)
        if chat.clear_history:
            floor.clear()
        if chat.opening == "resume":
            floor.resume()
        for agent in floor.everyone:
            partner = floor.partner_of(agent)
            agent.state.auto_replies.pop(partner, None)
            if not chat.is_send:
                answers_unasked = agent.state.answers_unasked
                (answers_unasked.discard if chat.user_set_length else answers_unasked.add)(partner)
        stateful: list[Any] = [*floor.everyone, *(agent.group for agent in floor.everyone if agent.group)]
        self.states_at_start = {owner: copy.copy(owner.state) for owner in stateful}
        self.files_at_start = {
            folder: (set(folder.snapshot()), dict(folder.versions)) for folder in self.lane.work_dirs.values()
        }

    def _talk(self) -> None:
        floor = self._floor
        if self.chat.opening != "resume":
            self._post(self._turn_of(self.chat.sender), self._opening())
        while True:
            known = self._rewind.next_speaker() if self._rewind else None
            if self._rewind and self._rewind.keeps_all and known is None:
                raise ChatOver(self._rewind.log.stop_reason)
            turns = [self._turn_of(speaker) for speaker in floor.next_speakers(known)]
            said: dict[int, Message | ChatOver] = {}
            jobs = [functools.partial(self._take, turn, said, place) for place, turn in enumerate(turns)]
            try:
                here().run.concurrently(jobs, len(jobs))
            finally:
                outcomes = [(turns[place], said[place]) for place in sorted(said)]
                stalls = [self._post(turn, outcome) for turn, outcome in outcomes if isinstance(outcome, Message)]
            for _, outcome in outcomes:  # only now, so that the others of a parallel round are kept
                if isinstance(outcome, ChatOver):
                    raise outcome
            if any(turn.is_last for turn in turns):
                raise ChatOver("stop_message")
            is_waste = self.chat.length_is_cap and self._stall.has_asked_model
            if any(stalls) and (is_waste or not self.chat.user_set_length):
                raise ChatOver("stalled")

    def _turn_of(self, speaker: Agent) -> Turn:
        floor = self._floor
        return Turn(speaker, floor.partner_of(speaker), floor.history_of(speaker), floor.stage)

    def _take(self, turn: Turn, said: dict[int, Message | ChatOver], place: int) -> None:
        turn.again, self._must_redraw = self._must_redraw, False
        try:
            said[place] = self._from_fork(turn) or take_turn(turn)
        except ChatOver as over:
            said[place] = over

    def _post(self, turn: Turn, message: Message) -> bool:
        """Says whether the chat has stalled with this message."""
        self._floor.post(turn.agent, message)
        here().say(message)
        return self._stall.sees_stall(message, with_person=turn.approval is not None)

    def _opening(self) -> Message:
        chat, rewind = self.chat, self._rewind
        if rewind and rewind.log.trail:
            turn = self._turn_of(chat.sender)
            if kept := self._from_fork(turn):
                return kept
            self._must_redraw = True  # an opening isn't drawn, so its answer is
            return replace(rewind.log.messages[0])
        if isinstance(chat.opening, Message):
            return with_carryover(chat.opening, chat.carryover)
        question = Question(chat.sender.name, f"Open the chat as {chat.sender.name}", None)
        answer = ask_person(chat.sender, question, [])
        if answer is None:
            raise ChatOver("no_human")
        self.log.human_input.append(answer.text)
        if answer.text.strip() == EXIT:
            raise ChatOver("human_exit")
        return with_carryover(as_message(chat.sender.name, answer.text, "opening"), chat.carryover)

    def _from_fork(self, turn: Turn) -> Message | None:
        return self._rewind.resume(turn, self._turn_named) if self._rewind else None

    def _turn_named(self, name: str) -> Turn | None:
        return next((self._turn_of(agent) for agent in self._floor.everyone if agent.name == name), None)


def floor_for(chat: Chat) -> Floor:
    if manager := next((agent for agent in (chat.recipient, chat.sender) if agent.group), None):
        vars(manager.group).update(chat.group_settings)
    return (GroupFloor if manager else Pair)(chat.sender, chat.recipient, chat.most_messages)


def with_carryover(message: Message, carryover: str) -> Message:
    if not carryover:
        return replace(message)
    joined = as_message(message.name, f"{message.content or ''}\nContext: \n{carryover}", "opening")
    return replace(message, content=joined.content)
