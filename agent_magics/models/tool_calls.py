"""Reads a reply's tool calls: those that are streamed in pieces, and those that a model wrote as text."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from agent_magics.core import json_text

_WRAPPING = re.compile(r"\s*(?:</?(?:tool_call|function_call|tools)>|\[TOOL_CALLS\]|<\|python_tag\|>|```\w*|[,;])?\s*")
_ARGUMENTS = ("arguments", "parameters", "args")


@dataclass
class PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    opaque: dict[str, Any] = field(default_factory=dict)
    """Fields that the provider wants back with the call."""

    @property
    def whole_arguments(self) -> str:
        """The call's arguments, without the duplicate that some servers send after the pieces."""
        text = "".join(self.arguments)
        if self.arguments[1:] and _parsed(text) is None:
            last = self.arguments[-1]
            if _parsed(last) is not None and last.startswith(text.removesuffix(last)):
                return last
        with contextlib.suppress(ValueError, RecursionError):
            first, end = json.JSONDecoder().raw_decode(text)
            if (second := _parsed(text[end:])) is not None and first in (second, {}):
                return text[end:].strip()
        return text


def without_repeats(calls: Sequence[PartialCall]) -> list[PartialCall]:
    """Merges the pieces of a call that came at several indexes. Different calls that share an id stay apart."""
    distinct: list[PartialCall] = []
    latest: dict[str, PartialCall] = {}
    for call in calls:
        if (earlier := latest.get(str(call.id))) and call.id and _goes_on_with(earlier, call):
            earlier.name = earlier.name or call.name
            earlier.arguments += call.arguments
            earlier.opaque |= call.opaque
        else:
            distinct.append(call)
            latest[str(call.id)] = call
    return distinct


def _goes_on_with(earlier: PartialCall, call: PartialCall) -> bool:
    if earlier.name and call.name and earlier.name != call.name:
        return False
    before, now = _parsed(earlier.whole_arguments), _parsed(call.whole_arguments)
    return not (before and now) or before == now


def _parsed(text: str) -> dict[str, Any] | None:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return None


def written_as_text(content: str, offered: Collection[str]) -> list[dict[str, str]]:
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
