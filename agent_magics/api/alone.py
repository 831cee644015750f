"""Calls outside any chat: one reply, or one run of code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from agent_magics.api.session import opened
from agent_magics.engine.agent import Agent, History
from agent_magics.engine.doors.executor import run_blocks
from agent_magics.engine.run import ChatOver, logging_to
from agent_magics.engine.stage import Stage, Turn, text_of
from agent_magics.engine.turn import prepare, reply_alone
from agent_magics.errors import Stopped, UsageError
from agent_magics.messages import ChatLog, CodeRun, Entry, Message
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
    text = "\n".join(f"```{block.language}\n{block.code}\n```" for block in blocks)
    log = ChatLog(agent.name, is_chat=False, silent=True)
    with opened(), logging_to(log) as place:
        prepare(agent, goes_on=True)
        place.say(given := Message("code", text_of(text)))
        try:
            outcome = run_blocks(Turn(agent, None, [Entry(given, own=False)], Stage([agent])), blocks)
        except ChatOver as over:
            log.stop_reason = over.reason
            return None
        if isinstance(outcome, str):
            return None
        place.say(Message(agent.name, outcome[0].output, "code", code=outcome[0], origin=outcome[1]))
        log.stop_reason = "max_turns"
        return outcome[0]
