"""The parts of a message. Making a part masks any API key in its text, so no message ever holds one."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from agent_magics.core.changes import FileChange
from agent_magics.core.redaction import clean, without_assigned_keys

DECLINED = "declined"
"""The note on the result of a tool call that the person refused."""
UNTIL = "--until"
"""The name on the result of the command that must pass before a turn ends. No call by a model goes with it."""
StepStatus: TypeAlias = Literal["todo", "doing", "done"]


def mask_keys(frozen: object, *names: str) -> None:
    for name in names:
        if text := getattr(frozen, name):
            object.__setattr__(frozen, name, clean(text))


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    key: str | None = field(default=None, repr=False, compare=False)
    """If the package worded the text, the facts in it. A replay matches those, so the wording may change."""

    def __post_init__(self) -> None:
        mask_keys(self, "text", "key")


@dataclass(frozen=True, slots=True)
class Reasoning:
    """What a model thought before it answered."""

    text: str

    def __post_init__(self) -> None:
        mask_keys(self, "text")


@dataclass(frozen=True, slots=True)
class Picture:
    media_type: str
    data: bytes = field(repr=False)
    fingerprint: str = ""
    """Identifies the picture in a replay. Computed before scaling, whose result differs from machine to machine."""

    digest: str = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "digest", hashlib.sha256(self.data).hexdigest()[:32])
        object.__setattr__(self, "fingerprint", self.fingerprint or self.digest)

    @property
    def in_base64(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.in_base64}"


@dataclass(frozen=True, slots=True)
class File:
    """A file, such as one that generated code made or changed. Only a small one carries its `data`."""

    name: str
    size: int
    data: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """The arguments as the model wrote them, which should be a JSON object."""
    guards: tuple[str, ...] = field(default=(), repr=False, compare=False)
    """The tool guards that have checked it, so that none changes its arguments twice."""
    blocked: str = field(default="", repr=False)
    """If a tool guard blocked it, the reason. Its arguments are then gone."""

    def __post_init__(self) -> None:
        mask_keys(self, "id", "name", "arguments", "blocked")


@dataclass(frozen=True, slots=True)
class Passage:
    """A piece of a document, or a note, that a search found."""

    source: str
    text: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", without_assigned_keys(self.text))
        mask_keys(self, "source", "text")


@dataclass(frozen=True, slots=True)
class PlanStep:
    text: str
    status: StepStatus

    def __post_init__(self) -> None:
        mask_keys(self, "text")

    def __str__(self) -> str:
        return f"[{self.status}] {self.text}"


@dataclass(frozen=True, slots=True)
class ToolResult:
    call_id: str
    name: str
    content: str
    is_error: bool = False
    attachments: tuple[Picture | File, ...] = ()
    handoff: str | None = None
    """The name of the agent to which the tool passes the chat."""
    passages: tuple[Passage, ...] = field(default=(), repr=False)
    """The passages that a search found. `content` repeats them for the model."""
    note: str = field(default="", repr=False)
    """For the person, not the model, such as where the tool ran."""
    has_effect: bool = field(default=False, repr=False)
    """Whether it may have changed something outside the chat, which a replay leaves undone."""
    inputs: tuple[str, ...] = field(default=(), repr=False)
    """Fingerprints of the files that the result was computed from."""
    key: str = field(default="", repr=False, compare=False)
    """If the package worded the content, the facts in it, as for `Text`."""
    arguments: str = field(default="", repr=False)
    """The arguments that the tool ran with, if the person or a guard changed those of the call."""
    is_replayed: bool = field(default=False, repr=False, compare=False)
    plan: tuple[PlanStep, ...] = field(default=(), repr=False)
    """The whole plan, if the call made or changed it."""
    changes: tuple[FileChange, ...] = field(default=(), repr=False)
    """The files that the call changed in the copy of a repository."""
    links: tuple[str, ...] = field(default=(), repr=False)
    """The addresses that a search returned or a page links to, which may then be opened."""
    pages: tuple[str, ...] = field(default=(), repr=False)
    """The addresses of the page that was read, before and after any redirect."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "content", without_assigned_keys(self.content))
        mask_keys(self, "content", "note", "key", "arguments")

    @classmethod
    def of(cls, call_id: str, name: str, content: Sequence[Text | Picture]) -> ToolResult:
        text = "\n".join(part.text for part in content if isinstance(part, Text))
        return cls(call_id, name, text, attachments=pictures_in(content))

    @property
    def parts(self) -> tuple[Text | Picture | File, ...]:
        return Text(self.content), *self.attachments


Part: TypeAlias = Text | Reasoning | Picture | File | ToolCall | ToolResult


def text_in(parts: Sequence[Part]) -> str | None:
    """The text parts joined or, in a message that has none, its tools' results. None if it has neither."""
    if texts := [part.text for part in parts if isinstance(part, Text)]:
        return "".join(texts)
    results = [part.content for part in parts if isinstance(part, ToolResult)]
    return "\n\n".join(results) if results else None


def pictures_in(parts: Sequence[Part]) -> tuple[Picture, ...]:
    """All the pictures in the parts, including those attached to tool results."""
    inner = (one for part in parts for one in (part.attachments if isinstance(part, ToolResult) else (part,)))
    return tuple(one for one in inner if isinstance(one, Picture))
