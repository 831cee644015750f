"""The tool objects of smolagents and LangChain, which carry a name, a description and a schema of their own."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import pydantic

from agent_magics.core.errors import UsageError
from agent_magics.tools.arguments import Arguments, BoundCall, Function, validated

_SMOLAGENTS_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}


class ForeignTool(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]
    bind: Any
    """A function from a call's arguments to a BoundCall."""


def as_foreign_tool(tool: Any) -> ForeignTool | None:
    if not all(isinstance(getattr(tool, name, None), str) for name in ("name", "description")):
        return None
    if hasattr(tool, "tool_call_schema") and hasattr(tool, "invoke"):
        return _from_langchain(tool)
    if isinstance(getattr(tool, "inputs", None), Mapping) and hasattr(tool, "forward"):
        return _from_smolagents(tool)
    return None


def bind(function: Function, arguments: Mapping[str, Any]) -> BoundCall:
    """Checks arguments and binds them to a function or a foreign tool. Raises WrongArguments."""
    foreign = as_foreign_tool(function)
    bound: BoundCall = foreign.bind(arguments) if foreign else Arguments.of(function).bind(function, arguments)
    return bound


def _from_langchain(tool: Any) -> ForeignTool:
    schema = tool.tool_call_schema
    is_model = isinstance(schema, type) and issubclass(schema, pydantic.BaseModel)
    if not (is_model or isinstance(schema, Mapping)):
        raise UsageError(f"The tool {tool.name} has a schema of pydantic 1. Wrap it in a plain function.")
    is_async = getattr(tool, "func", True) is None

    def bind(given: Mapping[str, Any]) -> BoundCall:
        checked, was_mended = validated(schema, given) if is_model else (None, False)
        arguments = checked.model_dump(exclude_unset=True) if checked and was_mended else dict(given)
        return functools.partial(tool.ainvoke if is_async else tool.invoke, arguments)

    parameters = schema.model_json_schema() if is_model else dict(schema)
    parameters.pop("description", None)
    return ForeignTool(tool.name, tool.description, parameters, bind)


def _from_smolagents(tool: Any) -> ForeignTool:
    def call(**arguments: Any) -> Any:
        return tool(**arguments)

    parameters = []
    for name, about in tool.inputs.items():
        if about.get("type") in ("image", "audio"):
            raise UsageError(f"A model can't supply {name} of {tool.name}, which is {about['type']}. Use another tool.")
        kind: Any = _SMOLAGENTS_TYPES.get(str(about.get("type")), Any)
        annotation = Annotated[kind | None if about.get("nullable") else kind, str(about.get("description", ""))]  # type: ignore[valid-type]
        default = None if about.get("nullable") else inspect.Parameter.empty
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )
    vars(call)["__signature__"] = inspect.Signature(parameters)
    arguments = Arguments(call)
    return ForeignTool(
        tool.name, tool.description, arguments.model.model_json_schema(), functools.partial(arguments.bind, call)
    )
