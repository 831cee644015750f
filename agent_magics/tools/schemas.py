"""Describes a tool to a model."""

from __future__ import annotations

import dataclasses
import inspect
import json
import re
from typing import Any

import docstring_parser
import pydantic

from agent_magics.core.errors import UsageError
from agent_magics.tools.arguments import Arguments, Function, as_foreign_tool, unwrapped


def describe(function: Function, name: str | None = None, description: str | None = None) -> dict[str, Any]:
    """The schema that a model is given, from the function's annotations and docstring."""
    name, foreign = tool_name(function, name), as_foreign_tool(function)
    docstring = docstring_parser.parse(foreign.description if foreign else _docstring(unwrapped(function)))
    try:
        schema = foreign.parameters if foreign else Arguments.of(function).model.model_json_schema()
    except pydantic.PydanticUserError:
        raise UsageError(
            f"A model can't supply the arguments of {name}. Annotate them with plain types or pydantic models."
        ) from None
    parameters = _inlined(_without_titles(schema))
    if isinstance(parameters.get("additionalProperties"), bool):
        del parameters["additionalProperties"]
    parameters.setdefault("required", [])
    for documented in docstring.params:
        found = parameters.get("properties", {}).get(documented.arg_name.lstrip("*"))
        if documented.description and found is not None:
            found.setdefault("description", documented.description)
    written = "\n".join(filter(None, [docstring.short_description, docstring.long_description]))
    return {
        "type": "function",
        "function": {"name": name, "description": description or written, "parameters": parameters},
    }


def parameters_of(model: type[pydantic.BaseModel]) -> dict[str, Any]:
    """A model's fields, in the form of a tool's arguments."""
    return _inlined(_without_titles(model.model_json_schema()))


def tool_name(function: Function, name: str | None) -> str:
    foreign = as_foreign_tool(function)
    if not (foreign or callable(function)):
        raise UsageError(f"A tool must be a function, and {name or function!r:.60} is a {type(function).__name__}.")
    inner = unwrapped(function)
    name = name or (foreign.name if foreign else getattr(inner, "__name__", type(inner).__name__))
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise UsageError(f"Providers refuse the tool name {name!r}. Use up to 64 letters, digits, _ and -.")
    return name


def _docstring(function: Function) -> str:
    """A callable's docstring. The one generated for a dataclass only lists fields, so `__call__`'s is used instead."""
    own = inspect.getdoc(function) or ""
    if hasattr(function, "__name__"):
        return own
    is_made_up = dataclasses.is_dataclass(function) and own.startswith(f"{type(function).__name__}(")
    return inspect.cleandoc(type(function).__call__.__doc__ or "") if is_made_up or not own else own


def _inlined(schema: dict[str, Any]) -> dict[str, Any]:
    """Inlines `$ref`s, which small models and some providers don't follow, unless a definition has one itself."""
    definitions = schema.get("$defs", {})
    if "$ref" in json.dumps(definitions):
        return schema

    def resolve(node: dict[str, Any]) -> dict[str, Any]:
        target = node.pop("$ref").rpartition("/")[2] if isinstance(node.get("$ref"), str) else None
        return {**definitions.get(target, {}), **node}

    flat: dict[str, Any] = json.loads(json.dumps(schema), object_hook=resolve)
    flat.pop("$defs", None)
    return flat


_HOLD_DATA = ("default", "examples", "const", "enum")
"""Keywords whose values are data, in which a key named "title" must stay."""


def _without_titles(schema: Any, holds_names: bool = False) -> Any:
    if isinstance(schema, list):
        return [_without_titles(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: value
        if key in _HOLD_DATA and not holds_names
        else _without_titles(value, not holds_names and key in ("properties", "$defs"))
        for key, value in schema.items()
        if holds_names or key != "title"
    }
