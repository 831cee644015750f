"""The person approves, edits or declines a call of a tool that `--confirm` names."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from agent_magics.agents.agent import ALL_TOOLS, Agent
from agent_magics.agents.effects.person import ask_person
from agent_magics.core import json_text
from agent_magics.core.chat_log import Answer
from agent_magics.core.errors import UsageError, one_line, suggestion
from agent_magics.core.events import DECLINE, EXIT, Question
from agent_magics.core.messages import Message
from agent_magics.core.parts import ToolCall, ToolResult
from agent_magics.core.trials import NO_TRIAL
from agent_magics.runtime.context import ChatOver, RunContext

_YES = ("", "y", "yes", "run tool")


def _is_named(tool: str, name: str) -> bool:
    """An MCP server's name goes before a tool's where two clash, which must not let that tool past."""
    return name in (ALL_TOOLS, tool) or tool.endswith(f"__{name}")


def _own_tools(context: RunContext, agent: Agent) -> set[str]:
    served = (name for service in agent.lazy_toolsets for name in service.names)
    return {*(tool.name for tool in agent.available_tools(context)), *agent.handoffs, *served}


def confirmed_names(context: RunContext, runner: Agent, caller: str, participants: Sequence[Agent]) -> list[str]:
    """Those that the caller or the runner names. An agent with no tools can only mean the others'."""
    confirming = [agent for agent in dict.fromkeys([runner, *participants]) if agent.confirmed_tools]
    concerned = [one for one in confirming if one is runner or one.name == caller or not _own_tools(context, one)]
    return [name for agent in concerned for name in agent.confirmed_tools]


def is_confirmed(tool: str, names: Sequence[str]) -> bool:
    return any(_is_named(tool, name) for name in names)


def check_names_at_start(context: RunContext, participants: Sequence[Agent]) -> None:
    """An MCP server's tools are known only once it runs, so their names are checked at its first call."""
    for agent in (agent for agent in participants if agent.confirmed_tools):
        owners = [agent] if _own_tools(context, agent) else participants
        if all(service.has_fixed_tools for owner in owners for service in owner.lazy_toolsets):
            check_names(agent, sorted({name for owner in owners for name in _own_tools(context, owner)}))


def check_names(agent: Agent, tools: Collection[str]) -> None:
    """A misspelt name would let the tool run unasked."""
    for name in agent.confirmed_tools:
        if not any(_is_named(tool, name) for tool in (*tools, ALL_TOOLS)):
            hint = suggestion(name, tools) or f" The tools are: {one_line(', '.join(tools)) or 'none'}."
            raise UsageError(f"--confirm names {name!r:.70}, and {agent.name} has no such tool.{hint}")


def ask_approval(context: RunContext, agent: Agent, call: ToolCall, about: Message) -> Answer | ToolResult:
    """An approval, whose `code` holds any edited arguments, or else what the model is told instead."""
    assert context.log
    *_, outermost = context.log.lineage()
    where = f"{outermost.label}: " if outermost.trial is not NO_TRIAL else ""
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
