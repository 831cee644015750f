"""The door to tools. A model's mistakes, and a tool's failures, go back to the model as text."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import pydantic

from agent_magics import json_text, limits
from agent_magics.engine.agents.agent import Agent
from agent_magics.engine.doors import earlier_wording
from agent_magics.engine.doors.chain import Link, from_kept_work, pass_through, recorded
from agent_magics.engine.doors.query import Query
from agent_magics.engine.runtime.context import RunContext
from agent_magics.engine.tools.arguments import BoundCall, Function, WrongArguments, problems_in
from agent_magics.engine.tools.foreign import bind
from agent_magics.engine.tools.results import as_tool_result
from agent_magics.errors import BudgetError, Interrupted, one_line, suggestion
from agent_magics.events import Activity
from agent_magics.messages import Message
from agent_magics.parts import ToolCall, ToolResult
from agent_magics.sandbox.explain import head_and_tail

UNKNOWN_OUTCOME = "Error: this call was cut short, so its outcome is unknown. It may or may not have had its effect."


@dataclass(frozen=True, kw_only=True)
class ToolQuery(Query):
    call: ToolCall
    functions: Mapping[str, Function]


def run_calls(context: RunContext, agent: Agent, calls: Sequence[ToolCall]) -> Message:
    functions = {tool.name: tool.function for tool in agent.available_tools(context) if tool.function}
    own = agent.door_links.get("tool", ())
    links: list[Link[ToolQuery, ToolResult]] = [from_kept_work, _traced, recorded, *own, _at_most_once]
    results = []
    for call in calls:
        asked = json.dumps([call.id, call.name, call.arguments], ensure_ascii=False)
        query = ToolQuery(context=context, kind="tool", agent=agent, system=asked, call=call, functions=functions)
        results.append(pass_through(links, _run, query))
    return Message(agent.name, source="tool", parts=tuple(results))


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
    if not context.kept.take_exchange(start.kind, query.agent.name, start.text):
        context.add(start.answered(None, time.time()))
        return rest(query)
    was_running = f"{call.name}({one_line(call.arguments, 200)}) was under way when the chat was cut short"
    if context.run.confirm(f"{was_running}, and may have had its effect. Run it again?", "Run tool"):
        return rest(query)
    context.run.notice(f"{was_running}. It is not run again, and the model is told that its outcome is unknown.")
    return _failed(call, UNKNOWN_OUTCOME)


def _run(query: ToolQuery) -> ToolResult:
    context, call, functions = query.context, query.call, query.functions
    if call.name not in functions:
        known = f"The tools are: {', '.join(functions)}." if functions else "No tools can be run here."
        return _failed(call, f"Error: there is no tool {call.name!r:.80}.{suggestion(call.name, functions)} {known}")
    try:
        arguments = json_text.decode_arguments(call.arguments)
    except ValueError as error:
        advice = f'Error: the arguments must be one JSON object, like {{"name": value}}, and {error}.'
        return _failed(call, earlier_wording.refusal(context, call) or advice)
    try:
        bound = bind(functions[call.name], arguments)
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
        result = as_tool_result(value)
        return replace(result, call_id=call.id, name=call.name, content=_fitted(result.content))
    return ToolResult(call.id, call.name, as_recorded)


def _failed(call: ToolCall, text: str) -> ToolResult:
    return ToolResult(call.id, call.name, text, is_error=True)


def _fitted(text: str) -> str:
    return head_and_tail(text, limits.INSERTED_CHARS)
