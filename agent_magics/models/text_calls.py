"""Tool calls that a model wrote as text, which its server did not take for calls."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from typing import Any

from agent_magics.core import json_text

_WRAPPING = re.compile(r"\s*(?:</?(?:tool_call|function_call|tools)>|\[TOOL_CALLS\]|<\|python_tag\|>|```\w*|[,;])?\s*")
_ARGUMENTS = ("arguments", "parameters", "args")


def read(content: str, offered: Collection[str]) -> list[dict[str, str]]:
    """Each call's function, if the whole reply is calls of offered tools. A call amid prose may be just an example."""
    written: list[Any] = []
    position, decoder = 0, json.JSONDecoder(strict=False)
    while position < len(content):
        if (wrapping := _WRAPPING.match(content, position)) and wrapping[0]:
            position = wrapping.end()
            continue
        try:
            value, position = decoder.raw_decode(content, position)
        except (ValueError, RecursionError):
            return []
        written += value if isinstance(value, list) else [value]
    functions = [function for value in written if (function := _function(value, offered))]
    return functions if len(functions) == len(written) else []


def _function(value: Any, offered: Collection[str]) -> dict[str, str] | None:
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if not isinstance(value, dict) or not value.keys() <= {"name", "tool", "type", "id", *_ARGUMENTS}:
        return None
    name, given = value.get("name", value.get("tool")), [value[key] for key in _ARGUMENTS if key in value]
    if not (isinstance(name, str) and name in offered and given):
        return None
    try:
        arguments = json_text.decode_arguments(json.dumps(given[0]))
    except ValueError:
        return None
    return {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
