"""A group of agents, its rules, and the manager that stands for it in a chat."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.core.errors import UsageError
from agent_magics.core.history import History
from agent_magics.runtime.context import RunContext, Stateful

SPEAKER_METHODS = ("auto", "round_robin", "random", "manual")


def speaker_method(method: object) -> str:
    name = method.lower().replace("-", "_") if isinstance(method, str) else None
    if name not in SPEAKER_METHODS:
        raise UsageError(f"A speaker is chosen by {', '.join(SPEAKER_METHODS)} or a function, not by {method!r:.60}.")
    return name


@dataclass
class GroupState:
    transcript: History = field(default_factory=History)

    def copy(self) -> GroupState:
        return GroupState(History(self.transcript.items))

    def merge(self, changed: GroupState, before: GroupState) -> None:
        self.transcript.merge(changed.transcript)


class Group(Stateful[GroupState]):
    def __init__(self, agents: Sequence[BaseAgent]) -> None:
        self.agents = list(agents)
        self._state = GroupState()
        self.max_round = 10
        self.speaker_selection_method: str | Callable[..., Any] = "auto"
        self.transitions: Mapping[BaseAgent, Sequence[BaseAgent]] | None = None
        self.allow_repeat_speaker: bool | Sequence[BaseAgent] = True
        self.send_introductions = False
        self.introduction: str | None = None
        self.func_call_filter = True
        self.selection_tries = 3
        self.selection_system: str | None = None
        self.selection_prompt: str | None = None
        self.selection_reading: Callable[[RunContext, History], History] = lambda context, transcript: transcript
        """What the model that chooses is shown of the transcript."""
        self.is_hub = False
        self.in_parallel = False


class Manager(BaseAgent):
    """To chat with a manager is to chat in its group. Its model chooses the speakers."""

    group: Group


def group_of(agent: BaseAgent) -> Group | None:
    return agent.group if isinstance(agent, Manager) else None


def history_for_summary(agent: BaseAgent, partner: BaseAgent) -> History:
    return group.state.transcript if (group := group_of(agent)) else agent.state.histories[partner]
