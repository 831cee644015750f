"""Turns the functions given to `register_reply` into steps of a turn."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from agent_magics.agents.agent import BaseAgent, ReplyStep
from agent_magics.agents.turns.steps import run_steps
from agent_magics.agents.turns.turn import Turn
from agent_magics.api.agent import Agent
from agent_magics.api.described_chats import Described, queued
from agent_magics.api.message_dicts import Messages, as_message, dicts_of
from agent_magics.chats.sequence import run_sequence
from agent_magics.core.errors import UsageError
from agent_magics.core.history import History
from agent_magics.core.messages import Message, Source
from agent_magics.runtime.context import ChatOver, current_context

# `position` counts in classic AutoGen's list, where our steps stand as this many entries (sync and async).
_WIDTHS: dict[Any, int] = {"stop": 2, "tools": 4, "code": 1, "model": 2}


def matches(trigger: Any, sender: BaseAgent | None) -> bool:
    if isinstance(trigger, list | tuple):
        return any(matches(one, sender) for one in trigger)
    if isinstance(trigger, str):
        return sender is not None and sender.name == trigger
    if isinstance(trigger, type):
        # Some partners that the package supplies are only a BaseAgent.
        return isinstance(sender, BaseAgent if trigger is Agent else trigger)
    if trigger is None or isinstance(trigger, BaseAgent):
        return sender is trigger
    return bool(trigger(sender))


class CustomReply:
    def __init__(self, trigger: Any, function: Callable[..., Any], config: Any, source: Source = "custom") -> None:
        if not (trigger is None or callable(trigger) or isinstance(trigger, str | list | tuple | BaseAgent)):
            raise UsageError(
                f"A trigger is an agent, a name, a class, a function or a list of those, not {trigger!r:.60}."
            )
        self.trigger, self.function, self._source = trigger, function, source
        self._first_config, self._config = config, copy.copy(config)
        self.reset_config: Callable[[Any], None] | None = None

    def reset(self) -> None:
        if self.reset_config:
            self.reset_config(self._config)
        else:
            self._config = copy.copy(self._first_config)

    def __call__(self, turn: Turn) -> Message | None:
        if not matches(self.trigger, turn.partner):
            return None
        outcome = turn.context.call(
            self.function, turn.agent, messages=dicts_of(turn.history), sender=turn.partner, config=self._config
        )
        if not (isinstance(outcome, tuple | list) and len(outcome) == 2):
            raise UsageError(f"A reply function must return (True, reply) or (False, None), not {outcome!r:.60}.")
        is_final, reply = outcome
        if is_final and reply is None:
            raise ChatOver("no_reply")
        return as_message(turn.agent.name, reply, self._source) if is_final else None


def insert(agent: BaseAgent, step: ReplyStep, position: int) -> None:
    widths = [0 if existing == "code" and not agent.code else _WIDTHS.get(existing, 1) for existing in agent.steps]
    position = position if position >= 0 else sum(widths) + position
    place, passed = 0, 0
    while place < len(widths) and passed + widths[place] <= position and (widths[place] or passed < position):
        passed += widths[place]
        place += 1
    agent.steps.insert(place, step)


def nested_step(queue: Sequence[Described], trigger: Any, function: Any, config: Any) -> CustomReply:
    if not queue or not all(isinstance(described.get("recipient"), BaseAgent) for described in queue):
        raise UsageError('Nested chats are a list of dicts, each with a "recipient" that is an agent.')
    if function == "summary_from_nested_chats":
        function = _last_summary
    elif not callable(function):
        raise UsageError('reply_func_from_nested_chats must be "summary_from_nested_chats" or a function.')

    def reply(recipient: BaseAgent, messages: Messages, sender: BaseAgent | None, config: Any) -> Any:
        return function(queue, recipient, messages, sender, config)

    return CustomReply(trigger, reply, config, "nested")


def _last_summary(queue: Sequence[Described], agent: BaseAgent, messages: Messages, *more: Any) -> tuple[bool, Any]:
    context, ready = current_context(), []
    assert context
    for place, described in enumerate(queue):
        message = described.get("message")
        if callable(message):
            message = context.call(message, agent, messages, *more)
        elif message is None and place == 0:
            message = messages[-1].get("content")
        if message:
            ready.append(queued({**described, "sender": described.get("sender") or agent, "message": message}))
    summaries = run_sequence(context, ready, lambda place, started: None)
    return True, summaries.get(len(ready) - 1)


class Override:
    """A subclass's own `generate_reply` takes the whole turn. Its call to `super()` goes on with that turn."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._usual: Message | ChatOver = ChatOver("no_reply")

    @classmethod
    def under_way_for(cls, agent: BaseAgent) -> Override | None:
        current: Override | None = context.override if (context := current_context()) else None
        return current if current and current._turn.agent is agent else None

    def usual_reply(self, history: History) -> Message | None:
        turn = replace(self._turn, history=history, steps=self._turn.agent.steps, with_hooks=False)
        try:
            self._usual = run_steps(turn)
        except ChatOver as over:
            self._usual = over
        self._turn.is_last = turn.is_last
        return self._usual if isinstance(self._usual, Message) else None

    def __call__(self, turn: Turn) -> Message:
        self._turn = turn
        with turn.context.entered(override=self) as context:
            reply = context.call(self._function, messages=dicts_of(turn.history), sender=turn.partner)
        usual = self._usual
        if reply is None:
            raise usual if isinstance(usual, ChatOver) else ChatOver("no_reply")
        message = as_message(turn.agent.name, reply, "custom")
        if isinstance(usual, Message) and usual.tool_calls == message.tool_calls:
            return replace(usual, content=message.content)
        return message
