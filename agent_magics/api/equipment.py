"""Gives an agent what the options of `%%agent` name: tools, other agents, servers, documents, notes and guards."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from agent_magics.agents.agent import Agent, Guard
from agent_magics.core.errors import UsageError, suggestion
from agent_magics.tools.toolsets import LazyToolset, Tool, as_tool_name


def listed(given: Any) -> list[Any]:
    """One thing, or several."""
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def named(given: Any) -> list[tuple[str | None, Any]]:
    """The same, or a dict that gives them their names."""
    return list(given.items()) if isinstance(given, Mapping) else [(None, one) for one in listed(given)]


def add_agent_tool(agent: Agent, helper: Agent, name: str | None) -> None:
    tool = as_tool_name(name or helper.name)
    agent.agent_tools[tool] = functools.partial(_agent_tool, tool, agent.name, helper)


def _agent_tool(name: str, caller: str, helper: Agent) -> Tool:
    from agent_magics.chats.agent_tools import agent_tool

    return agent_tool(name, caller, helper)


def add_handoff(agent: Agent, target: Any, name: str | None) -> None:
    """The target is an agent, the name of one in the notebook, or a function that finds one and comes with a name."""
    find: Callable[[], Agent]
    if isinstance(target, Agent):
        name, find = name or target.name, lambda: target
    elif isinstance(target, str):
        name, find = name or target, functools.partial(_in_notebook, target)
    elif name and callable(target):
        find = target
    else:
        raise UsageError(f"handoff takes agents or their names, not {target!r:.60}.")
    agent.handoffs[f"transfer_to_{as_tool_name(name, 52)}"] = find


def _in_notebook(name: str) -> Agent:
    from agent_magics.api.calls import notebook_agents

    known = {agent.name: agent for agent in notebook_agents()}
    if name not in known:
        hint = suggestion(name, known) or " Define it first or, in a script, pass the agent itself."
        raise UsageError(f"There is no agent named {name!r:.60} to hand off to.{hint}")
    return known[name]


def guards_from(given: Any, option: str) -> list[Guard]:
    guards = [Guard(name or getattr(one, "__name__", type(one).__name__), one) for name, one in named(given)]
    for name, function in guards:
        if not callable(function):
            raise UsageError(f"{option} takes a function of one text, and {name} is a {type(function).__name__}.")
        try:
            inspect.signature(function).bind("text")
        except TypeError:
            raise UsageError(f"{option} calls its function as {name}(text). Give it that one parameter.") from None
        except ValueError:
            pass  # some built-in functions have no signature
    return guards


def _paths(given: Iterable[Any], option: str) -> list[str]:
    if wrong := [one for one in given if not (isinstance(one, str | os.PathLike) and os.fspath(one).strip())]:
        raise UsageError(f"{option} can't be {wrong[0]!r:.60}. Give it as text, or as a path.")
    return [os.fspath(one) for one in given]


def lazy_toolsets_for(mcp: Any, docs: Any, memory: Any) -> Sequence[LazyToolset]:
    """Nothing is started or read until a chat goes live."""
    lazy_toolsets: list[LazyToolset] = []
    if docs:
        from agent_magics.tools.document_search import DocumentSearch

        lazy_toolsets.append(DocumentSearch(_paths(listed(docs), "docs")))
    if memory:
        from agent_magics.tools.notes import Notes
        from agent_magics.tools.search.memory import Memory

        lazy_toolsets.append(Notes(memory if isinstance(memory, Memory) else Memory(*_paths([memory], "memory"))))
    if mcp:
        from agent_magics.tools.mcp.toolset import McpTools

        lazy_toolsets.append(
            McpTools([one if isinstance(one, Mapping) else _paths([one], "mcp")[0] for one in listed(mcp)])
        )
    return lazy_toolsets
