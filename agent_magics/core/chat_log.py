"""A chat as data: who took part, and its finished steps.

The journal, a recording, a replay, a fork and a resumed chat all read this one list of steps.
"""

from __future__ import annotations

import datetime
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from agent_magics.core.changes import FileChange, net
from agent_magics.core.history import HistoryItem
from agent_magics.core.ids import digest, new_id
from agent_magics.core.messages import NOTHING_ATTACHED, Attached, CodeRun, Compaction, Message, Reply, Usage, Verdict
from agent_magics.core.parts import File, ToolResult, mask_keys
from agent_magics.core.text_deltas import TextDelta
from agent_magics.core.trials import NO_TRIAL, Trial

CallKind: TypeAlias = Literal[
    "reply",
    "summary",
    "speaker",
    "code",
    "answer",
    "approval",
    "pick",
    "tool",
    "guard",
    "compaction",
    "compacting",  # a model call that writes the summary for a compaction
    "service",  # another library's request to a search service, or for embeddings
    "discarded",  # a reply that was paid for, and then taken back by Retry
    "side_call",  # only the usage of a guard's or a search's model call, or of an attempt that broke off
    "tool_start",
    "code_start",
    "replay_end",
]
MARKERS = ("tool_start", "code_start", "replay_end")
"""Call kinds with no outcome. A start with no result after it shows that the tool or the code was cut short."""
AnsweredBy: TypeAlias = Literal["person", "ahead", "recorded", "chance"]
StopReason: TypeAlias = Literal[
    "finished",  # a cell whose calls were captured has ended
    "max_turns",
    "stop_message",
    "answered",
    "unmet",
    "reply_limit",
    "no_reply",
    "stalled",
    "human_exit",
    "no_human",
    "blocked",
    "budget",
    "interrupted",
    "error",
]
TRANSCRIPT = ""
"""The owner name of a group's whole transcript. Every other history is stored under its agent's name."""
AS_TOOL = "Agent as a tool"
"""The label of a nested chat in which one agent has given another a task."""
BRANCH = "Parallel branch"
"""The label of the nested log of a captured conversation that ran beside others."""
CHECKS = "Checks"
"""The label of the nested log that holds the calls of a chat's checks. What is said there is no part of the chat."""


@dataclass(frozen=True, slots=True)
class Answer:
    """The person's answer to a question, or the result of a random choice."""

    text: str
    by: AnsweredBy
    code: str = ""
    """The person's edited code blocks, with their fences, if they edited the code before running it."""
    attached: Attached = NOTHING_ATTACHED
    is_resumed: bool = False
    """Whether it was given in an earlier run of the cell. This is not stored."""

    @property
    def is_message(self) -> bool:
        """Whether the person wrote or attached something, rather than just letting the chat continue."""
        return bool(self.text.strip() or any(self.attached))

    def __post_init__(self) -> None:
        mask_keys(self, "text", "code")


Outcome: TypeAlias = Reply | CodeRun | Answer | ToolResult | Verdict | Compaction | None


@dataclass(frozen=True, slots=True)
class CallRecord:
    """One effect that was performed, with its outcome."""

    kind: CallKind
    agent: str
    key: TextDelta
    """The effect's key as JSON: the user's input and the earlier outcomes. A replay and a resumed chat match on it."""
    outcome: Outcome
    key_end: str = ""
    """A digest of the key without its older messages, used for matching when those messages are lost."""
    started: float = 0.0
    seconds: float = 0.0
    definition: str = ""
    """The agent's options and digests of its functions, as a JSON object. A replay compares the names that it has."""


class CellMark(NamedTuple):
    """The cell that ran a chat. Two cells may send the same request, and each must replay its own reply."""

    id: str = ""
    """The cell's id, from the front end or the notebook file."""
    text: str = ""
    """A digest of its source."""

    @classmethod
    def of(cls, cell_id: str | None, source: str) -> CellMark:
        return cls(cell_id or "", digest(" ".join(source.split())))


@dataclass(frozen=True, slots=True)
class HistoryEdit:
    """A user's function changed a history: it now holds its first `keep` items, and then `items`."""

    owner: str
    keep: int
    items: Sequence[HistoryItem]


