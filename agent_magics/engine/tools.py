"""Describes users' functions to models, and calls them with checked arguments."""

from __future__ import annotations

import functools
import inspect
import json
import re
import typing
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import docstring_parser
import pydantic

from agent_magics import limits
from agent_magics.engine.run import here
from agent_magics.errors import BudgetError, Interrupted, UsageError, one_line, suggestion
from agent_magics.messages import Message, ToolCall, ToolResult
from agent_magics.redaction import clean
from agent_magics.sandbox.explain import head_and_tail

Function = Callable[..., Any]


def describe(function: Function, name: str | None = None, description: str | None = None) -> dict[str, Any]:
    """The schema that a model is given, from the function's annotations and docstring."""
    name = tool_name(function, name)
    docstring = docstring_parser.parse(inspect.getdoc(_unwrapped(function)) or "")
    try:
        parameters = _without_titles(_arguments_model(function).model_json_schema())
    except pydantic.PydanticUserError:
        raise UsageError(
            f"A model can't supply the arguments of {name}. Annotate them with plain types or pydantic models."
        ) from None
    parameters.pop("additionalProperties", None)
    parameters = _inlined(parameters)
    parameters.setdefault("required", [])
    for documented in docstring.params:
        if documented.description and documented.arg_name in parameters["properties"]:
            parameters["properties"][documented.arg_name].setdefault("description", documented.description)
    written = "\n".join(filter(None, [docstring.short_description, docstring.long_description]))
    return {
        "type": "function",
        "function": {"name": name, "description": description or written, "parameters": parameters},
    }


def tool_name(function: Function, name: str | None) -> str:
    if not callable(function):
        raise UsageError(f"A tool must be a function, and {name or function!r:.60} is a {type(function).__name__}.")
    name = name or getattr(_unwrapped(function), "__name__", "")
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise UsageError(f"Providers refuse the tool name {name!r}. Use up to 64 letters, digits, _ and -.")
    return name


def _unwrapped(function: Function) -> Function:
    return function.func if isinstance(function, functools.partial) else function


def _inlined(schema: dict[str, Any]) -> dict[str, Any]:
    """Without references, which small models and some providers don't follow, unless a definition has its own."""
    definitions = schema.get("$defs", {})
    if "$ref" in json.dumps(definitions):
        return schema

    def resolve(node: dict[str, Any]) -> dict[str, Any]:
        target = node.pop("$ref").rpartition("/")[2] if isinstance(node.get("$ref"), str) else None
        return {**definitions.get(target, {}), **node}

    flat: dict[str, Any] = json.loads(json.dumps(schema), object_hook=resolve)
    flat.pop("$defs", None)
    return flat


def _without_titles(schema: Any, holds_names: bool = False) -> Any:
    if isinstance(schema, list):
        return [_without_titles(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: value
        if key == "default" and not holds_names
        else _without_titles(value, not holds_names and key in ("properties", "$defs"))
        for key, value in schema.items()
        if holds_names or key != "title"
    }


@functools.lru_cache(maxsize=256)
def _arguments_model(function: Function) -> type[pydantic.BaseModel]:
    try:
        signature = inspect.signature(function, eval_str=True)
    except (NameError, ValueError) as error:
        raise UsageError(f"Can't read the arguments of {function!r}: {error}. Wrap it in a plain function.") from None
    # What a partial fixes, such as a key, is not the model's to see or change.
    fixed = function.keywords if isinstance(function, functools.partial) else {}
    fields: dict[str, Any] = {}
    takes_more = False
    for parameter in signature.parameters.values():
        takes_more |= parameter.kind is parameter.VAR_KEYWORD and not fixed
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL) or parameter.name in fixed:
            continue
        annotation: Any = Any if parameter.annotation is parameter.empty else parameter.annotation
        notes = [note for note in getattr(annotation, "__metadata__", ()) if isinstance(note, str)]
        # Fields are numbered, since pydantic keeps names such as `schema` and `_x` for itself.
        naming = pydantic.Field(alias=parameter.name, **({"description": notes[0]} if notes else {}))  # type: ignore[call-overload]
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[f"field_{len(fields)}"] = typing.Annotated[annotation, naming], default
    config = pydantic.ConfigDict(extra="allow" if takes_more else "forbid", arbitrary_types_allowed=True)
    with warnings.catch_warnings(action="ignore"):
        return pydantic.create_model("Arguments", __config__=config, **fields)


def problems_in(error: pydantic.ValidationError) -> str:
    found = [f"{'.'.join(map(str, item['loc']))}: {item['msg']}".lstrip(": ") for item in error.errors()[:10]]
    return one_line("; ".join(found), 1000)


def invoke(function: Function, arguments: Mapping[str, Any]) -> Any:
    """Raises pydantic's ValidationError before the function is called."""
    model = _arguments_model(function)
    checked = model.model_validate(arguments)
    keywords = {
        str(field.alias): getattr(checked, name)
        for name, field in model.model_fields.items()
        if name in checked.model_fields_set or (not field.is_required() and _has_field_default(function, field.alias))
    }
    parameters = inspect.signature(function).parameters.values()
    positional = [keywords.pop(item.name, item.default) for item in parameters if item.kind is item.POSITIONAL_ONLY]
    return function(*positional, **keywords, **(checked.model_extra or {}))


def _has_field_default(function: Function, name: str | None) -> bool:
    """With `x: int = Field(3)`, the function's own default is not the value meant."""
    return isinstance(inspect.signature(function).parameters[str(name)].default, pydantic.fields.FieldInfo)


def run_calls(speaker: str, functions: Mapping[str, Function], calls: Sequence[ToolCall]) -> Message:
    results = tuple(ToolResult(call.id, call.name, clean(_outcome(functions, call))) for call in calls)
    return Message(speaker, "\n\n".join(result.content for result in results), "tool", tool_results=results)


def _outcome(functions: Mapping[str, Function], call: ToolCall) -> str:
    """A model's mistake, and a tool's failure, go back to the model as text."""
    if call.name not in functions:
        known = f"The tools are: {', '.join(functions)}." if functions else "No tools can be run here."
        return f"Error: there is no tool {call.name!r:.80}.{suggestion(call.name, functions)} {known}"
    try:
        arguments = json.loads(call.arguments.strip() or "{}")
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        return 'Error: the arguments must be one JSON object, like {"name": value}.'
    try:
        value = here().run.call(invoke, functions[call.name], arguments)
        text = value.model_dump_json() if isinstance(value, pydantic.BaseModel) else str(value)
    except pydantic.ValidationError as error:
        return f"Error: wrong arguments for {call.name}: {problems_in(error)}"
    except (BudgetError, Interrupted):
        raise
    except Exception as error:
        text = f"Error: {type(error).__name__}: {error}"
    return head_and_tail(text, limits.INSERTED_CHARS)
