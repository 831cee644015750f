"""What agents say, and the record of a chat."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

from agent_magics.splices import Splice

Source: TypeAlias = Literal["opening", "model", "human", "code", "tool", "nested", "custom", "auto"]
Origin: TypeAlias = Literal["live", "cached", "replayed"]
StepKind: TypeAlias = Literal["reply", "summary", "speaker", "code", "answer", "pick"]
StopReason: TypeAlias = Literal[
    "max_turns",
    "stop_message",
    "reply_limit",
    "no_reply",
    "stalled",
    "human_exit",
    "no_human",
    "budget",
    "interrupted",
    "error",
]
_CLOSING_STOP_WORD = re.compile(
    r"""(?:(?<![^\s.!?。！？])[*_"'“‘«「(\[<]{1,3}|(?<!`)`)?TERMINATE[*_`"'”’»」)\]>.!。！…]*(?P<space>\s*)\Z"""
)


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str

    def as_dict(self) -> dict[str, Any]:
        return {"id": self.id, "function": {"arguments": self.arguments, "name": self.name}, "type": "function"}


@dataclass(frozen=True, slots=True)
class ToolResult:
    call_id: str
    name: str
    content: str


@dataclass(frozen=True, slots=True)
class File:
    """A file that generated code made or changed. Only a small one carries its `data`."""

    name: str
    size: int
    data: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class CodeRun:
    """What came of running the code blocks of one message."""

    exit_code: int
    outputs: tuple[str, ...]
    files: tuple[File, ...] = ()
    hints: tuple[str, ...] = ()
    """For the person, not the model: which option would allow what was blocked."""
    isolated: bool = True
    values: str = field(default="{}", repr=False)
    """The variables named by `--get`, as JSON."""

    @property
    def output(self) -> str:
        return "".join(self.outputs)

    @property
    def any_succeeded(self) -> bool:
        """The first block that fails is the last to run."""
        return not self.exit_code or len(self.outputs) > 1


@dataclass(frozen=True, slots=True)
class Preview:
    """A look at some data that generated code is given."""

    code: str
    """Python that gets at the data, from which a model sees how to."""
    facts: str


@dataclass(frozen=True, slots=True)
class Usage:
    model: str
    prompt_tokens: int
    completion_tokens: int
    cost: float | None
    origin: Origin = "live"
    stand_in_cost: float = field(default=0.0, repr=False, compare=False)
    """What the budget counted, where a paid model's price is unknown. It is not stored."""


@dataclass(frozen=True, slots=True)
class Reply:
    """What a model answered."""

    content: str | None
    usage: Usage
    tool_calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    truncated: bool = False
    echo: str = ""
    """Opaque fields that the provider wants back with the tool results, as JSON."""
    prompt: Splice | None = field(default=None, repr=False, compare=False)


@dataclass(slots=True)
class Message:
    name: str
    content: str | None
    source: Source = "opening"
    recipient: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    tool_calls: tuple[ToolCall, ...] = ()
    tool_results: tuple[ToolResult, ...] = ()
    code: CodeRun | None = None
    origin: Origin = "live"
    aside: bool = False
    """Part of the speaker's own work with its tools, which the others don't hear."""
    depth: int = 0
    """How many chats lie around the one that this was said in."""
    reply: Reply | None = field(default=None, repr=False)

    @property
    def reasoning(self) -> str:
        return self.reply.reasoning if self.reply else ""

    @property
    def truncated(self) -> bool:
        return bool(self.reply and self.reply.truncated)

    @property
    def cached(self) -> bool:
        return self.origin == "cached"

    @property
    def replayed(self) -> bool:
        return self.origin == "replayed"


class Entry(dict[str, Any]):
    """One item of an agent's history: classic AutoGen's dict, which also knows its typed message."""

    __slots__ = ("message",)

    def __init__(self, message: Message, *, own: bool, in_group: bool = False) -> None:
        self.message = message
        self["content"] = message.content
        self["role"] = "assistant" if own or message.tool_calls else "user"
        if message.tool_calls:
            self["tool_calls"] = [call.as_dict() for call in message.tool_calls]
        if message.tool_results:
            self["tool_responses"] = [
                {"tool_call_id": result.call_id, "role": "tool", "content": result.content}
                for result in message.tool_results
            ]
        if message.source == "tool":
            self["role"] = "tool"
        if in_group or not message.tool_calls:
            self["name"] = message.name

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def plain(history: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A copy of a history that later chats can't change."""
    return [
        copy.deepcopy(dict(entry)) if "tool_calls" in entry or "tool_responses" in entry else dict(entry)
        for entry in history
    ]


def message_of(entry: dict[str, Any]) -> Message | None:
    """Users may put plain dicts in a history; those have no typed message."""
    return entry.message if isinstance(entry, Entry) else None


@dataclass(frozen=True, slots=True)
class Step:
    """One answer from the outside world (a model, the executor, the person or chance) and its question."""

    kind: StepKind
    agent: str
    question: Splice
    outcome: Reply | CodeRun | str


@dataclass(eq=False)
class ChatLog:
    """All that happened in one chat, or in one reply outside any chat."""

    title: str
    is_chat: bool = True
    silent: bool = False
    parent: ChatLog | None = field(default=None, repr=False)
    trail: list[Message | ChatLog] = field(default_factory=list)
    """Its own messages and the chats nested in it, in order."""
    steps: list[Step] = field(default_factory=list)
    """Its own steps and those of nested chats."""
    history: list[dict[str, Any]] = field(default_factory=list)
    human_input: list[str] = field(default_factory=list)
    summary: Any = ""
    stop_reason: StopReason = "error"
    detail: str = ""
    """More about the stop, such as the error's line."""
    turns: int = 0
    seconds: float = 0.0
    folders: dict[str, Path] = field(default_factory=dict)
    """Where each made file lies. Empty in a loaded chat."""
    item: str = ""
    """The `--each` item, as a JSON object of columns."""

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0

    def lineage(self) -> Iterator[ChatLog]:
        log: ChatLog | None = self
        while log:
            yield log
            log = log.parent

    @property
    def messages(self) -> list[Message]:
        return [message for item in self.trail for message in (item.messages if isinstance(item, ChatLog) else [item])]

    @property
    def usages(self) -> list[Usage]:
        return [step.outcome.usage for step in self.steps if isinstance(step.outcome, Reply)]

    @property
    def files(self) -> list[File]:
        """The newest version of each file that its code made."""
        made = (file for message in self.messages if message.code for file in message.code.files)
        return list({file.name: file for file in made}.values())


def total_cost(usages: list[Usage]) -> float | None:
    """None if any price is unknown."""
    costs = [usage.cost for usage in usages if usage.cost is not None]
    return sum(costs) if len(costs) == len(usages) else None


def paid(usages: list[Usage]) -> list[Usage]:
    return [usage for usage in usages if usage.origin == "live"]


def without_stop_word(text: str) -> str:
    """Also without the quotes or emphasis around a closing TERMINATE, and the punctuation after it."""
    if found := _CLOSING_STOP_WORD.search(text, max(len(text) - 300, 0)):
        text = text[: found.start()] + found["space"]
    return text.replace("TERMINATE", "")
