"""The step in which an agent runs the tools that the last message calls."""

from __future__ import annotations

from agent_magics.agents.effects.approval import rules_for_calls
from agent_magics.agents.turns.handoffs import handoff_tools
from agent_magics.agents.turns.turn import Turn
from agent_magics.core.messages import Message
from agent_magics.tools.toolsets import Tool


def tools_of(turn: Turn) -> list[Tool]:
    """Without those of the agent's lazy toolsets, which are added only when an effect goes live."""
    return [*turn.agent.available_tools(turn.context), *handoff_tools(turn)]


def tool_step(turn: Turn) -> Message | None:
    if not turn.received_calls:
        return None
    from agent_magics.agents.effects.tool import ToolRound  # it needs pydantic, which is slow to import

    about = turn.history.items[-1].message
    oversight = turn.oversight | rules_for_calls(turn.context, [about.name], turn.rules.participants)
    calls = ToolRound(turn.context, turn.agent, about, tools_of(turn), oversight)
    try:
        return calls.run()
    except BaseException:
        if (partial := calls.so_far()) and about.aside:
            turn.set_aside(partial)
        else:
            turn.partial = partial
        raise
