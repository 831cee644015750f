"""Offers tools in a form that every provider takes. Only the model sees it: the chat keeps the tools' own names."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from agent_magics.core import json_text
from agent_magics.core.history import HistoryItem
from agent_magics.core.messages import Reply
from agent_magics.core.parts import ToolCall
from agent_magics.models.config import tool_name
from agent_magics.models.prompt import Request
from agent_magics.tools.portable import portable, without_inner_references
from agent_magics.tools.toolsets import as_tool_name

_TOOL = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")  # Gemini refuses a digit or a dash in front
_ARGUMENT = re.compile(r"[A-Za-z0-9_.-]{1,64}")  # Anthropic's rule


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
    parameters, properties = without_inner_references(parameters), {}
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
