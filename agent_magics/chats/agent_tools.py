"""An agent as another's tool: each call is a nested chat, in which it sees only its task."""

from __future__ import annotations

import functools
from dataclasses import replace

from agent_magics.agents import prompts
from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.group import group_of
from agent_magics.agents.teams import run_code_for
from agent_magics.chats.chat import Chat
from agent_magics.chats.conversation import Conversation
from agent_magics.core import limits
from agent_magics.core.chat_log import AS_TOOL
from agent_magics.core.messages import Message, without_stop_word
from agent_magics.core.parts import ToolResult
from agent_magics.runtime.context import ChatOver, RunContext
from agent_magics.tools.toolsets import Tool, text_tool


class _Asker(BaseAgent):
    """Stands in for the caller, whose own history and tools stay out of the nested chat."""

    def fallback_reply(self) -> None:
        return None


def agent_tool(name: str, caller: str, helper: BaseAgent) -> Tool:
    role = prompts.role(helper.description, helper.state.system_message)
    description = prompts.AS_TOOL.format(name=helper.name, role=role).strip()
    tool = text_tool(name, description, "task", prompts.TASK, functools.partial(_ask, caller, helper))
    return replace(tool, delegate=helper)


def _ask(caller: str, helper: BaseAgent, context: RunContext, task: str) -> ToolResult:
    asker, group = _Asker(caller), group_of(helper)
    if helper.model_settings():
        run_code_for(asker, helper)
    most = group.max_round if group else 2 * limits.TOOL_ROUNDS if asker.code else 2
    conversation = Conversation(Chat(asker, helper, Message(caller, task), most, label=AS_TOOL))
    try:
        conversation.run(context)
        heard = group.state.transcript.items if group else conversation.log.history
    finally:
        helper.state.forget(asker)
        del helper.state.histories[asker]
        helper.state.answers_unasked.discard(asker)
        helper.state.auto_replies.pop(asker, None)
    if (log := conversation.log).stop_reason in ("human_exit", "no_human", "blocked"):
        raise ChatOver(log.stop_reason, log.detail)
    # The caller's history must hold these, since a chat that continues this one sees no nested chats.
    changes = log.latest_changes
    answers = (without_stop_word(item.message.content or "").strip() for item in reversed(heard[1:]))
    if answer := next(filter(None, answers), ""):
        return ToolResult("", "", answer, changes=changes)
    return ToolResult("", "", f"Error: {helper.name} gave no answer. {log.detail}".strip(), True, changes=changes)
