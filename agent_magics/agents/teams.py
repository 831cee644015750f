"""Who may hand a chat to whom, and which agent is now active in a member's slot."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.group import Manager, group_of
from agent_magics.core.errors import UsageError
from agent_magics.core.history import HistoryItem
from agent_magics.runtime.context import RunContext
from agent_magics.runtime.oversight import Oversight

Team: TypeAlias = Mapping[BaseAgent, Mapping[str, BaseAgent]]
"""Each agent that hands off or is handed to, with its targets by the names of their tools."""


def team_of(members: Iterable[BaseAgent]) -> Team:
    team: dict[BaseAgent, dict[str, BaseAgent]] = {}
    waiting = [member for member in members if member.handoffs]
    while waiting:
        if (agent := waiting.pop(0)) in team:
            continue
        if isinstance(agent, Manager):
            raise UsageError(f"{agent.name} manages a group, so it can't be handed a chat. Make it a tool instead.")
        if any(other.name == agent.name for other in team):
            raise UsageError(f"Two agents that hand off to each other are named {agent.name!r:.60}. Rename one.")
        team[agent] = {tool: find() for tool, find in agent.handoffs.items()}
        waiting += team[agent].values()
    return team


def with_delegates(context: RunContext, agents: Sequence[BaseAgent]) -> list[BaseAgent]:
    """The agents, and all to whom they can hand a chat or give a task."""
    found = dict.fromkeys(waiting := list(agents))
    while waiting:
        agent = waiting.pop()
        others = [tool.delegate for tool in agent.available_tools(context) if tool.delegate]
        others += [*(find() for find in agent.handoffs.values()), *(group.agents if (group := group_of(agent)) else ())]
        waiting += [other for other in others if other not in found]
        found |= dict.fromkeys(others)
    return list(found)


def active_agent_in(slot: BaseAgent, history: Sequence[HistoryItem], team: Team) -> BaseAgent:
    """The agent that the slot's latest handoff names. Only the history decides, so forks and replays agree."""
    if slot not in team:
        return slot
    name = next((item.message.handoff for item in reversed(history) if item.message.handoff), slot.name)
    return next((agent for agent in team if agent.name == name), slot)


def handed_on_by(slot: BaseAgent, history: Sequence[HistoryItem], team: Team) -> list[BaseAgent]:
    """The agents through whom the slot came to its active agent. One that got it back has left none of its rules."""
    named, path = {agent.name: agent for agent in team}, [slot]
    for item in history if slot in team else ():
        if target := named.get(item.message.handoff or ""):
            path = path[: path.index(target) + 1] if target in path else [*path, target]
    return path[:-1]


def run_code_for(stand_in: BaseAgent, agent: BaseAgent) -> None:
    """Whoever chats with an agent alone runs its code, or that of one that it hands off to, under that one's guards."""
    coders = [one for one in dict.fromkeys([agent, *team_of([agent])]) if one.code]
    if coders[1:]:
        raise UsageError(
            f"{coders[0].name} and {coders[1].name} hand off to each other, and both have code options. "
            "Put those on one agent that runs all the code, as in: %agent me --user --code"
        )
    stand_in.code = coders[0].code if coders else None
    stand_in.oversight = Oversight((agent.oversight | coders[0].oversight).guards if coders else ())
