"""What sets one chat of a batch apart from the others: its item, its varied values and its repeat."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agent_magics.core.text_deltas import TextDelta

ITEM, REPEAT = "item", "repeat"
ERROR = "_error"
"""The suffix of the score that holds a check's error."""
VARIED_OPTIONS = ("model", "temperature", "max_tokens", "reasoning")
VARIED_EQUIPMENT = (".tools", ".guard", ".guard_input", ".guard_tool", ".guard-input", ".guard-tool")
"""The ends of the names of the columns in which an agent's functions are varied."""


@dataclass(eq=False)
class ItemTable:
    """All the items of one batch, from which `to_dataframe` takes each chat's columns as they were."""

    stored: TextDelta
    """The table as JSON. Empty if it is too large to store."""
    live: Any = field(default=None, repr=False)
    """The table as a DataFrame or a dict of lists. After loading, None until it is first needed."""


@dataclass(frozen=True)
class Trial:
    labels: Mapping[str, Any] = field(default_factory=dict)
    """The varied values, and the repeat's number, by their columns' names."""
    models: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The options that differ, by the name of the agent whose model has them."""
    table: ItemTable | None = None
    row: int = 0
    """The item's place in that table."""
    values: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """What `{{item}}` and the varied variables stand for. These are not stored."""
    variations: Sequence[Any] = field(default=(), repr=False, compare=False)
    """Pairs of an agent and the tools or guards that it has here. These are not stored either."""

    @functools.cached_property
    def key(self) -> str:
        """Identifies the trial in a replay, the cache and a resumed chat. Repeat 1 has the same key as no repeat."""
        labels = {name: label for name, label in self.labels.items() if (name, label) != (REPEAT, 1)}
        return json.dumps(labels, ensure_ascii=False, sort_keys=True) if labels else ""

    @property
    def version(self) -> tuple[ItemTable | None, str]:
        """Equal for the chats of one batch whose agents should be alike."""
        return self.table, repr([label for name, label in self.labels.items() if name.endswith(VARIED_EQUIPMENT)])

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "values": {}, "variations": ()}


NO_TRIAL = Trial()
