"""AgentScope's plans, and where finished ones are kept. Their fields are stored in sessions' files."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Literal

import pydantic
from pydantic.json_schema import SkipJsonSchema

from agent_magics.compat.agentscope.message import timestamp_now
from agent_magics.compat.agentscope.module import StateModule
from agent_magics.core.errors import UsageError
from agent_magics.core.ids import new_id

State = Literal["todo", "in_progress", "done", "abandoned"]


class _Work(pydantic.BaseModel):
    """A model is asked for three fields only, and is shown no times, which would keep a replay from matching."""

    name: str = pydantic.Field(description="A few words.")
    description: str = pydantic.Field(description="What is to be done.")
    expected_outcome: str = pydantic.Field(description="What there will be once it is done.")
    outcome: SkipJsonSchema[str | None] = None
    state: SkipJsonSchema[State] = "todo"
    created_at: SkipJsonSchema[str] = pydantic.Field(default_factory=timestamp_now)
    finished_at: SkipJsonSchema[str | None] = None

    @property
    def is_over(self) -> bool:
        return self.state in ("done", "abandoned")

    def _end(self, state: State, outcome: str) -> None:
        self.state, self.outcome, self.finished_at = state, outcome, timestamp_now()

    def _details(self) -> list[str]:
        facts = {"What to do": self.description, "Expected": self.expected_outcome, "Outcome": self.outcome}
        return [f"{label}: {text}" for label, text in facts.items() if text]


class SubTask(_Work):
    """One step of a plan."""

    def finish(self, outcome: str) -> None:
        self._end("done", outcome)

    def to_oneline_markdown(self) -> str:
        return f"- [{'x' if self.state == 'done' else ' '}] {self.name} ({self.state})"

    def to_markdown(self, detailed: bool = False) -> str:
        return "\n  - ".join([self.to_oneline_markdown(), *(self._details() if detailed else ())])


class Plan(_Work):
    """Subtasks that are worked through in order."""

    id: str = pydantic.Field(default_factory=new_id)
    subtasks: list[SubTask]

    def finish(self, state: Literal["done", "abandoned"], outcome: str) -> None:
        self._end(state, outcome)

    def refresh_plan_state(self) -> None:
        if not self.is_over:
            self.state = "in_progress" if any(one.state == "in_progress" for one in self.subtasks) else "todo"

    def to_markdown(self, detailed: bool = False) -> str:
        subtasks = [subtask.to_markdown(detailed) for subtask in self.subtasks]
        return "\n".join([f"# {self.name} ({self.state})", *self._details(), *subtasks])


class PlanStorageBase(StateModule, ABC):
    @abstractmethod
    async def add_plan(self, plan: Plan) -> None: ...

    @abstractmethod
    async def delete_plan(self, plan_id: str) -> None: ...

    @abstractmethod
    async def get_plans(self) -> list[Plan]: ...

    @abstractmethod
    async def get_plan(self, plan_id: str) -> Plan | None: ...


class InMemoryPlanStorage(PlanStorageBase):
    def __init__(self) -> None:
        self.plans: dict[str, Plan] = {}
        self.register_state(
            "plans",
            lambda plans: {key: plan.model_dump() for key, plan in plans.items()},
            lambda saved: {key: Plan.model_validate(plan) for key, plan in saved.items()},
        )

    async def add_plan(self, plan: Plan, override: bool = True) -> None:
        if plan.id in self.plans and not override:
            raise UsageError(f"A plan with the id {plan.id} is stored already. Pass override=True to replace it.")
        self.plans[plan.id] = plan

    async def delete_plan(self, plan_id: str) -> None:
        self.plans.pop(plan_id, None)

    async def get_plans(self) -> list[Plan]:
        return list(self.plans.values())

    async def get_plan(self, plan_id: str) -> Plan | None:
        return self.plans.get(plan_id)