@dataclass(frozen=True)
class ChatSetup:
    """Who took part in a chat, by name, and its rules. A method that was a user's function is "function"."""

    kind: Literal["pair", "group", "hub"]
    sender: str
    recipient: str
    members: tuple[str, ...]
    most_messages: int | None = None
    user_set_length: bool = False
    length_is_cap: bool = False
    in_parallel: bool = False
    speaker_method: str = "round_robin"
    summary_method: str = "last"
    summary_prompt: str = ""
    runs_code: bool = False
    """Whether any member runs code."""
    checks: tuple[str, ...] = ()
    """The names of the functions and judges that score it."""
    expected: tuple[tuple[str, str], ...] = ()
    """For each `--expect`, the reply's field, which may be empty, and the item's column."""


@dataclass(eq=False)
class ChatLog:
    """All that happened in one chat or, where `is_chat` is false, in one reply outside any chat."""

    title: str
    is_chat: bool = True
    silent: bool = False
    parent: ChatLog | None = field(default=None, repr=False)
    setup: ChatSetup | None = None
    memories: Mapping[str, Sequence[HistoryItem]] = field(default_factory=dict, repr=False)
    """Each history as it was at the start, by its owner's name."""
    steps: list[Step] = field(default_factory=list, repr=False)
    id: str = field(default_factory=new_id)
    fingerprint: str = ""
    """A digest of everything that must be unchanged for the chat to resume when its cell runs again."""
    item: str = ""
    """The `--each` item, as a JSON object of columns."""
    trial: Trial = field(default=NO_TRIAL, repr=False)
    label: str = ""
    """Its place among others, such as "Chat 2 of 3" or "Row 7"."""
    continues: str = ""
    """The id of the chat that `--continue-from` named."""
    fork_of: tuple[str, int] | None = None
    """The id of the chat that it was forked from, and the number of the message."""
    is_attached: bool = False
    """Whether it was saved only as a fork of another chat, and so isn't listed when that is loaded."""
    inherited: int = 0
    """How many steps a fork inherited from the original chat, and so didn't pay for."""
    started: float = field(default_factory=time.time)
    cell: CellMark = field(default_factory=CellMark)

    has_ended: bool = False
    stop_reason: StopReason = "interrupted"
    detail: str = ""
    """More about the stop, such as the error's line."""
    history: Sequence[HistoryItem] = field(default=(), repr=False)
    """The opener's history at the end."""
    human_input: list[str] = field(default_factory=list)
    summary: Any = ""
    scores: dict[str, Any] = field(default_factory=dict)
    turns: int = 0
    seconds: float = 0.0
    folders: dict[str, Path] = field(default_factory=dict)
    """The folder of each file that generated code made. Empty in a loaded chat."""
    repository: Path | None = None
    """The folder that `--repo` names. It isn't stored, since a recording must not choose where Apply writes."""

    @property
    def is_finished(self) -> bool:
        """Whether the chat ended normally, so that there is nothing to resume."""
        return self.stop_reason not in ("interrupted", "error", "budget")

    @property
    def has_failed(self) -> bool:
        """Whether it has no answer to show."""
        return not self.is_finished or self.stop_reason in ("blocked", "unmet")

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0

    @property
    def day(self) -> str:
        return datetime.date.fromtimestamp(self.started).isoformat()

    def copy(self, parent: ChatLog | None = None) -> ChatLog:
        """A copy, nested chats included, to which steps can be added without changing this log."""
        twin = replace(self, parent=parent, folders=dict(self.folders))
        twin.steps = [step.copy(twin) if isinstance(step, ChatLog) else step for step in self.steps]
        return twin

    def lineage(self) -> Iterator[ChatLog]:
        """This chat, and then each one around it."""
        log: ChatLog | None = self
        while log:
            yield log
            log = log.parent

    def place_files(self, files: Iterable[File], folder: Path) -> None:
        """Notes where they lie, here and in each chat around this one."""
        names = [file.name for file in files]
        for log in self.lineage():
            log.folders |= dict.fromkeys(names, folder)

    @property
    def outermost(self) -> ChatLog:
        return self.parent.outermost if self.parent else self

    def with_nested(self) -> list[ChatLog]:
        """This chat, and then each one inside it."""
        return [self, *(step for step in self.all_steps() if isinstance(step, ChatLog))]

    def all_steps(self, *, with_inherited: bool = True) -> Iterator[Step]:
        """Its steps in order, with each nested chat followed by its own."""
        for place, step in enumerate(self.steps):
            if with_inherited or place >= self.inherited:
                yield step
            if isinstance(step, ChatLog):
                yield from step.all_steps(with_inherited=with_inherited)

    @property
    def items(self) -> list[Message | ChatLog]:
        """What a reader sees: its own messages, and the chats nested in it."""
        return [
            one for one in self.steps if isinstance(one, Message) or (isinstance(one, ChatLog) and one.label != CHECKS)
        ]

    @property
    def own_messages(self) -> list[Message]:
        return [step for step in self.steps if isinstance(step, Message)]

    @property
    def messages(self) -> list[Message]:
        return [one for item in self.items for one in (item.messages if isinstance(item, ChatLog) else [item])]

    @property
    def earlier_messages(self) -> list[Message]:
        """What its agents remembered at its start, such as the turns of the chat that it continues."""
        merged: list[Message] = []
        for history in self.memories.values():
            places = {message.id: place for place, message in enumerate(merged)}
            longer: list[Message] = []
            taken = 0
            for message in (item.message for item in history):
                if message.id not in places:
                    longer.append(message)  # one agent's own work, which goes after the last message that both know
                elif places[message.id] >= taken:
                    longer += merged[taken : places[message.id] + 1]
                    taken = places[message.id] + 1
            merged = [*longer, *merged[taken:]]
        return merged

    @property
    def call_records(self) -> list[CallRecord]:
        return [step for step in self.all_steps() if isinstance(step, CallRecord)]

    def own_call_records(self) -> Iterator[CallRecord]:
        """Those of nested chats too, but not those of its checks."""
        for step in self.steps:
            if isinstance(step, CallRecord):
                yield step
            elif isinstance(step, ChatLog) and step.label != CHECKS:
                yield from step.own_call_records()

    @property
    def tool_results(self) -> list[ToolResult]:
        """All that tools have given so far, in order, beginning with the chats that this one continues."""
        earlier = [result for message in self.earlier_messages for result in message.tool_results]
        return earlier + [one.outcome for one in self.own_call_records() if isinstance(one.outcome, ToolResult)]

    @property
    def changes(self) -> list[FileChange]:
        """How the copy of its repository differs from the user's folder."""
        return net(self.latest_changes)

    @property
    def latest_changes(self) -> tuple[FileChange, ...]:
        """The last change to each file, also where that takes an earlier one back."""
        return tuple({change.path: change for result in self.tool_results for change in result.changes}.values())

    @property
    def usages(self) -> list[Usage]:
        call_records = (step for step in self.all_steps(with_inherited=False) if isinstance(step, CallRecord))
        return [call_record.outcome.usage for call_record in call_records if isinstance(call_record.outcome, Reply)]

    @property
    def answers(self) -> list[Answer]:
        call_records = (call_record for call_record in self.call_records if call_record.kind in ("answer", "approval"))
        return [call_record.outcome for call_record in call_records if isinstance(call_record.outcome, Answer)]

    def answers_of(self, agent: str) -> list[str]:
        """What the person answered for one agent, in this chat itself."""
        call_records = (step for step in self.steps[self.inherited :] if isinstance(step, CallRecord))
        outcomes = (one.outcome for one in call_records if (one.kind, one.agent) == ("answer", agent))
        return [outcome.text for outcome in outcomes if isinstance(outcome, Answer)]

    def texts(self) -> Iterator[TextDelta]:
        """The keys, prompts and requests in the log, including those of the messages in its histories."""
        remembered = [item.message for history in (*self.memories.values(), self.history) for item in history]
        replies = [message.reply for message in (*remembered, *self.all_steps()) if isinstance(message, Message)]
        for call_record in self.call_records:
            yield call_record.key
            replies.append(call_record.outcome if isinstance(call_record.outcome, Reply) else None)
        yield from (text for reply in replies if reply for text in (reply.prompt, reply.request) if text)

    @property
    def files(self) -> list[File]:
        """The newest version of each file that its code or a skill's script made."""
        return list({file.name: file for message in self.messages for file in message.files}.values())


Step: TypeAlias = Message | CallRecord | HistoryEdit | ChatLog


def each_with_its_past(logs: Sequence[ChatLog]) -> list[ChatLog]:
    """Copies for a reader, which start with the earlier messages that no chat before them has."""
    seen: set[str] = set()
    copies = []
    for log in logs:
        earlier = [message for message in log.earlier_messages if log.is_chat and message.id not in seen]
        copies.append(replace(log, steps=[*earlier, *log.steps], inherited=len(earlier) + log.inherited))
        seen.update(message.id for message in copies[-1].messages)
    return copies
