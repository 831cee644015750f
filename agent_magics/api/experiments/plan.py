"""Which chats an experiment has: one for each item, each combination of the varied values, and each repeat."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.api.experiments import variations
from agent_magics.api.items import Items, as_json, stand_in
from agent_magics.api.session import the_session
from agent_magics.core import limits, tables
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import UsageError, one_line, suggestion
from agent_magics.core.redaction import clean
from agent_magics.core.trials import ITEM, REPEAT, VARIED_OPTIONS, Trial
from agent_magics.models import reasoning
from agent_magics.models.endpoints import entry_for


@dataclass(frozen=True)
class Factor:
    """One thing that is varied: an agent's option, or else a variable."""

    column: str
    choices: Mapping[Any, Any]
    """Its values by their labels."""
    agent: BaseAgent | None = None
    option: str = ""


def variable_factor(name: str, given: Any) -> Factor:
    if name in (ITEM, REPEAT):
        raise UsageError(f"--vary can't use the name {name}, which a batch has already. Rename the variable.")
    if isinstance(given, str | bytes | set) or tables.is_table(given) or not hasattr(given, "__len__"):
        raise UsageError(f"--vary {name} needs a list, or a dict with labels as keys, not a {type(given).__name__}.")
    pairs = given.items() if isinstance(given, Mapping) else ((value, value) for value in given)
    return Factor(name, _distinct(name, [(_label(label), value) for label, value in pairs]))


def _label(value: Any) -> Any:
    value = value.item() if type(value).__module__ == "numpy" and value.shape == () else value
    is_plain = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_plain else clean(stand_in(value))


def option_factor(column: str, agent: BaseAgent, option: str, values: Any) -> Factor:
    if (option := option.replace("-", "_")) in variations.OPTIONS:
        versions = [(_label(label), one) for label, one in variations.choices(column, agent, option, values)]
        return Factor(column, _distinct(column, versions), agent, option)
    if option not in VARIED_OPTIONS:
        known = [name.replace("_", "-") for name in (*VARIED_OPTIONS, *variations.OPTIONS)]
        hint = suggestion(option, known) or " To vary a text, put {{NAME}} in it, and add --vary NAME."
        raise UsageError(f"--vary can change an agent's {', '.join(known)}, and not its {option!r:.40}.{hint}")
    if not agent.model_settings():
        raise UsageError(f"--vary {column}: {agent.name} has no model. Name an agent that has one.")
    if option == "model" and (override := the_session().settings.get("override")):
        raise UsageError(
            f"--vary {column} would compare {override} with itself, since the setting override replaces every model. "
            "Undo that with %agent_config override="
        )
    if isinstance(values, Mapping):
        pairs = [(_label(label), _option_value(column, option, value)) for label, value in values.items()]
    else:
        several = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
        pairs = [(checked, checked) for checked in (_option_value(column, option, value) for value in several)]
    return Factor(column, _distinct(column, pairs), agent, option)


def _option_value(column: str, option: str, given: Any) -> Any:
    text = str(given).strip()
    if option == "model":
        if not isinstance(given, str):  # a config may hold a key, so it isn't quoted
            raise UsageError(
                f'--vary {column} takes names, such as "local" or "ollama:NAME", not a {type(given).__name__}.'
            )
        entry_for(text)
        return text
    if option == "reasoning" and text.lower() in reasoning.LEVELS:
        return text.lower()
    with contextlib.suppress(ValueError):
        if option == "temperature" and 0 <= float(text) < math.inf:
            return float(text)
        if option == "max_tokens" and int(text) > 0:
            return int(text)
    kinds = {"reasoning": ", ".join(reasoning.LEVELS), "temperature": "numbers from 0 up"}
    raise UsageError(f"--vary {column} can't be {text!r:.40}. Give {kinds.get(option, 'whole numbers from 1 up')}.")


def _distinct(column: str, pairs: Sequence[tuple[Any, Any]]) -> dict[Any, Any]:
    if not pairs:
        raise UsageError(f"--vary {column} has no values. Give it some.")
    if twice := [label for label, uses in Counter(label for label, _ in pairs).items() if uses > 1]:
        raise UsageError(
            f"--vary {column} has {one_line(twice[0], 60)} twice. Drop one, or label them in a dict. "
            "To run a chat several times, use --repeat."
        )
    return dict(pairs)


@dataclass(frozen=True)
class Plan:
    items: Items | None = None
    factors: Sequence[Factor] = ()
    repeats: int | None = None
    checks: Mapping[str, Any] = field(default_factory=dict)
    """Functions and agents, by their columns' names."""
    expected: tuple[tuple[str, str], ...] = ()

    def check_against(self, participants: Sequence[BaseAgent]) -> None:
        if len({(one.agent, one.option or one.column) for one in self.factors}) < len(self.factors):
            raise UsageError("--vary names the same thing twice. Give all of its values at once, with commas.")
        for factor in self.factors:
            if factor.agent and sum(agent.name == factor.agent.name for agent in participants) > 1:
                raise UsageError(f"--vary {factor.column}: two agents are named {factor.agent.name}. Rename one.")
            if factor.agent and factor.agent in self.checks.values() and factor.agent not in participants:
                raise UsageError(f"--vary {factor.column}: a judge must stay the same. Vary an agent of the chat.")

    def rows(self) -> list[ChatLog]:
        """Item by item, so that a batch which is cut short has treated all combinations alike."""
        places = range(len(self.items.values) if self.items else 1)
        count = len(places) * math.prod(len(factor.choices) for factor in self.factors) * (self.repeats or 1)
        if count > limits.BATCH_CHATS:
            raise UsageError(f"That is {count:,} chats, and the limit is {limits.BATCH_CHATS:,}. Vary or repeat less.")
        variants = [*map(self._variant, itertools.product(*(factor.choices for factor in self.factors)))]
        repeats = [{REPEAT: number} for number in range(1, self.repeats + 1)] if self.repeats else [{}]
        return [row for place in places for row in self._rows_of(place, variants, repeats)]

    def _variant(self, labels: Sequence[Any]) -> Trial:
        models: dict[str, dict[str, Any]] = {}
        values, varied = {}, []
        for factor, label in zip(self.factors, labels, strict=True):
            if factor.option in variations.OPTIONS:
                varied.append((factor.agent, factor.choices[label]))
            elif factor.agent:
                models.setdefault(factor.agent.name, {})[factor.option] = factor.choices[label]
            else:
                values[factor.column] = factor.choices[label]
        return Trial(
            {one.column: label for one, label in zip(self.factors, labels, strict=True)},
            models,
            values=values,
            variations=varied,
        )

    def _rows_of(self, place: int, variants: Sequence[Trial], repeats: Sequence[Mapping[str, int]]) -> list[ChatLog]:
        own = {ITEM: self.items.values[place]} if self.items else {}
        item, names = (as_json(own[ITEM]), [f"Row {self.items.labels[place]}"]) if self.items else ("", [])
        rows = []
        for variant, repeat in itertools.product(variants, repeats):
            labels = {**variant.labels, **repeat}
            table = self.items.table if self.items else None
            trial = replace(variant, labels=labels, table=table, row=place, values={**variant.values, **own})
            label = ", ".join([*names, *(f"{name} {one_line(value, 40)}" for name, value in labels.items())])
            rows.append(ChatLog("not started", silent=True, has_ended=True, item=item, trial=trial, label=clean(label)))
        return rows
