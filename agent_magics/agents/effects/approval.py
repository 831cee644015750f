"""The person approves, edits or declines a call of a tool that `--confirm` names."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from agent_magics.agents.agent import ALL_TOOLS, BaseAgent
from agent_magics.agents.effects.guards import guarded_call
from agent_magics.agents.effects.person import ask_person
from agent_magics.agents.teams import with_delegates
from agent_magics.core import json_text
from agent_magics.core.chat_log import Answer
from agent_magics.core.errors import UsageError, one_line, suggestion
from agent_magics.core.events import DECLINE, EXIT, Question
from agent_magics.core.messages import Message
from agent_magics.core.parts import DECLINED, ToolCall, ToolResult
from agent_magics.core.trials import NO_TRIAL
from agent_magics.runtime.context import ChatOver, RunContext
from agent_magics.runtime.oversight import NO_OVERSIGHT, Oversight
from agent_magics.tools.toolsets import Risk

_YES = ("", "y", "yes", "run tool")


def is_named(tool: str, names: Iterable[str]) -> bool:
    """Whether one of the names means this tool, also where an MCP server's name has been put before the tool's."""
    return any(name in (ALL_TOOLS, tool) or tool.endswith(f"__{name}") for name in names)


def _own_tools(context: RunContext, agent: BaseAgent) -> set[str]:
    lazy = (name for toolset in agent.lazy_toolsets for name in toolset.names)
    return {
        *(tool.name for tool in agent.available_tools(context)),
        *agent.handoffs,
        *lazy,
        *agent.state.varied.all_tool_names,
    }


def rules_for_calls(context: RunContext, concerned: Collection[str], participants: Sequence[BaseAgent]) -> Oversight:
    """The tool rules of the agents with those names. Those of an agent with no tools can only mean the others'."""
    rules = NO_OVERSIGHT
    for agent in (one for one in participants if one.oversight.confirmed or one.oversight.tool_guards):
        if agent.name in concerned or not _own_tools(context, agent):
            rules |= agent.oversight.of_tools
    return rules


def check_names_at_start(context: RunContext, participants: Sequence[BaseAgent]) -> None:
    for agent in (one for one in participants if one.oversight.confirmed or one.recorded_tools):
        check_names(context, agent, None, [agent] if _own_tools(context, agent) else participants)


def check_names(
    context: RunContext, agent: BaseAgent, opened: Collection[str] | None, owners: Sequence[BaseAgent] = ()
) -> None:
    """A misspelt name would let the tool run unasked.

    An MCP server's tools are known only once it runs. `opened` then has the names of all the agent's own.
    """
    owners = with_delegates(context, owners or [agent]) if agent.oversight.confirmed or agent.recorded_tools else []
    unopened = [owner for owner in owners if opened is None or owner is not agent]
    if not all(toolset.has_fixed_tools for owner in unopened for toolset in owner.lazy_toolsets):
        return
    tools = sorted({*(opened or ()), *(name for owner in owners for name in _own_tools(context, owner))} - {"(MCP)"})
    for flag, names in {"--confirm": agent.oversight.confirmed, "--recorded": agent.recorded_tools}.items():
        for name in (name for name in names if not any(is_named(tool, [name]) for tool in (*tools, ALL_TOOLS))):
            hint = suggestion(name, tools) or f" The tools are: {one_line(', '.join(tools)) or 'none'}."
            raise UsageError(f"{flag} names {name!r:.70}, and {agent.name} has no such tool.{hint}")


def ask_approval(
    context: RunContext, agent: BaseAgent, oversight: Oversight, call: ToolCall, about: Message, place: int
) -> Answer | ToolResult:
    """Asks about the call at that place in the message.

    Gives the approval, whose `code` holds any edited arguments, or else what the model is told instead.
    """
    assert context.log
    outermost = context.log.outermost
    where = f"{outermost.label}: " if outermost.trial is not NO_TRIAL else ""
    calls = about.tool_calls
    count = f" ({place + 1} of {len(calls)})" if calls[1:] else ""
    prompt = f"{where}{agent.name} wants to call {call.name}{count}"
    question = Question(agent.name, prompt, "Run tool", about=about, can_edit_code=True, call=call)

    def guarded(answer: Answer) -> Answer:
        """Arguments that the person typed pass the tool guards too. Blocked ones count as a refusal."""
        typed = answer.code or answer.text.strip()
        if not (oversight.tool_guards and typed.startswith("{")):
            return answer
        checked = guarded_call(context, agent, oversight, ToolCall(call.id, call.name, typed))
        if checked.blocked:
            context.run.notice(f"A guard blocked the arguments that you gave. {checked.blocked}")
            return Answer(DECLINE, answer.by)
        return replace(answer, text="", code=checked.arguments)

    while answer := ask_person(context, agent, question, (), guarded=guarded):
        text = answer.text.strip()
        if text == EXIT:
            raise ChatOver("human_exit")
        if text.casefold() in _YES:
            return answer
        if not text.startswith("{"):
            return _declined(call, text)
        try:
            json_text.decode_arguments(text)
        except ValueError as error:
            context.run.notice(f"The arguments must be one JSON object, and {error}. You typed: {text}")
        else:
            return replace(answer, text="", code=text)
    raise ChatOver(
        "no_human", f'{call.name} needs your approval, so it was not run. To approve ahead, add --answer "".'
    )


def ask_about_risk(context: RunContext, name: str, call: ToolCall, risk: Risk) -> ToolResult | None:
    """What the model is told instead, if the person doesn't approve. No answer given ahead or recorded counts."""
    question = Question(name, f"{name} wants to call {call.name}", "Run tool", warning=risk.warning, call=call)
    if (answer := context.run.screen.ask(question, context.log)) is None:
        raise ChatOver("no_human", f"{call.name} was not run, since nobody is there to approve it. {risk.way_round}")
    if (text := answer.text.strip()) == EXIT:
        raise ChatOver("human_exit")
    return None if text.casefold() in _YES else _declined(call, text)


def _declined(call: ToolCall, answer: str) -> ToolResult:
    reason = "" if answer.casefold() in ("n", DECLINE) else answer.removeprefix(f"{DECLINE}: ")
    text = "The user declined this call, so it was not run." + f" They said: {reason}" * bool(reason)
    return ToolResult(call.id, call.name, text, is_error=True, note=DECLINED, key=f"(declined){reason}")
