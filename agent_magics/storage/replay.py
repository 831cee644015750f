"""Finds the recorded outcome of an effect, or says how its key differs from the recorded ones."""

from __future__ import annotations

import datetime
import functools
import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from agent_magics.core.chat_log import CallKind, CallRecord, CellMark, ChatLog
from agent_magics.core.errors import one_line
from agent_magics.core.messages import Message
from agent_magics.core.text_deltas import shared_prefix


class Recorded(NamedTuple):
    day: str
    logs: list[ChatLog]
    lacks_earlier: bool = False
    """Whether it goes on from a recording that isn't there, as when an earlier cell was deleted."""


_ANY_DAY = "YYYY-MM-DD"
_HEAD = ("trial", "system", "tools", "inputs")
_MOST_COMPARED, _MOST_NAMED = 300, 10
_DEEDS = {
    "reply": "replies",
    "summary": "writes a summary",
    "speaker": "has a model choose the speaker",
    "code": "runs code",
    "answer": "asks you for an answer",
    "approval": "asks you to approve a call",
    "pick": "asks you to choose the speaker",
    "tool": "runs a tool",
    "service": "is asked",
    "compaction": "compacts its history",
    "compacting": "summarises older messages",
    "guard": "has a guard check a text",
}


def end_digest(key_end: str, day: str) -> str:
    return hashlib.sha256(key_end.replace(day, _ANY_DAY).encode()).hexdigest()[:16]


@dataclass(eq=False)
class RecordedStep:
    record: CallRecord
    chat: int
    is_in_branch: bool
    """Whether it is of a fork whose original is recorded too."""

    @functools.cached_property
    def definition(self) -> dict[str, Any]:
        """What the recording doesn't hold is added when the step is first replayed, so a later change still shows."""
        stored: dict[str, Any] = json.loads(self.record.definition or "{}")
        return stored

    def changes_in(self, definition: Mapping[str, Any]) -> list[str]:
        return [name for name, value in definition.items() if self.definition.get(name, value) != value]


