"""Finds the recorded answer to a question, or says how the question differs from the recorded ones."""

from __future__ import annotations

import datetime
import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agent_magics.errors import one_line
from agent_magics.messages import Step, StepKind
from agent_magics.recording.wording import Wording
from agent_magics.splices import shared_prefix

if TYPE_CHECKING:
    from agent_magics.recording.reading import Recorded

_MOST_COMPARED = 300
_DEEDS = {
    "reply": "replies",
    "summary": "writes a summary",
    "speaker": "has a model choose the speaker",
    "code": "runs code",
    "answer": "asks you for an answer",
    "pick": "asks you to choose the speaker",
}


@dataclass(eq=False)
class Take:
    """One recorded step."""

    step: Step
    chat: int
    times_used: int = 0


class Replay:
    def __init__(self, origin: str, recordings: Sequence[Recorded]) -> None:
        self.origin = origin
        self._days = {recording.day for recording in recordings}
        logs = [log for recording in recordings for log in recording.logs]
        self.chats = len(logs)
        self._takes = [Take(step, number) for number, log in enumerate(logs) for step in log.steps]
        self.wording = Wording(logs)
        # Questions are spelt out only when one of their length is asked, since together they are quadratic.
        self._by_length: dict[tuple[str, str, int], list[Take]] = defaultdict(list)
        self._by_text: dict[tuple[str, str, bytes], list[Take]] = defaultdict(list)
        for take in self._takes:
            question = take.step.question
            self._by_length[take.step.kind, take.step.agent, question.keep + len(question.add)].append(take)

    def _timeless(self, text: str) -> str:
        for day in {*self._days, datetime.date.today().isoformat()}:
            text = text.replace(day, "YYYY-MM-DD")
        return text

    def _digest(self, text: str) -> bytes:
        return hashlib.sha256(self._timeless(text).encode()).digest()

    def find(self, kind: StepKind, agent: str, question: str, used: set[Take], chat: int | None) -> Take | None:
        """Each take serves once in a run of a cell. Among equals, stay with the chat being followed."""
        for take in self._by_length.pop((kind, agent, len(question)), ()):
            self._by_text[kind, agent, self._digest(take.step.question.text())].append(take)
        fitting = [take for take in self._by_text.get((kind, agent, self._digest(question)), ()) if take not in used]
        return min(fitting, key=lambda take: (take.chat != chat, take.times_used), default=None)

    def difference(self, kind: StepKind, agent: str, question: str, used: set[Take]) -> str:
        takes = [take for take in self._takes if (take.step.kind, take.step.agent) == (kind, agent)]
        if not takes:
            return f"{agent} never {_DEEDS[kind]} in the recording"
        live = json.loads(self._timeless(question))
        closest = sorted(takes, key=lambda take: take in used)[:_MOST_COMPARED]
        recorded = [_parts(self._timeless(take.step.question.text())) for take in closest]
        theirs = max(recorded, key=lambda other: _likeness(live, other))
        if live["again"] and not theirs.get("again"):
            return "this message is drawn again"
        if theirs.get("system") != live["system"]:
            return f"{agent}'s system message differs ({_contrast(live['system'], str(theirs.get('system')))})"
        if theirs.get("tools") != live["tools"]:
            return f"{agent}'s tools differ ({live['tools']} here, {one_line(theirs.get('tools'))} recorded)"
        for ours, other in zip(live["messages"], theirs["messages"], strict=False):
            if ours != other:
                return f"a message that {agent} sees differs ({_contrast(_said(ours), _said(other))})"
        if theirs["inputs"] != live["inputs"]:
            names = {*live["inputs"], *theirs["inputs"]}
            changed = [name for name in sorted(names) if live["inputs"].get(name) != theirs["inputs"].get(name)]
            return f"the data in {one_line(', '.join(changed))} differs"
        if len(live["messages"]) != len(theirs["messages"]):
            return f"the recorded chat has no turn by {agent} at this point"
        return f"{agent} is asked this more often than was recorded"


def _parts(text: str) -> dict[str, Any]:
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
    return ours == theirs, same_start, len(ours) == len(theirs), live["system"] == other.get("system")


def _said(message: Any) -> str:
    return f"{message.get('name', '')}: {message.get('content')}" if isinstance(message, dict) else str(message)


def _contrast(ours: str, theirs: str) -> str:
    start = max(shared_prefix(ours, theirs) - 20, 0)
    here, recorded = (("…" if start else "") + one_line(text[start:], 70) for text in (ours, theirs))
    return f"“{here}” here, “{recorded}” recorded"
