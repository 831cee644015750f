"""What a model is given of an MCP tool's result. A link stays text: nothing is fetched or read from a file."""

from __future__ import annotations

import base64
import contextlib
import json
from dataclasses import replace
from typing import Any

from agent_magics.core import pictures
from agent_magics.core.errors import UsageError
from agent_magics.core.parts import Picture, Text, ToolResult


def as_tool_result(result: Any) -> ToolResult:
    parts = [_part(block) for block in result.content]
    texts, fields = [block.text for block in result.content if block.type == "text"], result.structured_content
    if fields is not None and not _is_said_in(texts, fields):
        parts.append(Text(json.dumps(fields, ensure_ascii=False)))
    return replace(ToolResult.of("", "", parts), is_error=bool(result.is_error))


def _is_said_in(texts: list[str], fields: Any) -> bool:
    """Whether the text blocks already hold the structured result, which may be wrapped as {"result": ...}."""
    values: list[Any] = []
    for text in texts:
        values.append(text)
        with contextlib.suppress(ValueError, RecursionError):
            values[-1] = json.loads(text)
    plain = fields["result"] if isinstance(fields, dict) and fields.keys() == {"result"} else fields
    return bool(texts) and (fields in values or plain in (*values, *texts, values, texts))


def _part(block: Any) -> Text | Picture:
    inner = block.resource if block.type == "resource" else block
    if isinstance(text := getattr(inner, "text", None), str):
        return Text(text)
    if block.type == "resource_link":
        return Text(f"{block.name}: {block.uri} {block.description or ''}".strip())
    if not (kind := getattr(inner, "mime_type", None) or "unknown").startswith("image/"):
        return Text(f"(The tool also sent data of the type {kind}, which can't be passed on.)")
    try:
        return pictures.from_bytes(base64.b64decode(getattr(inner, "data", None) or inner.blob), "The tool's picture")
    except (UsageError, ValueError) as error:
        return Text(f"(The tool also sent a picture that can't be read: {error})")
