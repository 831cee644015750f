"""What AgentScope's tools give back."""

from __future__ import annotations

import uuid
from dataclasses import dataclass, field, replace
from typing import Any

from agent_magics.compat.agentscope.message import Block, image_block, text_block
from agent_magics.core.content import read_tool_content
from agent_magics.core.parts import ToolResult, pictures_in


@dataclass
class ToolResponse:
    """What one of a toolkit's tools gives back. A tool may also return any plain value.

    Args:
        content: Its blocks of text and pictures, which the model is sent.
        metadata: For your own code. The model doesn't see it.
        stream: Whether it is one of several from a generator.
        is_last: Whether it is the last of those.
        is_interrupted: Whether the tool was cut short.
        id: For your own use.

    Example:
        >>> ToolResponse(content=[TextBlock(type="text", text="It is 12 degrees.")])
    """

    content: list[Block]
    metadata: dict[str, Any] | None = None
    stream: bool = False
    is_last: bool = True
    is_interrupted: bool = False
    id: str = field(default_factory=lambda: uuid.uuid4().hex, repr=False, compare=False)

    def __str__(self) -> str:
        return self.as_tool_result().content

    def as_tool_result(self) -> ToolResult:
        """Its text and pictures, for the engine."""
        return ToolResult.of("", "", read_tool_content(self.content))


@dataclass(repr=False)
class LabelledResponse(ToolResponse):
    """One that also has what the engine tells the person about a result."""

    is_error: bool = False
    note: str = ""

    def as_tool_result(self) -> ToolResult:
        return replace(super().as_tool_result(), is_error=self.is_error, note=self.note)


def response_of(result: ToolResult) -> ToolResponse:
    blocks = [text_block(result.content), *map(image_block, pictures_in([result]))]
    return LabelledResponse(blocks, is_error=result.is_error, note=result.note)


def saying(text: str) -> ToolResponse:
    return ToolResponse([text_block(text)])


def failure(why: str) -> ToolResponse:
    return LabelledResponse([text_block(f"Error: {why}")], is_error=True)
