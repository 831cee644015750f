"""Calls outside any chat: one reply, or one run of code."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from agent_magics.agents.agent import BaseAgent, BuiltInStep, ReplyStep
from agent_magics.agents.turns.code_step import run_and_report
from agent_magics.agents.turns.turn import ChatRules, Turn
from agent_magics.api.calls import opened
from agent_magics.chats.preparation import bring_up_to_date, open_workspaces
from agent_magics.chats.single_reply import reply_alone
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import SandboxError, Stopped
from agent_magics.core.history import History, HistoryItem
from agent_magics.core.messages import CodeRun, Message
from agent_magics.models.config import ModelSettings, tool_name
from agent_magics.sandbox.blocks import CodeBlock
from agent_magics.sandbox.workdir import WorkDir
from agent_magics.tools.toolsets import Tool, ToolList


def reply_once(
    agent: BaseAgent,
    history: History,
    steps: Sequence[ReplyStep | BuiltInStep],
    *,
    partner: BaseAgent | None = None,
    rules: ChatRules | None = None,
    silent: bool = True,
    with_hooks: bool = False,
    depends_on: object = None,
) -> Message | None:
    """None if the agent says nothing, or the person presses Stop. Its work with tools is added to the history."""
    with opened() as context:
        try:
            turn = Turn(
                context, agent, partner, history, rules or ChatRules([agent]), steps=steps, with_hooks=with_hooks
            )
            return reply_alone(turn, silent=silent, depends_on=depends_on)
        except Stopped:
            if context.log:
                raise
            return None


def call_model(owner: BaseAgent, model: ModelSettings, history: History) -> Message | None:
    """One call that is no turn of a chat. It is under the owner's guards, and counts in the owner's usage.

    The tools in the settings are offered, and none is run. None if a guard blocks it, or the person presses Stop.
    """
    caller = owner.for_one_call(owner.name, "", model)
    caller.toolsets = [ToolList([Tool(tool_name(schema), schema=schema) for schema in model.tools])]
    return reply_once(caller, history, ["model"])


def run_code_alone(agent: BaseAgent, blocks: Sequence[CodeBlock]) -> CodeRun:
    history = History(HistoryItem.written("user", f"{block.language}\n{block.code}") for block in blocks)
    message = reply_once(agent, history, [functools.partial(run_and_report, blocks=blocks)])
    if not (message and message.code):
        raise SandboxError("The code was not run: nothing isolates it here, and no person approved it.")
    return message.code


def work_dir_of(agent: BaseAgent) -> WorkDir:
    """The work dir that the agent's code would have now, with its `--files` in it."""
    with opened() as context:
        open_workspaces(context, bring_up_to_date(context, [agent], {}), ChatLog(agent.name), goes_on=True)
        assert agent.state.workspace
        return agent.state.workspace.work_dir
