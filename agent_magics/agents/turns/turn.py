"""What the steps of a turn work with."""

from __future__ import annotations

import functools
import itertools
import operator
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agent_magics.agents.agent import BaseAgent, BuiltInStep, ReplyStep
from agent_magics.agents.effects.code import Approval
from agent_magics.agents.teams import Team, handed_on_by, team_of, with_delegates
from agent_magics.core.chat_log import HistoryEdit
from agent_magics.core.history import History, HistoryItem
from agent_magics.core.messages import Message
from agent_magics.core.parts import ToolCall
from agent_magics.models.prompt import Style
from agent_magics.runtime.context import RunContext
from agent_magics.runtime.oversight import Oversight


@dataclass(frozen=True)
class ChatRules:
    """What holds for every turn of one chat."""

    members: Sequence[BaseAgent] = ()
    style: Style = "pair"
    turn_limit: int = 0
    histories: Callable[[], Mapping[str, History]] = dict
    """The chat's histories, by their owners' names."""
    in_parallel: bool = False
    ends_in_silence: bool = False
    """Whether the chat ends when an agent with no model, code or tools has nothing to say."""

    @functools.cached_property
    def team(self) -> Team:
        return team_of(self.members)

    @functools.cached_property
    def participants(self) -> list[BaseAgent]:
        """The members, and those to whom the chat may be handed."""
        return list(dict.fromkeys([*self.members, *self.team]))

    @property
    def stop_phrases(self) -> list[str]:
        return [phrase for member in self.participants for phrase in member.stop_phrases]

    @property
    def fingerprints(self) -> dict[str, str]:
        workspaces = (space for member in self.participants if member.code and (space := member.state.workspace))
        return {name: mark for one in workspaces for name, mark in one.inputs.fingerprints.items()}


@dataclass
class Turn:
    context: RunContext
    agent: BaseAgent
    partner: BaseAgent | None
    history: History
    rules: ChatRules
    skips_stop_check: bool = False
    regenerate: bool = False
    """Whether its message is being regenerated, past the cache."""
    approval: Approval = None
    edited_code: str = ""
    """What the person wants run in place of the code that was received."""
    is_last: bool = False
    """Whether it only runs the code of a stop message."""
    steps: Sequence[ReplyStep | BuiltInStep] | None = None
    """The steps to take in place of the agent's own."""
    with_hooks: bool = True
    """Whether the agent's hooks and its history filter apply."""
    is_sent: bool = False
    """Whether its message goes to a partner, and so passes the agent's hook for sending."""
    partial: Message | None = None
    """The results of the tool calls that had finished when the turn broke off."""
    clock: float = field(default_factory=time.monotonic)
    """When work on its next message began."""
    audience: str = ""
    """The name of whoever holds the partner's place, if that is known."""

    def __post_init__(self) -> None:
        self.slot = self.agent
        """The member whose turn it is. After a handoff, `agent` is another."""
        self.remembered = self.history
        """What the agent keeps. `history` is what its filter leaves of that."""
        self._delegated = self.context.delegated

    @property
    def oversight(self) -> Oversight:
        """The agent's own rules, those of each agent whose place it takes, and those of the chats around this one."""
        return functools.reduce(operator.or_, [one.oversight for one in self.answerable]) | self._delegated

    @property
    def answerable(self) -> list[BaseAgent]:
        """The agent, and each one whose place it takes."""
        givers = handed_on_by(self.slot, self.remembered.items, self.rules.team) if self.rules.team else ()
        return [self.agent, *givers]

    def typed_texts(self) -> list[str]:
        """The opening of a nested chat isn't among them, since a model may have written it."""
        heard = (item.message for item in self.remembered.items if item.role != "assistant")
        sources = ("human",) if self.context.log and self.context.log.parent else ("human", "opening", "given")
        return [self.agent.state.system_message, *(one.own_text for one in heard if one.source in sources)]

    def private_data(self) -> str:
        agents = with_delegates(self.context, self.rules.participants)
        kinds = [toolset.private_data for agent in agents for toolset in agent.lazy_toolsets]
        kinds += ["shared data" for agent in agents if agent.code and agent.code.has_users_data]
        kinds += ["the notebook" for agent in agents if agent.code and agent.code.is_for_notebook]
        kinds += ["documents" for item in self.remembered.items if any(one.is_attached for one in item.message.carried)]
        return next(filter(None, kinds), "")

    def filter_history(self) -> None:
        """`history` is left alone if the agent has no filter, since a step may have added to it."""
        if self.with_hooks and (read := self.agent.filtered(self.context, self.remembered)) is not self.remembered:
            self.history = read

    @property
    def received_calls(self) -> tuple[ToolCall, ...]:
        items = self.history.items
        return items[-1].message.tool_calls if items else ()

    @property
    def is_under_way(self) -> bool:
        """Whether the agent broke off in the middle of its own work with tools."""
        items = self.remembered.items
        return bool(items and items[-1].message.aside and not (items[-1].message.handoff and self.rules.team))

    def own_work(self) -> Iterator[Message]:
        """The agent's asides in this turn so far, with the latest first."""
        messages = (item.message for item in reversed(self.remembered.items))
        return itertools.takewhile(lambda message: message.aside and not message.handoff, messages)

    def as_edited(self, message: Message) -> Message:
        """The message as the user edited it, if this replays a fork that changed it."""
        replay, log = self.context.replay, self.context.log
        return replay.as_edited(log, message) if replay and log else message

    def finished(self, message: Message, **changes: Any) -> Message:
        """The message with its depth, its slot and the time that it took."""
        assert self.context.log
        began, self.clock = self.clock, time.monotonic()
        if self.slot in self.rules.team and message.name != self.slot.name:
            changes["in_place_of"] = self.slot.name
        return replace(self.as_edited(message), depth=self.context.log.depth, seconds=self.clock - began, **changes)

    def say(self, message: Message) -> None:
        """Adds the message to the chat's steps, after any edits that users' functions have made on the way."""
        for owner, history in self.rules.histories().items():
            if edit := history.take_edit():
                self.context.add(HistoryEdit(owner, *edit))
        self.context.add(message)

    def set_aside(self, message: Message) -> None:
        self.say(aside := self.finished(message, aside=True))
        for history in {self.remembered, self.history}:
            history.append(own_aside(aside, self.rules))


def own_aside(message: Message, rules: ChatRules) -> HistoryItem:
    return HistoryItem.of(message, own=True, in_group=rules.style != "pair")
