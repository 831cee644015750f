"""What sets one chat of a batch apart from the others: its item, its varied values and its repeat."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from agent_magics.core.text_deltas import TextDelta

ITEM, REPEAT = "item", "repeat"
ERROR = "_error"
"""Ends the name of the score that says why a check failed."""
VARIED_OPTIONS = ("model", "temperature", "max_tokens", "reasoning")


@dataclass(eq=False)
class ItemTable:
    """All the items of one batch, from which `to_dataframe` takes each chat's columns as they were."""

    stored: TextDelta
    """As JSON. It is empty if the table is too large to store."""
    live: Any = field(default=None, repr=False)
    """A DataFrame, or a dict of lists. None until a stored one is first needed."""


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

    @functools.cached_property
    def key(self) -> str:
        """What a replay, the cache and going on know it by. A first repeat is like a chat that has none."""
        labels = {name: label for name, label in self.labels.items() if (name, label) != (REPEAT, 1)}
        return json.dumps(labels, ensure_ascii=False, sort_keys=True) if labels else ""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "values": {}}


NO_TRIAL = Trial()
