"""Offers tools in a form that every provider takes, since one that is refused would fail every request.

Only the model sees that form: the chat keeps the tools' own names and schemas.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agent_magics.core import json_text
from agent_magics.core.history import HistoryItem
from agent_magics.core.messages import Reply
from agent_magics.core.parts import ToolCall
from agent_magics.models.config import tool_name
from agent_magics.models.prompt import Request
from agent_magics.tools.toolsets import as_tool_name

_TOOL = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")  # Gemini refuses a digit or a dash in front
_ARGUMENT = re.compile(r"[A-Za-z0-9_.-]{1,64}")  # Anthropic's rule
Schema = dict[str, Any]
_CHOICES = ("anyOf", "oneOf")
_NOT_AT_THE_TOP = (*_CHOICES, "allOf", "enum", "const", "not", "$ref")
_HOLD_ONE = ("items", "additionalProperties", "not", "if", "then", "else")
_HOLD_LISTS = (*_CHOICES, "allOf", "prefixItems", "items")
_HOLD_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_DEFINITIONS = ("#/$defs/", "#/definitions/")
_DEEPEST = 4


def with_portable_tools(request: Request, forced: Collection[str] = ()) -> tuple[Request, Callable[[Reply], Reply]]:
    """The request to send, and a function that puts the tools' own names back into its reply.

    `forced` has the names that the model's own settings give, which therefore can't change.
    """
    names = _aliases([name for name in map(tool_name, request.tools) if name not in forced], _TOOL, "tool_")
    arguments: dict[str, dict[str, str]] = {}
    tools = []
    for tool in request.tools:
        name = (function := dict(tool["function"]))["name"]
        if isinstance(function.get("parameters"), Mapping) and function["parameters"]:
            parameters = portable(function["parameters"])
            if renamed := _aliases(parameters["properties"], _ARGUMENT, ""):
                arguments[name], parameters = renamed, _with_arguments_renamed(parameters, renamed)
            function["parameters"] = parameters
        tools.append({**tool, "function": function | {"name": names.get(name, name)}})
    if not (names or arguments):
        return request if tools == list(request.tools) else replace(request, tools=tools), lambda reply: reply

    def with_own_names(reply: Reply) -> Reply:
        own_arguments = {name: _inverse(renamed) for name, renamed in arguments.items()}
        calls = [replace(call, name=_inverse(names).get(call.name, call.name)) for call in reply.tool_calls]
        return replace(reply, tool_calls=tuple(_with_keys(call, own_arguments.get(call.name, {})) for call in calls))

    history = [_as_sent(item, names, arguments) for item in request.history]
    return replace(request, tools=tools, history=history), with_own_names


def _aliases(names: Collection[str], rule: re.Pattern[str], prefix: str) -> dict[str, str]:
    aliases: dict[str, str] = {}
    for name in (name for name in names if not rule.fullmatch(name)):
        alias = plain if rule.fullmatch(plain := as_tool_name(name)) else as_tool_name(prefix + name)
        while alias in names or alias in aliases.values():
            alias = as_tool_name(f"_{alias}")
        aliases[name] = alias
    return aliases


def _inverse(aliases: Mapping[str, str]) -> dict[str, str]:
    return {alias: name for name, alias in aliases.items()}


def _with_arguments_renamed(parameters: dict[str, Any], aliases: Mapping[str, str]) -> dict[str, Any]:
    """Renames arguments to their aliases. An alias may be meaningless, so its description starts with the real name."""
    parameters, properties = _without_inner_references(parameters), {}
    for name, schema in parameters["properties"].items():
        if name in aliases and isinstance(schema, dict):
            schema = schema | {"description": f"{name}. {schema.get('description', '')}".strip()}
        properties[aliases.get(name, name)] = schema
    required = [aliases.get(name, name) for name in parameters.get("required", ())]
    return parameters | {"properties": properties, "required": required}


def _with_keys(call: ToolCall, keys: Mapping[str, str]) -> ToolCall:
    try:
        given = json_text.decode_arguments(call.arguments) if keys else {}
    except ValueError:
        return call  # the tool call's effect reports this to the model
    if not given.keys() & keys.keys():
        return call
    return replace(call, arguments=json_text.as_json({keys.get(key, key): value for key, value in given.items()}))


def _as_sent(item: HistoryItem, names: Mapping[str, str], arguments: Mapping[str, Mapping[str, str]]) -> HistoryItem:
    message = item.message
    if not (message.tool_calls or message.tool_results):
        return item
    calls = [_with_keys(call, arguments.get(call.name, {})) for call in message.tool_calls]
    sent = replace(
        message,
        tool_calls=tuple(replace(call, name=names.get(call.name, call.name)) for call in calls),
        tool_results=tuple(
            replace(result, name=names.get(result.name, result.name)) for result in message.tool_results
        ),
    )
    return replace(item, message=sent)


def portable(parameters: Mapping[str, Any]) -> Schema:
    """The schema in a form that providers accept. If it had to change, it may allow more; the tool checks the rest."""
    schema = dict(parameters)
    if any(key in schema for key in _NOT_AT_THE_TOP):
        whole = _without_inner_references(schema)
        schema = _as_one_object(whole, whole)
    schema["type"] = "object"
    if not isinstance(schema.get("properties"), Mapping):
        schema["properties"] = {}
    return _everywhere(schema, _mended)


def _without_inner_references(schema: Schema, root: Schema | None = None, depth: int = 0) -> Schema:
    """Inlines references to the schema's own arguments, which would dangle once those are moved or renamed."""
    whole = root or schema

    def resolved(node: Schema) -> Schema:
        if not (isinstance(to := node.get("$ref"), str) and to.startswith("#/")) or to.startswith(_DEFINITIONS):
            return node
        target = _without_inner_references(_target(whole, to), whole, depth + 1) if depth < _DEEPEST else {}
        return target | {key: value for key, value in node.items() if key != "$ref"}

    return _everywhere(schema, resolved)


