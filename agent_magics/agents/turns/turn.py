"""What the steps of a turn work with."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agent_magics.agents.agent import Agent, BuiltInStep, ReplyStep
from agent_magics.agents.effects import earlier_wording
from agent_magics.agents.effects.executor import Approval
from agent_magics.agents.teams import Team, team_of
from agent_magics.core.chat_log import HistoryEdit
from agent_magics.core.history import History, HistoryItem
from agent_magics.core.messages import Message
from agent_magics.core.parts import ToolCall
from agent_magics.models.prompt import Style
from agent_magics.runtime.context import RunContext


@dataclass(frozen=True)
class ChatRules:
    """What holds for every turn of one chat."""

    members: Sequence[Agent] = ()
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
    def participants(self) -> list[Agent]:
        """The members, and those to whom the chat may be handed."""
        return list(dict.fromkeys([*self.members, *self.team]))

    @property
    def stop_phrases(self) -> list[str]:
        return [phrase for member in self.participants for phrase in member.stop_phrases]

    def fingerprints(self, context: RunContext) -> dict[str, str]:
        workspaces = (space for member in self.participants if member.code and (space := member.state.workspace))
        return {
            name: mark for one in workspaces for name, mark in earlier_wording.fingerprints(context, one.inputs).items()
        }


@dataclass
class Turn:
    context: RunContext
    agent: Agent
    partner: Agent | None
    history: History
    rules: ChatRules
    skips_stop_check: bool = False
    regenerate: bool = False
    """Whether its message is being drawn again, past the cache."""
    approval: Approval = None
    edited_code: str = ""
    """What the person wants run in place of the code that was received."""
    is_last: bool = False
    """Whether it only runs the code of a stop message."""
    steps: Sequence[ReplyStep | BuiltInStep] | None = None
    """In place of the agent's own."""
    clock: float = field(default_factory=time.monotonic)
    """When work on its next message began."""
    audience: str = ""
    """The name of whoever holds the partner's place, if that is known."""

    def __post_init__(self) -> None:
        self.slot = self.agent
        """The member whose turn it is. After a handoff, `agent` is another."""
        self.remembered = self.history
        """What the agent keeps. `history` becomes its reading of that."""

    @property
    def received_calls(self) -> tuple[ToolCall, ...]:
        items = self.history.items
        return items[-1].message.tool_calls if items else ()

    @property
    def is_under_way(self) -> bool:
        """Whether the agent broke off in the middle of its own work with tools."""
        items = self.history.items
        return bool(items and items[-1].message.aside and not (items[-1].message.handoff and self.rules.team))

    def query_fields(self) -> dict[str, Any]:
        """What a door's query takes from the turn."""
        return {
            "context": self.context,
            "agent": self.agent,
            "partner": self.partner,
            "inputs": self.rules.fingerprints(self.context),
            "regenerate": self.regenerate,
        }

    def as_edited(self, message: Message) -> Message:
        """What takes its place, if this replays a fork that changed it."""
        replay, log = self.context.replay, self.context.log
        return replay.as_edited(log, message) if replay and log else message

    def finished(self, message: Message, **changes: Any) -> Message:
        """The message with its place and its time."""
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
