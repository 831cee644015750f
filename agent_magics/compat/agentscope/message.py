"""AgentScope's message and a tool's response, with their content blocks, which are plain dicts."""

from __future__ import annotations

import datetime
import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agent_magics.core.content import read_content, read_tool_content
from agent_magics.core.errors import UsageError
from agent_magics.core.json_text import as_json
from agent_magics.core.messages import Message
from agent_magics.core.parts import Picture, PlanStep, ToolCall, ToolResult, pictures_in
from agent_magics.core.redaction import clean

Block = dict[str, Any]
ContentBlock = ThinkingBlock = ToolUseBlock = ToolResultBlock = AudioBlock = VideoBlock = dict


class TextBlock(dict[str, Any]):
    """A dict that holds one piece of text in a message.

    Example:
        >>> TextBlock(type="text", text="Hello.")
    """


class ImageBlock(dict[str, Any]):
    """A dict that holds one picture in a message, or in a tool's response.

    Example:
        >>> ImageBlock(type="image", source=URLSource(type="url", url="chart.png"))
    """


class URLSource(dict[str, Any]):
    """A dict that says where a picture is: a file's path, or a web address.

    Example:
        >>> URLSource(type="url", url="chart.png")
    """


class Base64Source(dict[str, Any]):
    """A dict that holds a picture's bytes.

    Example:
        >>> Base64Source(type="base64", media_type="image/png", data=base64.b64encode(png).decode())
    """


def timestamp_now() -> str:
    return datetime.datetime.now().isoformat(" ", "milliseconds")


class Msg:
    """A message between AgentScope's agents.

    Args:
        name: Who says it.
        content: Text, or a list of blocks.
        role: "user", "assistant" or "system".
        metadata: Anything else, such as the fields of a structured reply.
        timestamp: When it was made. By default, now.
        invocation_id: For your own use.

    Example:
        >>> Msg("ann", "Hello.", "user")
    """

    def __init__(
        self,
        name: str,
        content: str | Sequence[Block],
        role: str,
        metadata: dict[str, Any] | None = None,
        timestamp: str | None = None,
        invocation_id: str | None = None,
    ) -> None:
        if role not in ("user", "assistant", "system"):
            raise UsageError(f'A Msg\'s role is "user", "assistant" or "system", not {role!r:.40}.')
        if not isinstance(content, str | list):
            raise UsageError(f"A Msg's content is text or a list of blocks, not a {type(content).__name__}.")
        if isinstance(content, list) and (odd := [one for one in content if not isinstance(one, Mapping)]):
            raise UsageError(f'A Msg\'s list holds blocks, like TextBlock(type="text", text="Hi"), not {odd[0]!r:.40}.')
        self.name, self.content, self.role, self.invocation_id = name, content, role, invocation_id
        self.metadata: dict[str, Any] | None = metadata or {}
        self.id = uuid.uuid4().hex
        self.timestamp = timestamp or timestamp_now()

    def to_dict(self) -> dict[str, Any]:
        """The message as plain data."""
        return {key: getattr(self, key) for key in ("id", "name", "role", "content", "metadata", "timestamp")}

    @classmethod
    def from_dict(cls, json_data: dict[str, Any]) -> Msg:
        """A message from plain data.

        Args:
            json_data: What `to_dict` gave.
        """
        msg = cls(*(json_data.get(key) for key in ("name", "content", "role", "metadata", "timestamp")))  # type: ignore[arg-type]
        msg.id = json_data.get("id", msg.id)
        return msg

    def get_content_blocks(self, block_type: str | Sequence[str] | None = None) -> list[Block]:
        """Its content as a list of blocks.

        Args:
            block_type: Keeps only those of this type, such as "text", or of these types.
        """
        blocks = [text_block(self.content)] if isinstance(self.content, str) else self.content
        wanted = [block_type] if isinstance(block_type, str) else block_type
        return [block for block in blocks if wanted is None or block.get("type") in wanted]

    def has_content_blocks(self, block_type: str | None = None) -> bool:
        """Whether it has any block.

        Args:
            block_type: Counts only those of this type.
        """
        return bool(self.get_content_blocks(block_type))

    def get_text_content(self, separator: str = "\n") -> str | None:
        """Its text, or None if it has none.

        Args:
            separator: What goes between two blocks of text.
        """
        texts = [block["text"] for block in self.get_content_blocks("text")]
        return separator.join(texts) if texts else None

    def __repr__(self) -> str:
        return f"Msg(name={self.name!r}, content={self.content!r}, role={self.role!r}, metadata={self.metadata!r})"


def text_block(text: str) -> Block:
    return {"type": "text", "text": text}


def image_block(picture: Picture) -> Block:
    return {"type": "image", "source": {"type": "base64", "media_type": picture.media_type, "data": picture.in_base64}}


def listed(msgs: Msg | Sequence[Msg] | None) -> list[Msg]:
    found = list(msgs) if isinstance(msgs, list | tuple) else [msgs]
    for msg in found:
        if not isinstance(msg, Msg | None):
            raise UsageError(f'Expected a Msg, like Msg("user", "Hello", "user"), not {msg!r:.60}.')
    return [msg for msg in found if isinstance(msg, Msg)]


def blocks_of(message: Message) -> list[Block]:
    blocks = [text_block(message.content)] if message.content else []
    blocks += map(image_block, message.pictures)
    return [*blocks, *map(call_block, message.tool_calls)]


def call_block(call: ToolCall) -> Block:
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        arguments = {}
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def tool_call_of(block: Block) -> ToolCall:
    return ToolCall(str(block.get("id", "")), block["name"], as_json(block.get("input") or {}))


def shown_as(msg: Msg) -> Message:
    """All of it that a card can show."""
    results = [
        ToolResult.of(str(block.get("id", "")), block.get("name", ""), read_tool_content(block["output"]))
        for block in msg.get_content_blocks("tool_result")
    ]
    calls, said = map(tool_call_of, msg.get_content_blocks("tool_use")), msg.get_content_blocks(("text", "image"))
    content = read_content(said) if said or not results else ()
    return Message(clean(msg.name), source="tool" if results else "custom", parts=(*content, *calls, *results))


def msgs_of(message: Message) -> Iterator[Msg]:
    """Each tool result is a message of its own."""
    if not message.tool_results:
        yield Msg(message.name, blocks_of(message), "assistant", message.metadata)
    for result in message.tool_results:
        block = {"type": "tool_result", "id": result.call_id, "name": result.name}
        yield Msg("system", [{**block, "output": response_of(result).content}], "system")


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
    plan: tuple[PlanStep, ...] = ()

    def as_tool_result(self) -> ToolResult:
        return replace(super().as_tool_result(), is_error=self.is_error, note=self.note, plan=self.plan)


def response_of(result: ToolResult) -> ToolResponse:
    blocks = [text_block(result.content), *map(image_block, pictures_in([result]))]
    return LabelledResponse(blocks, is_error=result.is_error, note=result.note, plan=result.plan)


def saying(text: str) -> ToolResponse:
    return ToolResponse([text_block(text)])


def failure(why: str) -> ToolResponse:
    return LabelledResponse([text_block(f"Error: {why}")], is_error=True)
