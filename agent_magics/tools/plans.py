"""The tool `update_plan`. A plan is only ever a tool's result, so the history holds it."""

from __future__ import annotations

import functools

from typing_extensions import TypedDict

from agent_magics.core import limits
from agent_magics.core.errors import Refused, one_line
from agent_magics.core.parts import PlanStep, StepStatus, ToolResult
from agent_magics.runtime.context import RunContext
from agent_magics.tools.own_tools import own_tool
from agent_magics.tools.toolsets import Tool


class Step(TypedDict):
    text: str
    status: StepStatus


def update_plan(steps: list[Step], *, context: RunContext) -> ToolResult:
    """Writes down your plan. Call it first for a task of several steps, and again whenever a step is done.

    Args:
        steps: All of the steps, in order, each in a few words.
    """
    if not (0 < len(steps) <= limits.PLAN_STEPS and all(step["text"].strip() for step in steps)):
        raise Refused(f"a plan has from 1 to {limits.PLAN_STEPS} steps, and each needs a text.")
    plan = tuple(PlanStep(one_line(step["text"]), step["status"]) for step in steps)
    following = next((step for status in ("doing", "todo") for step in plan if step.status == status), None)
    advice = f"Now do this step: {following.text}" if following else "All of its steps are done."
    return ToolResult("", "", f"The plan is saved. {advice}", key="(plan)", plan=plan)


@functools.cache
def planning_tool() -> Tool:
    return own_tool(update_plan)
