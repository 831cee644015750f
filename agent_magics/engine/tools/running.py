"""Runs a model's tool calls. Its mistakes, and a tool's failures, go back to it as text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pydantic

from agent_magics import json_text, limits, value_text
from agent_magics.engine import earlier_wording
from agent_magics.engine.run import here
from agent_magics.engine.tools.arguments import Arguments, BoundCall, Function, WrongArguments, problems_in
from agent_magics.engine.tools.foreign import as_foreign_tool
from agent_magics.errors import BudgetError, Interrupted, suggestion
from agent_magics.messages import Message, ToolCall, ToolResult
from agent_magics.redaction import clean
from agent_magics.sandbox.explain import head_and_tail


def bind(function: Function, arguments: Mapping[str, Any]) -> BoundCall:
    """Raises WrongArguments."""
    foreign = as_foreign_tool(function)
    bound: BoundCall = foreign.bind(arguments) if foreign else Arguments.of(function).bind(function, arguments)
    return bound


def run_calls(speaker: str, functions: Mapping[str, Function], calls: Sequence[ToolCall]) -> Message:
    results = tuple(ToolResult(call.id, call.name, clean(_outcome(functions, call))) for call in calls)
    return Message(speaker, "\n\n".join(result.content for result in results), "tool", tool_results=results)


def _outcome(functions: Mapping[str, Function], call: ToolCall) -> str:
    if call.name not in functions:
        known = f"The tools are: {', '.join(functions)}." if functions else "No tools can be run here."
        return f"Error: there is no tool {call.name!r:.80}.{suggestion(call.name, functions)} {known}"
    try:
        arguments = json_text.decode_arguments(call.arguments)
    except ValueError as error:
        advice = f'Error: the arguments must be one JSON object, like {{"name": value}}, and {error}.'
        return earlier_wording.refusal(call) or advice
    try:
        bound = bind(functions[call.name], arguments)
        return earlier_wording.refusal(call, unless_plain=not bound.was_mended) or _result(call, bound)
    except WrongArguments as error:
        return earlier_wording.refusal(call) or f"Error: wrong arguments for {call.name}: {error}"
    except (BudgetError, Interrupted):
        raise
    except Exception as error:
        return _fitted(f"Error: {type(error).__name__}: {error}")


def _result(call: ToolCall, bound: BoundCall) -> str:
    try:
        value = here().run.call(bound.run)
    except pydantic.ValidationError as error:  # its own text ends in a web address, which changes with the version
        return earlier_wording.refusal(call) or f"Error: ValidationError: {error.title}: {problems_in(error)}"
    if isinstance(value, pydantic.BaseModel):
        return _fitted(value.model_dump_json())
    return earlier_wording.tool_result(call, lambda: _fitted(str(value))) or _fitted(value_text.as_result(value))


def _fitted(text: str) -> str:
    return head_and_tail(text, limits.INSERTED_CHARS)
