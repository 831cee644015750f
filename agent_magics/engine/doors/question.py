"""A question to the outside world, in the form in which it is recorded and matched."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from agent_magics.engine.run import here
from agent_magics.messages import CodeRun, Reply, Step, StepKind
from agent_magics.recording.writing import as_json


class Asking:
    def __init__(
        self,
        kind: StepKind,
        agent: str,
        messages: Sequence[Mapping[str, Any]],
        *,
        system: str = "",
        tools: Sequence[str] = (),
        inputs: Mapping[str, str] | None = None,
        again: bool = False,
    ) -> None:
        self.kind: StepKind = kind
        self.agent = agent
        parts = {"again": again, "system": system, "tools": sorted(tools), "inputs": inputs or {}}
        self.text = as_json({**parts, "messages": list(map(dict, messages))})  # a subclass takes four times as long

    def recall(self, *, optional: bool = False) -> Reply | CodeRun | str | None:
        """The recorded answer. After the first difference, which is announced, there are no more."""
        place = here()
        replay, lane, used = place.run.replay, place.lane, place.run.tab.replayed
        if not replay or lane.fresh or lane.has_diverged:
            return None
        if take := replay.find(self.kind, self.agent, self.text, used, lane.followed_chat):
            used.add(take)
            take.times_used += 1
            lane.followed_chat = take.chat
            return take.step.outcome
        if not optional:
            lane.has_diverged = True
            place.run.notice(
                f"Replay ends here: {replay.difference(self.kind, self.agent, self.text, used)}. Going on live."
            )
        return None

    def record(self, outcome: Reply | CodeRun | str) -> None:
        place = here()
        step = Step(self.kind, self.agent, place.lane.splicer.add((self.kind, self.agent), self.text), outcome)
        for log in place.log.lineage() if place.log else ():
            log.steps.append(step)
