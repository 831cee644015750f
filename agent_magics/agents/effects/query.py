"""What is put to a door, in the form in which it is recorded and matched."""

from __future__ import annotations

import datetime
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agent_magics.agents.agent import Agent
from agent_magics.core.chat_log import CallKind, CallRecord, Outcome
from agent_magics.core.errors import one_line
from agent_magics.core.history import HistoryItem
from agent_magics.core.json_text import as_json
from agent_magics.core.parts import ToolCall
from agent_magics.core.redaction import clean
from agent_magics.core.text_deltas import TextDelta, TextSeries
from agent_magics.runtime.context import RunContext
from agent_magics.storage.replay import RecordedStep, end_digest


@dataclass(frozen=True, kw_only=True)
class Query:
    context: RunContext
    kind: CallKind
    agent: Agent
    history: Sequence[HistoryItem] = ()
    partner: Any = None
    """Whose conversation the history is."""
    system: str = ""
    """The part of the system text that the user wrote."""
    tools: Sequence[str] = ()
    inputs: Mapping[str, str] = field(default_factory=dict)
    """A fingerprint of each shared variable and file."""
    regenerate: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    """What the user has set that a replay doesn't match, by the names of those options."""

    @functools.cached_property
    def _head(self) -> str:
        head = {"again": self.regenerate, "system": self.system, "tools": sorted(self.tools), "inputs": self.inputs}
        if trial := self.context.branch.trial.key:
            head["trial"] = trial
        return json.dumps(head, ensure_ascii=False, separators=(",", ":"))[:-1]

    @functools.cached_property
    def text(self) -> str:
        """Part of the formats of recordings and of the cache."""
        return clean(f'{self._head},"messages":[{",".join([item.json for item in self.history])}]}}')

    @property
    def end(self) -> str:
        """The text without its older messages."""
        return clean(self._head + (self.history[-1].json if self.history else ""))

    @property
    def end_digest(self) -> str:
        return end_digest(self.end, datetime.date.today().isoformat())

    def stored(self, purpose: str, text: str) -> TextDelta:
        """A text of this query, as a change to the one before it in the same conversation."""
        series = self.agent.state.texts.setdefault(self.partner, TextSeries())
        topic = self.history[0].json if self.history else ""
        return series.add((purpose, self.kind), text, topic, starts_anew=len(self.history) < 2)

    @property
    def _options_text(self) -> str:
        return as_json(self.options) if self.options else ""

    def answered(self, outcome: Outcome, started: float, seconds: float = 0.0) -> CallRecord:
        query = self.stored("query", self.text)
        return CallRecord(
            self.kind, self.agent.name, query, outcome, self.end_digest, started, seconds, self._options_text
        )

    def _changed_options(self, step: RecordedStep) -> list[str]:
        if step.first_options is None:
            step.first_options = self._options_text if step.call_record.options is None else step.call_record.options
        then, now = json.loads(step.first_options or "{}"), json.loads(self._options_text or "{}")
        return [one_line(name, 20) for name in sorted({*then, *now}) if then.get(name) != now.get(name)]

    def missing_from_replay(self) -> str:
        """Why no recorded query is like this one, where that is known without looking."""
        return ""

    def recall(self, *, optional: bool = False, objection: Callable[[Any], str] = lambda outcome: "") -> Outcome:
        """The recorded outcome. After the first difference, which is announced, there are no more.

        `objection` names a difference that shows only in the outcome.
        """
        run, branch = self.context.run, self.context.branch
        if not (replay := self.context.replay):
            return None
        asked = self.kind, self.agent.name, self.text
        step = replay.find(*asked, self.end, run.cell.replayed, branch.followed_chat)
        changed, difference = (self._changed_options(step), objection(step.call_record.outcome)) if step else ([], "")
        difference = f"{self.agent.name}'s schema has other fields" if "--schema" in changed else difference
        if step and not difference:
            run.cell.replayed.add(step)
            step.times_used += 1
            branch.followed_chat = step.chat
            if changed:
                run.notice(
                    f"Your change to {self.agent.name}'s {', '.join(changed)} had no effect, because this is a replay. "
                    "To run the chat live, add --fresh to its line."
                )
            return step.call_record.outcome
        if not optional:
            branch.has_left_replay = True
            difference = difference or self.missing_from_replay() or replay.difference(*asked, run.cell.replayed)
            run.notice(f"Replay ends here: {difference}. Going on live.")
            if skipped := replay.name_skipped_writes():
                run.notice(skipped)
        return None


def call_text(call: ToolCall) -> str:
    """What stands for a tool call in a query."""
    return json.dumps([call.id, call.name, call.arguments], ensure_ascii=False)
