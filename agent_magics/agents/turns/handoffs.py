"""An agent passes its turn, and its place in the chat, to another."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from agent_magics.agents import prompts
from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.teams import active_agent_in
from agent_magics.agents.turns.turn import Turn
from agent_magics.core import limits
from agent_magics.core.history import HistoryItem
from agent_magics.core.parts import ToolResult
from agent_magics.runtime.context import ChatOver
from agent_magics.tools.toolsets import Tool, schema_of_tool


class HandedOff(BaseException):
    """Ends the steps of the agent that has passed its turn on."""


def handoff_tools(turn: Turn) -> list[Tool]:
    """A tool for each agent that the chat may be handed to. The partner gets none, since it speaks next anyway."""
    targets = turn.rules.team.get(turn.agent, {})
    return [
        _tool(name, turn.agent, target) for name, target in targets.items() if target not in (turn.partner, turn.agent)
    ]


def _tool(name: str, giver: BaseAgent, target: BaseAgent) -> Tool:
    description = prompts.HAND_OFF.format(
        name=target.name, role=prompts.role(target.description, target.state.system_message)
    )
    said = f"{giver.name} has passed the conversation to {target.name}."
    result = ToolResult("", "", said, handoff=target.name, key=f"(handoff){target.name}")
    return Tool(name, None, schema_of_tool(name, description.strip(), {}), lambda *_: result, is_repeatable=True)


def activate_agent(turn: Turn) -> None:
    """Makes the slot's active agent the turn's agent, and ends a chat that is handed round and round."""
    items = turn.remembered.items
    if (holder := active_agent_in(turn.slot, items, turn.rules.team)) is not turn.agent:
        turn.agent, turn.steps, turn.history = holder, None, turn.remembered
    asides = itertools.takewhile(lambda item: item.message.aside, reversed(items))
    if len(ring := [item.message.name for item in asides if item.message.handoff]) >= limits.HANDOFFS:
        raise ChatOver(
            "stalled",
            f"{', '.join(dict.fromkeys(reversed(ring)))} handed the chat on {limits.HANDOFFS} times in one turn, "
            "which is the limit. Say in each one's system message what it must answer itself.",
        )


def with_handoffs_in_words(history: Sequence[HistoryItem], speaker: str) -> list[HistoryItem]:
    """Puts a sentence in place of each handoff's call and result. A model would otherwise copy that call."""
    told: list[HistoryItem] = []
    for place, item in enumerate(history):
        message = item.message
        if message.handoff and len(message.tool_results) == 1 and told and told[-1].message.tool_calls:
            words = " ".join(filter(None, [told.pop().message.content, message.content]))
            is_first = message.handoff == speaker and not any(one.message.handoff for one in history[:place])
            text = prompts.HANDED_OVER.format(name=speaker) if is_first else f"({words})"
            item = HistoryItem.written("user", text, key=f"(handoff){message.handoff}")
        told.append(item)
    return told
