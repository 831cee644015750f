"""`--vary` of an agent's tools and guards."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from agent_magics.agents.agent import BaseAgent, Variation
from agent_magics.api import equipment
from agent_magics.core.errors import UsageError
from agent_magics.core.events import YOU
from agent_magics.models.config import tool_name
from agent_magics.tools.toolsets import Tool, as_tool_name

NONE = "none"
_FIELDS = {"guard": "guards", "guard_input": "input_guards", "guard_tool": "tool_guards"}
OPTIONS = ("tools", *_FIELDS)


def choices(column: str, agent: BaseAgent, option: str, given: Any) -> list[tuple[Any, Variation]]:
    """Each version with its label. A version is a function, an agent, a list of them, or None."""
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    pairs = given.items() if isinstance(given, Mapping) else ((None, one) for one in several)
    versions = [
        (label, [] if isinstance(one, str) and one.lower() == NONE else equipment.listed(one)) for label, one in pairs
    ]
    labelled = [("+".join(map(_name, one)) or NONE if label is None else label, one) for label, one in versions]
    if option != "tools":
        return [(label, Variation({_FIELDS[option]: equipment.guards_from(one, option)})) for label, one in labelled]
    if not agent.model_settings():
        raise UsageError(f"--vary {column}: {agent.name} has no model, so it can't call tools.")
    tools = [(label, [_tool(agent, one) for one in version]) for label, version in labelled]
    names = {*getattr(agent, "tool_names", ()), *(tool.name for _, version in tools for tool in version)}
    return [(label, Variation(tools=version, all_tool_names=names)) for label, version in tools]


def _name(given: Any) -> str:
    return str(getattr(given, "name", None) or getattr(given, "__name__", type(given).__name__))


def _tool(agent: BaseAgent, given: Any) -> Tool:
    from agent_magics.tools.schemas import describe

    if isinstance(given, BaseAgent):
        return equipment.agent_tool(as_tool_name(given.name), agent.name, given)
    schema = describe(given)
    return Tool(tool_name(schema), given, schema)


def apply(varied: Iterable[tuple[BaseAgent, Variation]], sender: BaseAgent, recipient: BaseAgent) -> None:
    """Call it inside the chat's own branch, whose copies of the agents' states it changes."""
    for agent, variation in varied:
        agent.state.varied = _joined(agent.state.varied, variation)
        if "guards" in variation.guards and agent is recipient and sender.name == YOU and sender.code:
            sender.state.varied = Variation({"guards": variation.guards["guards"]})  # it runs that agent's code


def _joined(first: Variation, second: Variation) -> Variation:
    return replace(first if second.tools is None else second, guards={**first.guards, **second.guards})
