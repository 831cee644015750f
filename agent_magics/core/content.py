"""Reads what a program passes as a message's content: any value, or a list of texts, pictures and blocks.

A block is a dict in the form of OpenAI and AutoGen, or of Anthropic and AgentScope.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from agent_magics.core import limits, pictures
from agent_magics.core.errors import UsageError
from agent_magics.core.json_text import as_json
from agent_magics.core.parts import Picture, Text

Content = tuple[Text | Picture, ...]
_PICTURE_BLOCKS = ("image", "image_url", "input_image")


def read_content(given: Any) -> Content:
    parts: list[Text | Picture] = []
    for piece in [] if given is None else given if isinstance(given, list) else [given]:
        part = _listed_part(piece) if isinstance(given, list) else _part(piece)
        if isinstance(part, Text) and parts and isinstance(last := parts[-1], Text):
            parts[-1] = Text(f"{last.text}\n{part.text}")
        else:
            parts.append(part)
    limits.check_message("".join(part.text for part in parts if isinstance(part, Text)))
    return tuple(parts) if parts or given is None else (Text(""),)


def read_tool_content(given: Any) -> Content:
    """Reads a tool's output. It may be untrusted, so a picture given by path or URL stays text and isn't fetched."""
    if isinstance(given, list):
        given = [as_json(piece) if names_picture(piece) else piece for piece in given]
    return read_content(given)


def is_picture_block(value: Any) -> bool:
    kind = value.get("type") if isinstance(value, Mapping) else None
    is_block = isinstance(kind, str) and kind in _PICTURE_BLOCKS
    return is_block and bool(value.get("image_url") or isinstance(value.get("source"), Mapping))


def as_blocks(content: Content) -> list[dict[str, Any]]:
    """The content as a list of blocks in the format of OpenAI and AutoGen."""
    return [
        {"type": "text", "text": part.text}
        if isinstance(part, Text)
        else {"type": "image_url", "image_url": {"url": part.data_url}}
        for part in content
    ]


def _part(value: Any) -> Text | Picture:
    return pictures.from_value(value) if pictures.is_picture(value) else Text(str(value))


def _listed_part(piece: Any) -> Text | Picture:
    if isinstance(piece, str) or pictures.is_picture(piece):
        return _part(piece)
    if isinstance(piece, Mapping) and isinstance(piece.get("text"), str):
        return Text(piece["text"])
    if not is_picture_block(piece):
        raise UsageError(
            f"A message's list holds texts and pictures, and {piece!r:.60} is neither. "
            "Sound and video are not supported: describe them in words."
        )
    source = _source_of(piece)
    return pictures.from_value(source) if pictures.is_picture(source) else pictures.from_address(str(source))


def _source_of(block: Mapping[str, Any]) -> Any:
    source = block.get("image_url") or block["source"]
    return source.get("url") or f"data:;base64,{source.get('data')}" if isinstance(source, Mapping) else source


def holds_picture(value: Any) -> bool:
    """Whether the value is a picture block that embeds its data, rather than giving a path or URL."""
    source = is_picture_block(value) and _source_of(value)
    return pictures.is_picture(source) or (isinstance(source, str) and source.startswith("data:"))


def names_picture(value: Any) -> bool:
    return is_picture_block(value) and not holds_picture(value)
