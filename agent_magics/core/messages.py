"""What agents say, and the model's reply or the run of code that a message came from."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import zip_longest
from typing import Any, Literal, NamedTuple, TypeAlias

from agent_magics.core.content import Content, read_content
from agent_magics.core.errors import UsageError
from agent_magics.core.ids import new_id
from agent_magics.core.parts import (
    File,
    Part,
    Picture,
    PlanStep,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    mask_keys,
    pictures_in,
    text_in,
)
from agent_magics.core.text_deltas import TextDelta

Source: TypeAlias = Literal["opening", "model", "human", "code", "tool", "nested", "custom", "auto", "given"]
"""A "given" message is one that a program put into a history."""
Origin: TypeAlias = Literal["live", "cached", "replayed"]
ATTACHED = "Attached"
PICTURE_NAME = "Picture"
"""The `Carried.source` of a text that holds an attached picture's name. These come in the pictures' order."""
NOTEBOOK = "What the model is told about the notebook"
"""The `Carried.source` of the description that goes with a question of `%%ask`."""
SCRIPTED = "scripted"
"""The model's name in the usage of a ScriptedModel's reply."""
_CLOSING_STOP_WORD = re.compile(
    r"""(?:(?<![^\s.!?。！？])[*_"'“‘«「(\[<]{1,3}|(?<!`)`)?TERMINATE[*_`"'”’»」)\]>.!。！…]*(?P<space>\s*)\Z"""
)


@dataclass(frozen=True, slots=True)
class Shown:
    """A table, picture or chart that generated code displayed. Its data is untrusted."""

    text: str
    """What stands for it in the code's output."""
    media_type: str
    data: bytes = field(repr=False)


@dataclass(frozen=True, slots=True)
class Carried:
    """Text that was added to a message: carryover, or an attached document."""

    source: str
    text: str

    @property
    def is_attached(self) -> bool:
        return self.source == ATTACHED

    def __post_init__(self) -> None:
        mask_keys(self, "text")


@dataclass(frozen=True, slots=True)
class Verdict:
    """The result of an agent's guards on one text. It never holds the text that they replaced or blocked."""

    guards: tuple[str, ...]
    """The names of all the guards."""
    is_input: bool
    """Whether the text was the agent's input, rather than its output."""
    action: Literal["passed", "replaced", "blocked"] = "passed"
    by: str = ""
    """The guard that blocked the text, or the last one that replaced it."""
    text: str = ""
    """The replacement, or the reason for the block."""

    def __post_init__(self) -> None:
        mask_keys(self, "text")

    @property
    def replaces_output(self) -> bool:
        return self.action == "replaced" and not self.is_input


class Attached(NamedTuple):
    """Files that go with a message: pictures as they are, and documents as their text."""

    pictures: tuple[Picture, ...] = ()
    documents: tuple[Carried, ...] = ()


NOTHING_ATTACHED = Attached()


@dataclass(frozen=True, slots=True)
class CodeRun:
    """The result of running the code blocks of one message."""

    exit_code: int
    outputs: tuple[str, ...]
    files: tuple[File, ...] = ()
    hints: tuple[str, ...] = ()
    """For the person, not the model: which option would allow what was blocked."""
    isolated: bool = True
    values: str = field(default="{}", repr=False)
    """The variables named by `--get`, as JSON."""
    origin: Origin = field(default="live", repr=False, compare=False)
    id: str = field(default_factory=new_id, repr=False, compare=False)
    shown: tuple[Shown, ...] = ()
    edited: str = ""
    """The person's edited code blocks, with their fences, if they changed the code before it ran."""
    verdicts: tuple[Verdict, ...] = field(default=(), repr=False)
    seed: str = field(default="", repr=False, compare=False)
    """What the blocks' random draws were seeded from, if the package seeded them."""

    @property
    def output(self) -> str:
        return "".join(self.outputs)

    @property
    def any_succeeded(self) -> bool:
        """Whether at least one block succeeded. The first block that fails is the last to run."""
        return not self.exit_code or len(self.outputs) > 1


@dataclass(frozen=True, slots=True)
class Preview:
    """A preview of data that generated code is given."""

    code: str
    """Python code that loads the data, as an example for the model."""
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
    allowance_left: float | None = field(default=None, repr=False, compare=False)
    """The dollars that a class's server says are left after this call. It is not stored."""


@dataclass(frozen=True, slots=True)
class Reply:
    """What a model answered."""

    content: str | None
    usage: Usage
    tool_calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    truncated: bool = False
    provider_fields: str = field(default="", repr=False)
    """Opaque fields that the provider wants back with the tool results, as JSON."""
    prompt: TextDelta | None = field(default=None, repr=False, compare=False)
    """The messages that the model was sent, as JSON."""
    request: TextDelta | None = field(default=None, repr=False, compare=False)
    """The tools, schema and settings that it was sent, as JSON."""
    id: str = field(default_factory=new_id, repr=False, compare=False)
    verdicts: tuple[Verdict, ...] = field(default=(), repr=False)
    """Guards' verdicts on this reply, and on any new message that was rewritten before the model saw it."""
    notes: tuple[str, ...] = field(default=(), repr=False, compare=False)
    """How the call fell short of what was asked, as when another model answered."""

    def __post_init__(self) -> None:
        mask_keys(self, "content", "reasoning", "provider_fields")

    def whole_request(self) -> dict[str, Any] | None:
        """The request as sent, or None if its start was in a lost recording. Tools or a schema not stored are None."""
        if not (self.prompt and self.prompt.is_whole):
            return None
        unknown = {"tools": None, "schema": None, "settings": {"model": self.usage.model}}
        details = json.loads(self.request.text()) if self.request and self.request.is_whole else unknown
        return {"messages": json.loads(self.prompt.text()), **details}


@dataclass(frozen=True, slots=True)
class Compaction:
    """What a model is sent in place of a long history. The numbers are places in that history."""

    summary: str
    start: int
    """The first message that the summary doesn't cover."""
    end: int
    """The history's length at the time."""
    longest: int
    """The most characters of each text from `start` up to `end`. With 0, none is cut."""
    tokens_before: int
    tokens_after: int
    mark: str = ""
    """A digest by which the history is recognised, since users' code may edit it."""

    def __post_init__(self) -> None:
        mask_keys(self, "summary")


@dataclass(frozen=True, slots=True)
class Message:
    """One thing that an agent said. It never changes; `dataclasses.replace` gives a changed copy.

    A message is its `parts`. `content`, `tool_calls` and `tool_results` are read from the parts, and when one of them
    is given it takes the place of the parts of its kind.

    Args:
        name: Who said it.
        content: Its text. None in a message that only calls tools.
        source: Where it came from: "opening", "model", "human", "code", "tool", "nested", "custom", "auto" or,
            if a program put it into a history, "given".
        recipient: Whom it was said to, or "everyone" in a group.
        metadata: The fields of a structured reply.
        tool_calls: The tools that it asks for.
        tool_results: What tools gave back.
        code: The run of code that it reports.
        origin: "live", "cached" or "replayed".
        aside: Whether it is part of the speaker's own work with its tools, which the others don't hear.
        depth: How many chats lie around the one that it was said in.
        reply: The model's reply that it was made from, with its usage.
        parts: Its text, reasoning, pictures, files, tool calls and tool results, in order.
        id: The same wherever the message is stored, loaded or forked.
        seconds: How long it took to make.
        ends_chat: Whether it only reports on the code of a stop message, so that nothing follows.
        carried: What was carried over into it, and the text of attached documents. Its content ends with that.
        edit_of: If a fork changed it, what it first said.
        verdicts: What its speaker's guards made of it, and of any message that they changed before its model heard it.
        in_place_of: After a handoff, the name of the chat's member whose place its speaker has taken.
        is_partial: Whether the chat broke off before all of the calls that it answers had run.
        compaction: The summary that `--compact` made just before its model was asked.
        unread_links: Under `--web`, the addresses in it that no agent of the chat has read.

    Example:
        >>> Message("ann", "Hello.").parts
        (Text(text='Hello.'),)
    """

    name: str
    content: str | None = None
    source: Source = "opening"
    recipient: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    tool_calls: tuple[ToolCall, ...] = ()
    tool_results: tuple[ToolResult, ...] = ()
    code: CodeRun | None = None
    origin: Origin = "live"
    aside: bool = False
    depth: int = 0
    reply: Reply | None = field(default=None, repr=False)
    _: KW_ONLY
    parts: tuple[Part, ...] = field(default=(), repr=False)
    id: str = field(default_factory=new_id, repr=False, compare=False)
    seconds: float = field(default=0.0, repr=False, compare=False)
    ends_chat: bool = field(default=False, repr=False)
    carried: tuple[Carried, ...] = field(default=(), repr=False)
    edit_of: str | None = field(default=None, repr=False)
    verdicts: tuple[Verdict, ...] = field(default=(), repr=False)
    in_place_of: str = field(default="", repr=False)
    is_partial: bool = field(default=False, repr=False)
    compaction: Compaction | None = field(default=None, repr=False)
    unread_links: tuple[str, ...] = field(default=(), repr=False)
    pictures: tuple[Picture, ...] = field(init=False, repr=False, compare=False)
    """Its pictures in order, with any that its tools gave."""

    def __post_init__(self) -> None:
        parts = _with(ToolResult, self.tool_results, _with(ToolCall, self.tool_calls, tuple(self.parts)))
        if self.content is not None and self.content != text_in(parts):
            thoughts = [part for part in parts if isinstance(part, Reasoning)]
            parts = (*thoughts, Text(self.content), *(part for part in parts if not isinstance(part, Text | Reasoning)))
        if self.reply and self.reply.reasoning and not any(isinstance(part, Reasoning) for part in parts):
            parts = (Reasoning(self.reply.reasoning), *parts)
        object.__setattr__(self, "parts", parts)
        object.__setattr__(self, "content", text_in(parts))
        object.__setattr__(self, "pictures", pictures_in(parts))
        object.__setattr__(self, "tool_calls", tuple(part for part in parts if isinstance(part, ToolCall)))
        object.__setattr__(self, "tool_results", tuple(part for part in parts if isinstance(part, ToolResult)))

    def with_new_id(self, **changes: Any) -> Message:
        """A copy with a new id and the given changes."""
        return replace(self, id=new_id(), **changes)

    @property
    def fields(self) -> dict[str, Any]:
        """The fields of a structured reply. `metadata` may also hold, as "raw", a reply that was trimmed in a group."""
        is_trimmed = self.reply and self.metadata == {"raw": self.reply.content}
        return {} if is_trimmed else self.metadata

    @property
    def slot(self) -> str:
        """The name of the chat's member in whose turn it was said."""
        return self.in_place_of or self.name

    @property
    def handoff(self) -> str | None:
        """The name of the agent to which one of its tool results passes the chat."""
        return next((result.handoff for result in self.tool_results if result.handoff), None)

    @property
    def is_about_notebook(self) -> bool:
        """Whether it is a question of `%%ask` that comes with news of the notebook."""
        return bool(self.carried) and self.carried[-1].source == NOTEBOOK

    @property
    def files(self) -> tuple[File, ...]:
        """The files that its run of code, or its tools, made."""
        attached = (one for result in self.tool_results for one in result.attachments if isinstance(one, File))
        return self.code.files if self.code else tuple(attached)

    @property
    def plan(self) -> tuple[PlanStep, ...]:
        """The plan as its tool results leave it. Empty if none of them changed it."""
        return next((result.plan for result in reversed(self.tool_results) if result.plan), ())

    @property
    def reasoning(self) -> str:
        """What the model thought first, if it said."""
        return "".join(part.text for part in self.parts if isinstance(part, Reasoning))

    @property
    def own_text(self) -> str:
        """Its text without what was carried over."""
        return (self.content or "").removesuffix(carryover_text(self.carried))

    @property
    def own_content(self) -> Content:
        """Its texts and pictures in order, without what was carried over."""
        content: list[Text | Picture] = []
        room = len(self.own_text)
        for part in self.parts:
            if isinstance(part, Text):
                content.append(part if len(part.text) <= room else Text(part.text[:room]))
                room = max(room - len(part.text), 0)
            elif isinstance(part, Picture):
                content.append(part)
        return tuple(content)

    def with_added(self, pictures: Sequence[Picture] = (), carried: Sequence[Carried] = ()) -> Message:
        """Another message, which has these at its end.

        Args:
            pictures: They follow its own content.
            carried: Texts that are set apart, each with its source. The names of pictures go before those pictures.
        """
        if not (pictures or carried):
            return self.with_new_id()
        others = [part for part in self.parts if not isinstance(part, Text | Picture)]
        names = [Text(f"\nThe picture {one.text}:\n", key="") for one in carried if one.source == PICTURE_NAME]
        named: list[Part] = [part for pair in zip_longest(names, pictures) for part in pair if part]
        added = carryover_text(carried := (*self.carried, *(one for one in carried if one.source != PICTURE_NAME)))
        parts = (*self.own_content, *named, *([Text(added)] if added else []), *others)
        return self.with_new_id(content=None, parts=parts, carried=carried)

    @property
    def truncated(self) -> bool:
        """Whether the token limit cut it off."""
        return bool(self.reply and self.reply.truncated)

    @property
    def cached(self) -> bool:
        """Whether it came from the reply cache."""
        return self.origin == "cached"

    @property
    def replayed(self) -> bool:
        """Whether it came from a recording."""
        return self.origin == "replayed"


def _with(kind: type, given: Sequence[Part], parts: tuple[Part, ...]) -> tuple[Part, ...]:
    """The parts, with those of type `kind` replaced by `given`."""
    if not given or list(given) == [part for part in parts if isinstance(part, kind)]:
        return parts
    return *(part for part in parts if not isinstance(part, kind)), *given


def carryover_text(carried: Sequence[Carried]) -> str:
    """The carryover, formatted as classic AutoGen appends it to an opening message."""
    joined = "\n".join(one.text for one in carried)
    return f"\nContext: \n{joined}" if joined else ""


def plain_text(given: Any) -> str | None:
    """The text of content passed by user code, where pictures aren't allowed."""
    parts = read_content(given)
    if pictures_in(parts):
        raise UsageError("A picture can't go here. Put it in a chat's opening message, or describe it in words.")
    return text_in(parts)


def total_cost(usages: list[Usage]) -> float | None:
    """The sum of the costs, or None if any is unknown."""
    costs = [usage.cost for usage in usages if usage.cost is not None]
    return sum(costs) if len(costs) == len(usages) else None


def paid(usages: list[Usage]) -> list[Usage]:
    return [usage for usage in usages if usage.origin == "live"]


def without_stop_word(text: str) -> str:
    """Removes TERMINATE. At the end of the text, the quotes, emphasis and punctuation around it go too."""
    if found := _CLOSING_STOP_WORD.search(text, max(len(text) - 300, 0)):
        text = text[: found.start()] + found["space"]
    return text.replace("TERMINATE", "")
