"""The layout of format 1. It never changes."""

from __future__ import annotations

from typing import Literal

from typing_extensions import TypedDict

from agent_magics.core.chat_log import StopReason
from agent_magics.core.messages import Origin, Source
from agent_magics.storage.layout import Amount, Count, Day


class Text(TypedDict):
    base: Count | None
    keep: Count
    add: str


class ToolCall(TypedDict):
    id: str
    name: str
    arguments: str


class ToolResult(TypedDict):
    call_id: str
    name: str
    content: str


class Reply(TypedDict):
    content: str | None
    tool_calls: list[ToolCall]
    reasoning: str
    truncated: bool
    echo: str
    prompt: Count | None
    model: str
    prompt_tokens: Count
    completion_tokens: Count
    cost: Amount | None
    origin: Origin


class File(TypedDict):
    name: str
    size: Count
    data: Count | None


class CodeRun(TypedDict):
    exit_code: int
    outputs: list[str]
    files: list[File]
    hints: list[str]
    isolated: bool
    values: str


class Message(TypedDict):
    name: str
    content: str | None
    source: Source
    recipient: str
    metadata: str
    tool_calls: list[ToolCall]
    tool_results: list[ToolResult]
    code: Count | None
    reply: Count | None
    origin: Origin
    aside: bool


class Step(TypedDict):
    kind: Literal["reply", "summary", "speaker", "code", "answer", "pick"]
    agent: str
    question: Count
    outcome: Count | str


class Chat(TypedDict):
    title: str
    is_chat: bool
    silent: bool
    trail: list[Message | Chat]
    steps: list[Count]
    history: str
    human_input: list[str]
    summary: str
    stop_reason: StopReason
    detail: str
    turns: Count
    seconds: Amount
    item: str


class Recording(TypedDict):
    format: int
    day: Day
    texts: list[Text]
    blobs: list[str]
    replies: list[Reply]
    code_runs: list[CodeRun]
    steps: list[Step]
    chats: list[Chat]