def _everywhere(schema: Mapping[str, Any], change: Callable[[Schema], Schema]) -> Schema:
    """A copy in which every schema is changed, the inner ones first."""

    def inner(value: Any) -> Any:
        return _everywhere(value, change) if isinstance(value, Mapping) else value

    node = dict(schema)
    for key, value in schema.items():
        if key in _HOLD_NAMED and isinstance(value, Mapping):
            node[key] = {name: inner(one) for name, one in value.items()}
        elif key in _HOLD_LISTS and isinstance(value, list):
            node[key] = [inner(one) for one in value]
        elif key in _HOLD_ONE:
            node[key] = inner(value)
    return change(node)


def _mended(node: Schema) -> Schema:
    if isinstance(node.get("items"), list):  # an older draft's way to write a tuple
        node["prefixItems"] = node.pop("items")
    kinds = node["type"] if isinstance(node.get("type"), list) else [node.get("type")]
    if "array" in kinds and not isinstance(node.get("items"), Mapping):
        node["items"] = _any_of(_listed(node, "prefixItems"))
    if "required" in node and not isinstance(node["required"], list | tuple):
        del node["required"]
    if isinstance(properties := node.get("properties"), dict):
        node["properties"] = properties | {name: {} for name in _required(node) if name not in properties}
    return node


def _target(root: Schema, reference: str) -> Schema:
    found: Any = root
    for step in (one.replace("~1", "/").replace("~0", "~") for one in reference.split("/")[1:]):
        if isinstance(found, list):
            found = {str(place): one for place, one in enumerate(found)}
        found = found.get(step) if isinstance(found, Mapping) else None
    return dict(found) if isinstance(found, Mapping) and reference.startswith("#/") else {}


def _listed(node: Schema, key: str) -> list[Schema]:
    return [one for one in node[key] if isinstance(one, dict)] if isinstance(node.get(key), list) else []


def _required(node: Schema) -> list[str]:
    names = node.get("required")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list | tuple) else []


def _properties(node: Schema) -> Schema:
    return node["properties"] if isinstance(node.get("properties"), dict) else {}


def _any_of(schemas: Sequence[Any]) -> Any:
    distinct = [one for place, one in enumerate(schemas) if one not in schemas[:place]]
    return {"anyOf": distinct} if len(distinct) > 1 else distinct[0] if distinct else {}


def _as_one_object(node: Schema, root: Schema, depth: int = 0) -> Schema:
    """Flattens alternatives into one object schema with all their arguments. Its description says which go together."""
    flat = {key: value for key, value in node.items() if key not in _NOT_AT_THE_TOP}
    if depth > _DEEPEST:
        return flat
    parts = _listed(node, "allOf") + ([_target(root, node["$ref"])] if isinstance(node.get("$ref"), str) else [])
    parts = [flat, *(_as_one_object(part, root, depth + 1) for part in parts)]
    for key in _CHOICES:
        if choices := [_as_one_object(one, root, depth + 1) for one in _listed(node, key) if one.get("type") != "null"]:
            parts.append(_either(choices))
    properties: Schema = {}
    for name, one in (pair for part in parts for pair in _properties(part).items()):
        known = properties.get(name, {})
        properties[name] = one | known if isinstance(one, dict) and isinstance(known, dict) else one
    required = list(dict.fromkeys(name for part in parts for name in _required(part)))
    description = " ".join(str(part["description"]) for part in parts if part.get("description"))
    return (
        flat | {"properties": properties, "required": required} | ({"description": description} if description else {})
    )


def _either(choices: list[Schema]) -> Schema:
    names = dict.fromkeys(name for choice in choices for name in _properties(choice))
    sets = dict.fromkeys(f"({', '.join(_in_words(choice)) or 'none'})" for choice in choices)
    return {
        "properties": {
            name: _any_of([_properties(one)[name] for one in choices if name in _properties(one)]) for name in names
        },
        "required": [name for name in _required(choices[0]) if all(name in _required(one) for one in choices)],
        "description": f"Give one of these sets of arguments: {' or '.join(sets)}." if len(sets) > 1 else "",
    }


def _in_words(choice: Schema) -> list[str]:
    words = []
    for name, one in (dict.fromkeys(_required(choice), True) | _properties(choice)).items():
        fixed = f" = {one['const']!r}" if isinstance(one, dict) and "const" in one else ""
        words.append(f"{name}{fixed}" if name in _required(choice) else f"optionally {name}{fixed}")
    return words
