"""Tools for models that have none of their own: the model answers in JSON, which becomes a call."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from agent_magics.models.prompt import Request

Tools = Sequence[Mapping[str, Any]]


def guidance(tools: Tools) -> str:
    lines = ["You have these tools:"]
    for tool in tools:
        function = tool["function"]
        parameters = function.get("parameters", {})
        lines.append(f"- {function['name']}: {function.get('description', '')}")
        for name, schema in parameters.get("properties", {}).items():
            details = {key: value for key, value in schema.items() if key not in ("type", "description")}
            words = [schema.get("description", ""), json.dumps(details) if details else ""]
            lines.append(f"    {name} ({schema.get('type', 'value')}) {' '.join(words)}".rstrip())
        if "$defs" in parameters:
            lines.append(f"    where $defs is {json.dumps(parameters['$defs'])}")
    lines.append(
        'To use one, answer only with {"tool": NAME, "arguments": {...}}. '
        'When you need no tool, or have its result, answer only with {"reply": TEXT}.'
    )
    return "\n".join(lines)


def schema(request: Request, tool_choice: Any) -> dict[str, Any]:
    """One call, or the reply."""
    choices: list[dict[str, Any]] = []
    definitions: dict[str, Any] = {}
    for tool in request.tools:
        arguments = {"type": "object", "properties": {}, **tool["function"].get("parameters", {})}
        definitions |= arguments.pop("$defs", {})
        choices.append(_record(tool={"const": tool["function"]["name"]}, arguments=arguments))
    reply = dict(request.schema or {"type": "string"})
    definitions |= reply.pop("$defs", {})
    allowed = {"required": choices, "none": [_record(reply=reply)]}.get(
        str(tool_choice), [*choices, _record(reply=reply)]
    )
    return {"anyOf": allowed, "$defs": definitions}


def _record(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def read(content: str) -> tuple[str, dict[str, Any] | None]:
    """The text of the reply, and the call's function if it made one."""
    text = re.sub(r"\A```(?:json)?|```\Z", "", content.strip()).strip()
    for ending in ("", '"}'):  # the token limit may have cut the reply short
        try:
            answer = json.loads(text + ending, strict=False)
        except (ValueError, RecursionError):
            continue
        if isinstance(answer, dict) and isinstance(answer.get("tool"), str):
            arguments = json.dumps(answer.get("arguments", {}), ensure_ascii=False)
            return "", {"name": answer["tool"], "arguments": arguments}
        if isinstance(answer, dict) and "reply" in answer:
            reply = answer["reply"]
            return reply if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False), None
    return content, None
