"""Format 1, as `docs/recordings.md` describes it. Released files must keep opening: add, never change."""

from __future__ import annotations

from typing import Annotated, TypeAlias

from pydantic import Field
from typing_extensions import TypedDict

from agent_magics.messages import Origin, Source, StepKind, StopReason

Count: TypeAlias = Annotated[int, Field(ge=0, lt=2**53)]
Amount: TypeAlias = Annotated[float, Field(ge=0, allow_inf_nan=False)]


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
    kind: StepKind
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
    day: Annotated[str, Field(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$")]
    texts: list[Text]
    blobs: list[str]
    replies: list[Reply]
    code_runs: list[CodeRun]
    steps: list[Step]
    chats: list[Chat]
