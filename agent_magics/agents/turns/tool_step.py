"""The step in which an agent runs the tools that the last message calls."""

from __future__ import annotations

from agent_magics.agents.turns.handoffs import handoff_tools
from agent_magics.agents.turns.turn import Turn
from agent_magics.core.messages import Message
from agent_magics.tools.toolsets import Tool


def tools_of(turn: Turn) -> list[Tool]:
    """Without those of the agent's services, which the doors add when they go live."""
    return [*turn.agent.available_tools(turn.context), *handoff_tools(turn)]


def tool_step(turn: Turn) -> Message | None:
    if not turn.received_calls:
        return None
    from agent_magics.agents.effects.tool import run_calls  # it needs pydantic, which is slow to import

    return run_calls(turn.context, turn.agent, turn.history.items[-1].message, tools_of(turn), turn.rules.participants)
