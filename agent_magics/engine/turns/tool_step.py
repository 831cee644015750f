"""The step in which an agent runs the tools that the last message calls."""

from __future__ import annotations

from agent_magics.engine.turns.turn import Turn
from agent_magics.messages import Message


def tool_step(turn: Turn) -> Message | None:
    if not (calls := turn.received_calls):
        return None
    from agent_magics.engine.doors.tool import run_calls  # it needs pydantic, which is slow to import

    return run_calls(turn.context, turn.agent, calls)
