"""The person approves, edits or declines a call of a tool that `--confirm` names."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from agent_magics import json_text
from agent_magics.chat_log import Answer
from agent_magics.engine.agents.agent import ALL_TOOLS, Agent
from agent_magics.engine.doors.person import ask_person
from agent_magics.engine.runtime.context import ChatOver, RunContext
from agent_magics.errors import UsageError, one_line, suggestion
from agent_magics.events import DECLINE, EXIT, Question
from agent_magics.messages import Message
from agent_magics.parts import ToolCall, ToolResult

_YES = ("", "y", "yes", "run tool")


def _is_named(tool: str, name: str) -> bool:
    """An MCP server's name goes before a tool's where two clash, which must not let that tool past."""
    return name in (ALL_TOOLS, tool) or tool.endswith(f"__{name}")


def needs_approval(agent: Agent, tool: str) -> bool:
    return any(_is_named(tool, name) for name in agent.confirmed_tools)


def check_confirmed_names(agent: Agent, tools: Collection[str]) -> None:
    """A misspelt name would let the tool run unasked."""
    for name in agent.confirmed_tools:
        if not any(_is_named(tool, name) for tool in (*tools, ALL_TOOLS)):
            hint = suggestion(name, tools) or f" Its tools are: {one_line(', '.join(tools)) or 'none'}."
            raise UsageError(f"--confirm names {name!r:.70}, and {agent.name} has no such tool.{hint}")


def ask_approval(context: RunContext, agent: Agent, call: ToolCall, about: Message) -> Answer | ToolResult:
    """An approval, whose `code` holds any edited arguments, or else what the model is told instead."""
    assert context.log
    *_, outermost = context.log.lineage()
    where = f"{outermost.label}: " if outermost.item else ""
    question = Question(
        agent.name, f"{where}{agent.name} wants to call {call.name}", "Run tool", about=about, call=call
    )
    while answer := ask_person(context, agent, question, ()):
        text = answer.text.strip()
        if text == EXIT:
            raise ChatOver("human_exit")
        if text.casefold() in _YES:
            return answer
        if not text.startswith("{"):
            reason = "" if text.casefold() in ("n", DECLINE) else f" They said: {text.removeprefix(f'{DECLINE}: ')}"
            declined = f"The user declined this call, so it was not run.{reason}"
            return ToolResult(call.id, call.name, declined, is_error=True, note="declined")
        try:
            json_text.decode_arguments(text)
        except ValueError as error:
            context.run.notice(f"The arguments must be one JSON object, and {error}. You typed: {text}")
        else:
            return replace(answer, text="", code=text)
    raise ChatOver(
        "no_human", f'{call.name} needs your approval, so it was not run. To approve ahead, add --answer "".'
    )
