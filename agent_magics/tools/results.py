"""What a model is given of the value that a tool returns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pydantic

from agent_magics.core import pictures, value_text
from agent_magics.core.content import holds_picture, read_content
from agent_magics.core.parts import ToolResult


def as_tool_result(value: Any) -> ToolResult:
    """Converts a tool's return value. A picture may be the value itself, or an item of its list, tuple or dict."""
    if isinstance(value, ToolResult):
        return value
    if isinstance(value, pydantic.BaseModel):
        return ToolResult("", "", value.model_dump_json())
    if hasattr(type(value), "as_tool_result"):
        own: ToolResult = value.as_tool_result()
        return own
    if _is_picture(value):
        value = [value]
    elif isinstance(value, Mapping) and (found := [item for item in value.values() if _is_picture(item)]):
        value = [{key: "(attached)" if _is_picture(item) else item for key, item in value.items()}, *found]
    if not (isinstance(value, list | tuple) and any(map(_is_picture, value))):
        return ToolResult("", "", result_text(value))
    pieces = [item if _is_picture(item) or _is_text_block(item) else result_text(item) for item in value]
    return ToolResult.of("", "", read_content(pieces))


def result_text(value: Any) -> str:
    try:
        return value_text.as_text(value, in_json=True)
    except value_text.HasNoText as kind:
        return f"The tool ran, but what it returned is or holds a {kind}, which has no text."


def _is_picture(value: Any) -> bool:
    return pictures.is_picture(value) or (holds_picture(value) and len(value) == 2)


def _is_text_block(value: Any) -> bool:
    return isinstance(value, Mapping) and value.keys() == {"type", "text"} and isinstance(value["text"], str)
