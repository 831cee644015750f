"""Calls outside any chat: one reply, or one run of code."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from agent_magics.api.session import opened
from agent_magics.engine.agent import Agent, History
from agent_magics.engine.coding import run_and_report
from agent_magics.engine.stage import Stage, Turn, text_of
from agent_magics.engine.turn import reply_alone
from agent_magics.errors import Stopped, UsageError
from agent_magics.messages import CodeRun, Entry, Message
from agent_magics.sandbox.blocks import CodeBlock


def as_history(messages: Any) -> History:
    if isinstance(messages, str | Mapping) or not all(isinstance(entry, Mapping) for entry in messages):
        raise UsageError('messages must be a list of dicts, like [{"role": "user", "content": "Hello"}].')
    return [
        entry if isinstance(entry, Entry) else {"role": "user", **entry, "content": text_of(entry.get("content"))}
        for entry in messages
    ]


def one_reply(turn: Turn, *, silent: bool) -> Message | None:
    """None if the agent says nothing, or the person presses Stop."""
    with opened() as place:
        try:
            return reply_alone(turn, silent=silent)
        except Stopped:
            if place.log:
                raise
            return None


def run_code_alone(agent: Agent, blocks: Sequence[CodeBlock]) -> CodeRun | None:
    agent.steps = [functools.partial(run_and_report, blocks=blocks)]
    history = as_history([{"content": f"{block.language}\n{block.code}"} for block in blocks])
    message = one_reply(Turn(agent, None, history, Stage([agent])), silent=True)
    return message.code if message else None
