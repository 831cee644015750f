"""Takes an effect's outcome from the recording that is being replayed, or ends the replay and says why."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from agent_magics.core.chat_log import CallRecord, Outcome
from agent_magics.core.errors import one_line
from agent_magics.core.json_text import as_json
from agent_magics.core.text_deltas import TextDelta
from agent_magics.runtime.effects import Effect


def recorded_outcome(
    effect: Effect[Any],
    *,
    is_needed: bool = True,
    objection: Callable[[Any], str] = lambda outcome: "",
    if_missing: str = "",
    distance: Callable[[Any], bool] = lambda outcome: False,
) -> Outcome:
    """None if there is no replay, or the recording doesn't fit.

    The replay ends if the agent's definition has changed, if `objection` names a difference that shows only in the
    outcome, or if the outcome is missing and `is_needed`. `if_missing` then says why, where the caller knows that.
    Of several outcomes that fit, one with the least `distance` is taken.
    """
    context, cell = effect.context, effect.context.run.cell
    if not (replay := context.replay):
        return None
    definition, asked = _definition(effect), (effect.kind, effect.name, effect.key)
    step = min(
        replay.find(*asked, effect.key_end, cell.replayed),
        key=lambda step: (
            bool(step.changes_in(definition) or objection(step.record.outcome)),
            step.chat != context.branch.followed_chat,
            replay.distance(step, cell.identity, cell.mark),
            distance(step.record.outcome),
        ),
        default=None,
    )
    if step is None:
        if is_needed:
            _end_replay(effect, if_missing or replay.difference(*asked, cell.replayed))
        return None
    changed = one_line(", ".join(step.changes_in(definition)))
    if difference := f"you changed {effect.name}'s {changed}" if changed else objection(step.record.outcome):
        _end_replay(effect, difference)
        return None
    cell.replayed.add(step)
    replay.use(step, cell.identity, definition)
    context.branch.followed_chat = step.chat
    return step.record.outcome


def is_recorded(effect: Effect[Any]) -> bool:
    """Whether the replay would answer for it. This uses up nothing."""
    replay, used = effect.context.replay, effect.context.run.cell.replayed
    steps = replay.find(effect.kind, effect.name, effect.key, effect.key_end, used) if replay else ()
    return any(not step.changes_in(_definition(effect)) for step in steps)


def _definition(effect: Effect[Any]) -> dict[str, Any]:
    definition: dict[str, Any] = json.loads(as_json(effect.definition))
    if effect.context.run.settings.get("override"):  # the model that the agent names is then not used
        return {name: value for name, value in definition.items() if name.lstrip("-") != "model"}
    return definition


def _end_replay(effect: Effect[Any], difference: str) -> None:
    context, replay = effect.context, effect.context.replay
    assert replay
    context.branch.replay_end = f"Replay ends here: {difference}."
    context.add(CallRecord("replay_end", effect.name, TextDelta(None, 0, ""), None))
    context.run.notice(f"{context.branch.replay_end} Going on live.")
    if skipped := replay.name_skipped_writes():
        context.run.notice(skipped)
