"""AgentScope's plans, and the notebook of tools with which a model keeps one and gets hints on what to do next."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal

import pydantic
from pydantic.json_schema import SkipJsonSchema

from agent_magics.compat.agentscope.agent_base import settled
from agent_magics.compat.agentscope.message import LabelledResponse, Msg, ToolResponse, failure, saying, timestamp_now
from agent_magics.compat.agentscope.state import StateModule
from agent_magics.core.errors import UsageError
from agent_magics.core.ids import new_id
from agent_magics.core.parts import PlanStep, StepStatus

__all__ = ["DefaultPlanToHint", "InMemoryPlanStorage", "Plan", "PlanNotebook", "PlanStorageBase", "SubTask"]
State = Literal["todo", "in_progress", "done", "abandoned"]
_STATUS: dict[State, StepStatus] = {"todo": "todo", "in_progress": "doing", "done": "done", "abandoned": "done"}
"""How a subtask stands in the checklist of `--plan`."""


class _Work(pydantic.BaseModel):
    """A model is asked for three fields only, and is shown no times, which would keep a replay from matching."""

    # These fields are stored in sessions' files.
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


class DefaultPlanToHint:
    """Words the hint for each stage of a plan. A subclass may change any of these texts."""

    hint_prefix, hint_suffix = "<system-hint>", "</system-hint>"
    no_plan = "There is no plan. For a task of many steps, call create_plan first. Answer a simple one directly."
    at_the_beginning = "{plan}\n\nNothing is begun. Start the first open subtask with update_subtask_state."
    when_a_subtask_in_progress = (
        "{plan}\n\nYou are at subtask {subtask_idx}:\n{subtask}\n\nDo it, and then call finish_subtask. "
        "If it can't be done, call revise_current_plan or ask the user."
    )
    when_no_subtask_in_progress = "{plan}\n\nStart subtask {index} with update_subtask_state."
    at_the_end = "{plan}\n\nNo subtask is left. Call finish_plan, and then tell the user what came of it."

    def __call__(self, plan: Plan | None) -> str | None:
        return f"{self.hint_prefix}{self._advice(plan) if plan else self.no_plan}{self.hint_suffix}"

    def _advice(self, plan: Plan) -> str:
        shown, remaining = plan.to_markdown(), [pair for pair in enumerate(plan.subtasks) if not pair[1].is_over]
        for index, subtask in remaining:
            if subtask.state == "in_progress":
                return self.when_a_subtask_in_progress.format(
                    plan=shown, subtask_idx=index, subtask_name=subtask.name, subtask=subtask.to_markdown(True)
                )
        if not remaining:
            return self.at_the_end.format(plan=shown)
        if any(subtask.state == "done" for subtask in plan.subtasks):
            return self.when_no_subtask_in_progress.format(plan=shown, index=remaining[0][0])
        return self.at_the_beginning.format(plan=shown)


class PlanNotebook(StateModule):
    """Holds one current plan. The docstrings of its tools are what a model is told about them."""

    description = "Tools to make a plan and to work through it. Turn them on for a task of many steps."

    def __init__(
        self,
        max_subtasks: int | None = None,
        plan_to_hint: Callable[[Plan | None], str | None] | None = None,
        storage: PlanStorageBase | None = None,
    ) -> None:
        self.max_tasks, self.plan_to_hint = max_subtasks, plan_to_hint or DefaultPlanToHint()
        self.storage = storage or InMemoryPlanStorage()
        self.current_plan: Plan | None = None
        self._hooks: dict[str, Callable[..., Any]] = {}
        self.register_state(
            "current_plan", lambda plan: plan and plan.model_dump(), lambda saved: saved and Plan.model_validate(saved)
        )

    def list_tools(self) -> list[Callable[..., Any]]:
        on_subtasks: list[Callable[..., Any]] = [self.view_subtasks, self.update_subtask_state, self.finish_subtask]
        on_plans: list[Callable[..., Any]] = [self.create_plan, self.revise_current_plan, self.finish_plan]
        return [*on_subtasks, *on_plans, self.view_historical_plans, self.recover_historical_plan]

    async def get_current_hint(self) -> Msg | None:
        hint = self.plan_to_hint(self.current_plan)
        return Msg("user", hint, "user") if hint else None

    def register_plan_change_hook(self, hook_name: str, hook: Callable[..., Any]) -> None:
        """After each change it is given the notebook and the plan, or None once that is finished. It may be async."""
        self._hooks[hook_name] = hook

    def remove_plan_change_hook(self, hook_name: str) -> None:
        if self._hooks.pop(hook_name, None) is None:
            raise UsageError(f"There is no hook {hook_name!r:.60}. There are: {', '.join(self._hooks) or 'none'}.")

    async def _changed(self, news: str) -> ToolResponse:
        if self.current_plan:
            self.current_plan.refresh_plan_state()
        for hook in list(self._hooks.values()):
            await settled(hook(self, self.current_plan))
        subtasks = self.current_plan.subtasks if self.current_plan else []
        steps = (
            PlanStep(one.name + " (given up)" * (one.state == "abandoned"), _STATUS[one.state]) for one in subtasks
        )
        return LabelledResponse(saying(news).content, plan=tuple(steps))

    async def _switch_to(self, plan: Plan) -> None:
        """The plan that it replaces is kept, since a model may replace one that a person wrote."""
        if (current := self.current_plan) and current is not plan:
            if not current.is_over:
                current.finish("abandoned", f"It was given up for {plan.id}.")
            await self.storage.add_plan(current)
        self.current_plan = plan

    @property
    def _subtasks(self) -> list[SubTask]:
        if self.current_plan is None:
            raise UsageError("There is no plan yet. Call create_plan first.")
        return self.current_plan.subtasks

    def _wrong_index(self, index: int, *, may_be_new: bool = False) -> str:
        last = len(self._subtasks) - (not may_be_new)
        return "" if 0 <= index <= last else f"subtask_idx must be from 0 to {last}, not {index}."

    def _unfinished_before(self, index: int) -> str:
        waiting = [place for place, subtask in enumerate(self._subtasks[:index]) if not subtask.is_over]
        return f"subtask {waiting[0]} comes first. Finish or abandon it." if waiting else ""

    def _too_many(self, count: int) -> str:
        return f"a plan has at most {self.max_tasks} subtasks." if self.max_tasks and count > self.max_tasks else ""

    async def create_plan(
        self, name: str, description: str, expected_outcome: str, subtasks: list[SubTask]
    ) -> ToolResponse:
        """Make a plan, in place of the current one.

        Args:
            name: A few words.
            description: What is to be done.
            expected_outcome: What there will be once it is done.
            subtasks: Its steps, in order.
        """
        if problem := self._too_many(len(subtasks)):
            return failure(problem)
        # A model sees the ids of earlier plans, so random ones would keep a replay from matching.
        taken = {plan.id for plan in (*await self.storage.get_plans(), self.current_plan) if plan}
        free = next(one for number in itertools.count(1) if (one := f"plan-{number}") not in taken)
        await self._switch_to(
            Plan(id=free, name=name, description=description, expected_outcome=expected_outcome, subtasks=subtasks)
        )
        return await self._changed(f"The plan is now “{name}”. Its subtasks are numbered from 0.")

    async def revise_current_plan(
        self, subtask_idx: int, action: Literal["add", "revise", "delete"], subtask: SubTask | None = None
    ) -> ToolResponse:
        """Add, replace or delete one subtask.

        Args:
            subtask_idx: Its place in the plan, from 0.
            action: What to do there.
            subtask: The new subtask, unless one is deleted.
        """
        if action not in ("add", "revise", "delete") or (subtask is None and action != "delete"):
            return failure('action is "delete", or else "add" or "revise" together with a subtask.')
        is_new = action == "add"
        if problem := self._wrong_index(subtask_idx, may_be_new=is_new):
            return failure(problem)
        if is_new and (problem := self._too_many(len(self._subtasks) + 1)):
            return failure(problem)
        new = [] if action == "delete" else [SubTask.model_validate(subtask)]
        self._subtasks[subtask_idx : subtask_idx + (not is_new)] = new
        return await self._changed(f"The plan is changed at subtask {subtask_idx}.")

    async def update_subtask_state(
        self, subtask_idx: int, state: Literal["todo", "in_progress", "abandoned"]
    ) -> ToolResponse:
        """Start a subtask, put it back or give it up. To mark it as done, call finish_subtask.

        Args:
            subtask_idx: Its place in the plan, from 0.
            state: Its new state.
        """
        if state not in ("todo", "in_progress", "abandoned"):
            return failure('state is "todo", "in_progress" or "abandoned". For "done", call finish_subtask.')
        if problem := self._wrong_index(subtask_idx):
            return failure(problem)
        if state == "in_progress":
            if problem := self._unfinished_before(subtask_idx):
                return failure(problem)
            if begun := [place for place, one in enumerate(self._subtasks) if one.state == "in_progress"]:
                return failure(f"subtask {begun[0]} is in progress already. Finish it first.")
        self._subtasks[subtask_idx].state = state
        return await self._changed(f"Subtask {subtask_idx} is now {state}.")

    async def finish_subtask(self, subtask_idx: int, subtask_outcome: str) -> ToolResponse:
        """Mark a subtask as done, which starts the next one.

        Args:
            subtask_idx: Its place in the plan, from 0.
            subtask_outcome: What came of it: the findings themselves, or the files that hold them.
        """
        if problem := self._wrong_index(subtask_idx) or self._unfinished_before(subtask_idx):
            return failure(problem)
        self._subtasks[subtask_idx].finish(subtask_outcome)
        if following := next((one for one in self._subtasks[subtask_idx:] if not one.is_over), None):
            following.state = "in_progress"
        rest = f"“{following.name}” is now in progress." if following else "None is left."
        return await self._changed(f"Subtask {subtask_idx} is done. {rest}")

    async def view_subtasks(self, subtask_idx: list[int]) -> ToolResponse:
        """Read the details of some subtasks.

        Args:
            subtask_idx: Their places in the plan, from 0.
        """
        shown = (self._wrong_index(index) or self._subtasks[index].to_markdown(True) for index in subtask_idx)
        return saying("\n".join(shown))

    async def finish_plan(self, state: Literal["done", "abandoned"], outcome: str) -> ToolResponse:
        """End the current plan, which is then kept among the earlier ones.

        Args:
            state: How it ended.
            outcome: What came of it, or why it was given up.
        """
        if self.current_plan is None:
            return failure("there is no plan to finish.")
        if state not in ("done", "abandoned"):
            return failure('state is "done" or "abandoned".')
        self.current_plan.finish(state, outcome)
        await self.storage.add_plan(self.current_plan)
        self.current_plan = None
        return await self._changed(f"The plan is {state}.")

    async def view_historical_plans(self) -> ToolResponse:
        """List the earlier plans, with their ids."""
        lines = [
            f"- {plan.id}: {plan.name} ({plan.state}). {plan.description}" for plan in await self.storage.get_plans()
        ]
        return saying("\n".join(lines) or "There are no earlier plans.")

    async def recover_historical_plan(self, plan_id: str) -> ToolResponse:
        """Go back to an earlier plan. The current one is given up.

        Args:
            plan_id: Its id, from view_historical_plans.
        """
        if (earlier := await self.storage.get_plan(plan_id)) is None:
            return failure(f"no earlier plan has the id {plan_id!r:.60}. Call view_historical_plans.")
        await self._switch_to(earlier)
        return await self._changed(f"The plan is “{earlier.name}” again.")
