"""An effect is anything that reaches outside the engine: a model call, a tool call, a run of code, a question, a
random choice or an embedding. `perform` is the only way to have one.
"""

from __future__ import annotations

import contextlib
import datetime
import functools
import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from agent_magics.core.chat_log import CallKind, CallRecord, Outcome
from agent_magics.core.history import HistoryItem
from agent_magics.core.json_text import as_json
from agent_magics.core.redaction import clean
from agent_magics.core.text_deltas import TextDelta, TextSeries
from agent_magics.runtime.context import RunContext
from agent_magics.storage.replay import end_digest

T = TypeVar("T")
Middleware = Callable[[Any, Callable[[], Any]], Any]
"""Takes a live effect and a function that runs it, and gives the outcome."""


def perform(effect: Effect[T]) -> T:
    """Takes the outcome from the unfinished run, a recording or the cache. Only if none has it does the effect run."""
    if (outcome := effect.resumed()) is not None:
        return outcome  # its record is among the chat's steps already
    with effect.traced() as event:
        outcome = effect.replayed()
        if outcome is None:
            outcome = effect.cached()
        if outcome is None:
            outcome = effect.authorise()
        if outcome is None:
            outcome = _through(effect.middleware, effect)
        event["outcome"] = outcome = effect.checked(outcome)
        effect.keep(outcome)
    return outcome


def _through(middleware: Sequence[Middleware], effect: Effect[T]) -> T:
    if not middleware:
        return effect.run()
    outcome: T = middleware[0](effect, functools.partial(_through, middleware[1:], effect))
    return outcome


@dataclass(kw_only=True, eq=False)
class Effect(Generic[T]):
    """The fields say what the effect is known by. The methods are the steps of `perform`, in their order."""

    context: RunContext
    kind: CallKind
    name: str
    """The agent's, or that of whatever else has the effect."""
    history: Sequence[HistoryItem] = ()
    system: str = ""
    """What the user wrote beside the history: a system message, or an edit to the code."""
    tools: Sequence[str] = ()
    inputs: Mapping[str, str] = field(default_factory=dict)
    """A fingerprint of each shared variable and file."""
    regenerate: bool = False
    definition: Mapping[str, Any] = field(default_factory=dict)
    """The options and the digests of the functions that bear on it, by their names."""
    series: TextSeries = field(default_factory=TextSeries)
    """The earlier texts of the same conversation, against which this effect's are stored."""
    middleware: Sequence[Middleware] = ()

    def __post_init__(self) -> None:
        self._started, self._clock = time.time(), time.monotonic()

    def resumed(self) -> T | None:
        """The outcome that the unfinished run of this cell had got."""
        record = self.context.completed.take(self.kind, self.name, self)
        outcome: Any = record and record.outcome
        return outcome  # type: ignore[no-any-return]

    def traced(self) -> contextlib.AbstractContextManager[dict[str, Any]]:
        """Tells listeners of the start and the end. `perform` puts the outcome in the dict."""
        return contextlib.nullcontext({})

    def replayed(self) -> T | None:
        """The outcome in the recording that is being replayed."""
        return None

    def cached(self) -> T | None:
        return None

    def authorise(self) -> T | None:
        """Checks the budget, or the person's approval. It raises, or gives an outcome in place of running."""
        return None

    def run(self) -> T:
        raise NotImplementedError

    def checked(self, outcome: T) -> T:
        """The outcome as guards leave it. Nothing has stored or shown it yet."""
        return outcome

    def keep(self, outcome: T) -> None:
        """Makes the outcome a finished step of the chat."""
        if outcome is not None:
            self.add_record(self.kind, outcome)  # type: ignore[arg-type]

    def add_record(self, kind: CallKind, outcome: Outcome) -> None:
        key, times = self.stored("key", self.key), (self._started, time.monotonic() - self._clock)
        definition = as_json(self.definition) if self.definition and outcome else ""
        self.context.add(CallRecord(kind, self.name, key, outcome, self.end_digest, *times, definition))

    def stored(self, purpose: str, text: str) -> TextDelta:
        topic = self.history[0].json if self.history else ""
        return self.series.add((purpose, self.kind), text, topic, starts_anew=len(self.history) < 2)

    @functools.cached_property
    def key(self) -> str:
        """What the user wrote, and the outcomes so far. It holds none of the package's own wording."""
        return self.spelt_out([item.key for item in self.history], regenerate=self.regenerate)

    @property
    def key_end(self) -> str:
        """The key without its older messages."""
        return clean(self._head(self.regenerate) + (self.history[-1].key if self.history else ""))

    @property
    def end_digest(self) -> str:
        return end_digest(self.key_end, datetime.date.today().isoformat())

    def spelt_out(self, items: Iterable[str], *, regenerate: bool) -> str:
        return clean(f'{self._head(regenerate)},"messages":[{",".join(items)}]}}')

    def _head(self, regenerate: bool) -> str:
        head = {"again": regenerate, "system": self.system, "tools": sorted(self.tools), "inputs": self.inputs}
        if trial := self.context.branch.trial.key:
            head["trial"] = trial
        return json.dumps(head, ensure_ascii=False, separators=(",", ":"))[:-1]
