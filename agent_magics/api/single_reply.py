"""Calls outside any chat: one reply, or one run of code."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from agent_magics.agents.agent import Agent, BuiltInStep, ReplyStep
from agent_magics.agents.turns.code_step import run_and_report
from agent_magics.agents.turns.turn import ChatRules, Turn
from agent_magics.api.calls import opened
from agent_magics.chats.single_reply import reply_alone
from agent_magics.core.errors import SandboxError, Stopped
from agent_magics.core.history import History, HistoryItem
from agent_magics.core.messages import CodeRun, Message
from agent_magics.sandbox.blocks import CodeBlock


def reply_once(
    agent: Agent,
    history: History,
    steps: Sequence[ReplyStep | BuiltInStep],
    *,
    partner: Agent | None = None,
    rules: ChatRules | None = None,
    silent: bool = True,
) -> Message | None:
    """None if the agent says nothing, or the person presses Stop. Its work with tools is added to the history."""
    with opened() as context:
        try:
            turn = Turn(context, agent, partner, history, rules or ChatRules([agent]), steps=steps)
            return reply_alone(turn, silent=silent)
        except Stopped:
            if context.log:
                raise
            return None


def run_code_alone(agent: Agent, blocks: Sequence[CodeBlock]) -> CodeRun:
    history = History(HistoryItem.written("user", f"{block.language}\n{block.code}") for block in blocks)
    message = reply_once(agent, history, [functools.partial(run_and_report, blocks=blocks)])
    if not (message and message.code):
        raise SandboxError("The code was not run: nothing isolates it here, and no person approved it.")
    return message.code
