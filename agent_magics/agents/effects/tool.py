"""The door to tools. A model's mistakes, and a tool's failures, go back to the model as text."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pydantic

from agent_magics.agents.agent import Agent
from agent_magics.agents.effects import approval, earlier_wording
from agent_magics.agents.effects.chain import Link, from_kept_work, pass_through, recorded
from agent_magics.agents.effects.query import Query, call_text
from agent_magics.core import json_text, limits
from agent_magics.core.chat_log import Answer, AnsweredBy
from agent_magics.core.errors import BudgetError, Interrupted, one_line, suggestion
from agent_magics.core.events import Activity
from agent_magics.core.messages import Message, Origin
from agent_magics.core.parts import ToolCall, ToolResult
from agent_magics.runtime.context import ChatOver, RunContext
from agent_magics.sandbox.explain import head_and_tail
from agent_magics.tools.arguments import BoundCall, Function, WrongArguments, problems_in
from agent_magics.tools.foreign import bind
from agent_magics.tools.results import as_tool_result
from agent_magics.tools.toolsets import Tool

UNKNOWN_OUTCOME = "Error: this call was cut short, so its outcome is unknown. It may or may not have had its effect."


@dataclass(frozen=True, kw_only=True)
class ToolQuery(Query):
    call: ToolCall
    runnable: Mapping[str, Tool]
    """The agent's tools by name. Those of its services are added once the call goes live."""
    approval: AnsweredBy | None = None
    """Who approved it, if it needs that."""


def run_calls(
    context: RunContext, agent: Agent, about: Message, tools: Sequence[Tool], participants: Sequence[Agent]
) -> Message:
    """All approvals come first. If the chat ended at a later one, the results so far would be lost."""
    runnable = {tool.name: tool for tool in tools if tool.function or tool.action}
    confirmed = approval.confirmed_names(context, agent, about.name, participants)
    answers = [
        approval.ask_approval(context, agent, call, about)
        if (call.name in runnable or agent.lazy_toolsets) and approval.is_confirmed(call.name, confirmed)
        else None
        for call in about.tool_calls
    ]
    results: list[ToolResult] = []
    for call, answer in zip(about.tool_calls, answers, strict=True):
        if taken_by := call.name in agent.handoffs and next((one.handoff for one in results if one.handoff), None):
            answer = _failed(call, f"Error: the chat has been passed to {taken_by} already.")
        results.append(answer if isinstance(answer, ToolResult) else _run_call(context, agent, call, runnable, answer))
    origin: Origin = "replayed" if all(result.is_replayed for result in results) else "live"
    return Message(agent.name, source="tool", parts=tuple(results), origin=origin)


def _run_call(
    context: RunContext, agent: Agent, call: ToolCall, runnable: Mapping[str, Tool], answer: Answer | None
) -> ToolResult:
    call = replace(call, arguments=answer.code) if answer and answer.code else call
    query = ToolQuery(
        context=context,
        kind="tool",
        agent=agent,
        system=call_text(call),
        call=call,
        runnable=runnable,
        approval=answer.by if answer else None,
    )
    links: list[Link[ToolQuery, ToolResult]] = [from_kept_work, _traced, recorded, *agent.door_links.get("tool", ())]
    result = pass_through([*links, _replayed, _with_lazy_toolsets, _at_most_once], _run, query)
    if not answer:
        return result
    edit = f"The user changed the arguments to {answer.code}. The result:\n" if answer.code else ""
    note = "; ".join(filter(None, ["approved with edited arguments" if edit else "approved", result.note]))
    return replace(result, content=edit + result.content, note=note)


def _replayed(query: ToolQuery, rest: Callable[[ToolQuery], ToolResult]) -> ToolResult:
    """The notebook's functions run again in a replay, unless they need approval."""
    context, call, lazy_toolsets = query.context, query.call, query.agent.lazy_toolsets
    if not (query.approval or (lazy_toolsets and call.name not in query.runnable)):
        return rest(query)

    def changed_files(result: ToolResult) -> str:
        inputs = (one for service in lazy_toolsets if result.inputs for one in service.inputs(context).items())
        changed = [name for name, fingerprint in inputs if fingerprint not in result.inputs]
        return f"the documents in {one_line(', '.join(changed))} differ" if changed else ""

    if isinstance(result := query.recall(objection=changed_files), ToolResult):
        if result.has_effect and context.replay:
            context.replay.skipped_writes.append(f"{call.name}({one_line(call.arguments, 80)})")
        return replace(result, is_replayed=True)
    if query.approval == "recorded":
        raise ChatOver("no_human", f"A recorded approval doesn't cover a live call, so {call.name} was not run.")
    return rest(query)