class Replay:
    def __init__(self, origin: str, recordings: Sequence[Recorded]) -> None:
        self.origin = origin
        self._days = {recording.day for recording in recordings}
        self.lacks_earlier = any(recording.lacks_earlier for recording in recordings)
        logs = [(log, recording) for recording in recordings for log in recording.logs]
        self.chats = len(logs)
        self._recorded_in = [log.cell for log, _ in logs]
        self._replayed_in: dict[int, object] = {}
        """For each recorded chat, the cell that first replayed it in this kernel."""
        self.skipped_writes: list[str] = []
        """Calls that were answered from here, and would have changed something had they run."""
        self._steps: list[RecordedStep] = []
        # Keys are spelt out only when one of their length is asked, since together they are quadratic.
        self._by_length: dict[tuple[str, str, int], list[RecordedStep]] = defaultdict(list)
        self._by_text: dict[tuple[str, str, bytes], list[RecordedStep]] = defaultdict(list)
        self._by_end: dict[tuple[str, str, str], list[RecordedStep]] = defaultdict(list)
        """Where the older messages went with an earlier cell, only the end of a key can be compared."""
        self._edits: dict[tuple[str, int, str, str], Message] = {}
        ids = {log.id for log, _ in logs}
        for number, (log, recording) in enumerate(logs):
            is_in_branch = bool(log.fork_of and log.fork_of[0] in ids)
            if log.fork_of and not is_in_branch:
                self._add_edits(log)
            for record in (one for one in log.call_records if one.kind in _DEEDS):
                self._steps.append(step := RecordedStep(record, number, is_in_branch))
                if record.key.is_whole:
                    self._by_length[record.kind, record.agent, record.key.length].append(step)
                if recording.lacks_earlier or not record.key.is_whole:
                    self._by_end[record.kind, record.agent, record.key_end].append(step)

    def _add_edits(self, fork: ChatLog) -> None:
        for log in fork.with_nested():
            for place, message in enumerate(log.own_messages):
                if message.edit_of is not None:
                    self._edits[log.title, place, message.name, message.edit_of] = message

    def as_edited(self, log: ChatLog, message: Message) -> Message:
        """A fork that is recorded without its original replays as the fork."""
        edit = self._edits and self._edits.get((log.title, len(log.own_messages), message.name, message.content or ""))
        return edit.with_new_id(origin="replayed") if edit else message

    def _with_text(self, kind: CallKind, agent: str, key: str) -> list[RecordedStep]:
        for step in self._by_length.pop((kind, agent, len(key)), ()):
            self._by_text[kind, agent, self._digest(step.record.key.text())].append(step)
        return self._by_text.get((kind, agent, self._digest(key)), [])

    def _all_days(self) -> set[str]:
        return {*self._days, datetime.date.today().isoformat()}

    def _timeless(self, text: str) -> str:
        for day in self._all_days():
            text = text.replace(day, _ANY_DAY)
        return text

    def _digest(self, text: str) -> bytes:
        return hashlib.sha256(self._timeless(text).encode()).digest()

    def find(
        self, kind: CallKind, agent: str, key: str, end: str, used: Collection[RecordedStep]
    ) -> list[RecordedStep]:
        """The steps with this key. Each serves once in a run of a cell, so those in `used` are left out."""
        fitting = [step for step in self._with_text(kind, agent, key) if step not in used]
        if not fitting:  # the message may have been regenerated, and its first draft be gone
            regenerated = self._with_text(kind, agent, key.replace('{"again":false', '{"again":true', 1))
            fitting = [step for step in regenerated if not (step in used or step.is_in_branch)]
        if not fitting and self._by_end:
            digests = {end_digest(end, day) for day in self._all_days()}
            fitting = [
                one for digest in digests for one in self._by_end.get((kind, agent, digest), ()) if one not in used
            ]
        return fitting

    def distance(self, step: RecordedStep, cell: object, mark: CellMark) -> tuple[bool, ...]:
        """Least for a step that was recorded in this cell, then one that it has replayed, then one that no cell has."""
        recorded, user = self._recorded_in[step.chat], self._replayed_in.get(step.chat)
        return not (mark.id and recorded.id == mark.id), recorded.text != mark.text, user != cell, user is not None

    def use(self, step: RecordedStep, cell: object, definition: Mapping[str, Any]) -> None:
        self._replayed_in.setdefault(step.chat, cell)
        step.definition.update(definition)

    def name_skipped_writes(self) -> str:
        """A sentence for whoever goes live. Each call is named only once."""
        calls, self.skipped_writes = list(dict.fromkeys(self.skipped_writes)), []
        more = f" and {len(calls) - _MOST_NAMED} more" if calls[_MOST_NAMED:] else ""
        named = ", ".join(calls[:_MOST_NAMED]) + more
        return (
            f"These calls were only replayed, so what they would have changed is unchanged: {named}." if calls else ""
        )

    def difference(self, kind: CallKind, agent: str, key: str, used: set[RecordedStep]) -> str:
        steps = [step for step in self._steps if (step.record.kind, step.record.agent) == (kind, agent)]
        if not steps:
            return f"{agent} never {_DEEDS[kind]} in the recording"
        if kind == "tool":
            return f"{agent} calls a tool with arguments that were not recorded"
        if not (steps := [step for step in steps if step.record.key.is_whole]):
            return f"{agent}'s last message, instructions or data differ"
        live = json.loads(self._timeless(key))
        closest = sorted(steps, key=lambda step: step in used)[:_MOST_COMPARED]
        recorded = [key_parts(self._timeless(step.record.key.text())) for step in closest]
        theirs = max(recorded, key=lambda other: _likeness(live, other))
        if live["again"] and not theirs.get("again"):
            return "this message is written anew"
        if theirs.get("trial") != live.get("trial"):
            return f"the recording has no chat with {live.get('trial') or 'nothing varied'}"
        if theirs.get("system") != live["system"]:
            return f"{agent}'s system message differs ({_contrast(live['system'], str(theirs.get('system')))})"
        for ours, other in zip(live["messages"], theirs["messages"], strict=False):
            if ours != other and _said(ours) == _said(other) and "pictures" in {*ours, *other}:
                return f"a picture that {agent} sees differs"
            if ours != other:
                return f"a message that {agent} sees differs ({_contrast(_said(ours), _said(other))})"
        if theirs.get("tools") != live["tools"]:
            return f"{agent}'s tools differ ({live['tools']} here, {one_line(theirs.get('tools'))} recorded)"
        if theirs["inputs"] != live["inputs"]:
            names = {*live["inputs"], *theirs["inputs"]}
            changed = [name for name in sorted(names) if live["inputs"].get(name) != theirs["inputs"].get(name)]
            return f"the data in {one_line(', '.join(changed))} differs"
        if len(live["messages"]) != len(theirs["messages"]):
            return f"the recorded chat has no turn by {agent} at this point"
        return f"{agent} is asked this more often than was recorded"


def key_parts(text: str) -> dict[str, Any]:
    try:
        parts = json.loads(text)
    except (ValueError, RecursionError):
        parts = None
    if isinstance(parts, dict) and isinstance(parts.get("messages"), list) and isinstance(parts.get("inputs"), dict):
        return parts
    return {"messages": [], "inputs": {}}


def _likeness(live: dict[str, Any], other: dict[str, Any]) -> tuple[Any, ...]:
    ours, theirs = live["messages"], other["messages"]
    same_start = shared_prefix(json.dumps(ours), json.dumps(theirs))
    return ours == theirs, same_start, len(ours) == len(theirs), *(live.get(key) == other.get(key) for key in _HEAD)


def _said(message: Any) -> str:
    return f"{message.get('name', '')}: {message.get('content')}" if isinstance(message, dict) else str(message)


def _contrast(ours: str, theirs: str) -> str:
    start = max(shared_prefix(ours, theirs) - 20, 0)
    here, recorded = (("…" if start else "") + one_line(text[start:], 70) for text in (ours, theirs))
    return f"“{here}” here, “{recorded}” recorded"