def _with_lazy_toolsets(query: ToolQuery, rest: Callable[[ToolQuery], ToolResult]) -> ToolResult:
    context, agent = query.context, query.agent
    if context.replay or not agent.lazy_toolsets:  # in a replay it is a notebook's function, which needs no server
        return rest(query)
    runnable = {**query.runnable, **{tool.name: tool for tool in agent.lazy_tools(context, query.runnable)}}
    approval.check_names(agent, {*runnable, *agent.handoffs})
    return rest(replace(query, runnable=runnable))


def _traced(query: ToolQuery, rest: Callable[[ToolQuery], ToolResult]) -> ToolResult:
    data: dict[str, object] = {"agent": query.agent.name, "call": query.call}
    running = Activity(
        query.agent.name, f"is running {one_line(query.call.name, 64)}", query.context.log, may_block=True
    )
    with query.context.run.busy(running), query.context.traced("tool_call", query.call.name, data) as inner:
        data["result"] = result = rest(replace(query, context=inner))
    return result


def _at_most_once(query: ToolQuery, rest: Callable[[ToolQuery], ToolResult]) -> ToolResult:
    """A tool may have sent the letter or paid the bill before it was cut short, so only a person may run it again."""
    context, call, start = query.context, query.call, replace(query, kind="tool_start")
    if call.name in query.runnable and query.runnable[call.name].is_repeatable:
        return rest(query)
    if not context.completed.take_call_record(start.kind, query.agent.name, start.text):
        context.add(start.answered(None, time.time()))
        return rest(query)
    was_running = f"{call.name}({one_line(call.arguments, 200)}) was under way when the chat was cut short"
    if context.run.confirm(f"{was_running}, and may have had its effect. Run it again?", "Run tool"):
        return rest(query)
    context.run.notice(f"{was_running}. It is not run again, and the model is told that its outcome is unknown.")
    return _failed(call, UNKNOWN_OUTCOME)


def _run(query: ToolQuery) -> ToolResult:
    context, call, tools = query.context, query.call, query.runnable
    if not (tool := tools.get(call.name)):
        known = f"The tools are: {', '.join(tools)}." if tools else "No tools can be run here."
        return _failed(call, f"Error: there is no tool {call.name!r:.80}.{suggestion(call.name, tools)} {known}")
    try:
        arguments = json_text.decode_arguments(call.arguments)
    except ValueError as error:
        advice = f'Error: the arguments must be one JSON object, like {{"name": value}}, and {error}.'
        return _failed(call, earlier_wording.refusal(context, call) or advice)
    if tool.action:
        return _answering(call, tool.action(context, arguments))
    assert tool.function
    result = _call_function(context, call, tool.function, arguments)
    return replace(result, has_effect=True) if query.approval else result


def _call_function(context: RunContext, call: ToolCall, function: Function, arguments: Mapping[str, Any]) -> ToolResult:
    try:
        bound = bind(function, arguments)
        refusal = earlier_wording.refusal(context, call, unless_plain=not bound.was_mended)
        return _failed(call, refusal) if refusal else _result(context, call, bound)
    except WrongArguments as error:
        advice = f"Error: wrong arguments for {call.name}: {error}"
        return _failed(call, earlier_wording.refusal(context, call) or advice)
    except (BudgetError, Interrupted):
        raise
    except Exception as error:
        return _failed(call, _fitted(f"Error: {type(error).__name__}: {error}"))


def _result(context: RunContext, call: ToolCall, bound: BoundCall) -> ToolResult:
    try:
        value = context.call(bound.run)
    except pydantic.ValidationError as error:  # its own text ends in a web address, which changes with the version
        own = f"Error: ValidationError: {error.title}: {problems_in(error)}"
        return _failed(call, earlier_wording.refusal(context, call) or own)
    if isinstance(value, ToolResult | pydantic.BaseModel) or not (
        as_recorded := earlier_wording.tool_result(context, call, lambda: _fitted(str(value)))
    ):
        return _answering(call, as_tool_result(value))
    return ToolResult(call.id, call.name, as_recorded)


def _answering(call: ToolCall, result: ToolResult) -> ToolResult:
    return replace(result, call_id=call.id, name=call.name, content=_fitted(result.content))


def _failed(call: ToolCall, text: str) -> ToolResult:
    return ToolResult(call.id, call.name, text, is_error=True)


def _fitted(text: str) -> str:
    return head_and_tail(text, limits.INSERTED_CHARS)
