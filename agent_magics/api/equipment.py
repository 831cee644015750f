"""Gives an agent what the options of `%%agent` name: tools, other agents, servers, documents, notes and guards."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.code_options import CodeOptions
from agent_magics.core.errors import UsageError, suggestion
from agent_magics.display import frontend
from agent_magics.runtime.oversight import Guard
from agent_magics.sandbox.workdir import check_work_dir
from agent_magics.tools.toolsets import LazyToolset, Tool, as_tool_name


def listed(given: Any) -> list[Any]:
    """A list of what was given, which may be one thing, several or None."""
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def named(given: Any) -> list[tuple[str | None, Any]]:
    """Pairs of a name and a thing, from one thing, a list or a dict. Only a dict gives names."""
    if not isinstance(given, Mapping):
        return [(None, one) for one in listed(given)]
    return [(name if isinstance(name, str) else None, one) for name, one in given.items()]


def agent_tool(name: str, caller: str, helper: BaseAgent) -> Tool:
    from agent_magics.chats import agent_tools

    return agent_tools.agent_tool(name, caller, helper)


def add_handoff(agent: BaseAgent, target: Any, name: str | None) -> None:
    """The target is an agent, the name of one in the notebook, or a function that finds one and comes with a name."""
    find: Callable[[], BaseAgent]
    if isinstance(target, BaseAgent):
        name, find = name or target.name, lambda: target
    elif isinstance(target, str):
        name, find = name or target, functools.partial(_in_notebook, target)
    elif name and callable(target):
        find = target
    else:
        raise UsageError(f"handoff takes agents or their names, not {target!r:.60}.")
    agent.handoffs[f"transfer_to_{as_tool_name(name, 52)}"] = find


def _in_notebook(name: str) -> BaseAgent:
    from agent_magics.api.calls import notebook_agents

    known = {agent.name: agent for agent in notebook_agents()}
    if name not in known:
        hint = suggestion(name, known) or " Define it first or, in a script, pass the agent itself."
        raise UsageError(f"There is no agent named {name!r:.60} to hand off to.{hint}")
    return known[name]


def guards_from(given: Any, option: str) -> tuple[Guard, ...]:
    takes = ("name", "arguments") if option == "guard_tool" else ("text",)
    guards = tuple(one if isinstance(one, Guard) else _guard(name, one) for name, one in named(given))
    for guard in guards:
        if not callable(function := guard.find()):
            what = "a tool's name and its arguments" if takes[1:] else "one text"
            raise UsageError(f"{option} takes a function of {what}, and {guard.name} is a {type(function).__name__}.")
        try:
            inspect.signature(function).bind(*takes)
        except TypeError:
            fix = "those parameters" if takes[1:] else "that one parameter"
            raise UsageError(
                f"{option} calls its function as {guard.name}({', '.join(takes)}). Give it {fix}."
            ) from None
        except ValueError:
            pass  # some built-in functions have no signature
    return guards


def _guard(name: str | None, function: Any) -> Guard:
    return Guard(name or getattr(function, "__name__", type(function).__name__), lambda: function)


def names_from(given: Any) -> tuple[str, ...]:
    """The names of tools, which may be given as their functions."""
    return tuple(getattr(one, "__name__", str(one)) for one in listed(given))


def checked_timeout(timeout: Any) -> float:
    if isinstance(timeout := timeout or 60, bool) or not isinstance(timeout, int | float) or not timeout > 0:
        raise UsageError(f"timeout must be a number of seconds above 0, not {timeout!r:.40}.")
    return timeout


def code_options(given: Mapping[str, Any]) -> CodeOptions:
    """Reads the options that concern code. `share` is a dict of values, or a function that gives one."""
    share = given["share"] or {}
    if not (callable(share) or (isinstance(share, Mapping) and all(str(name).isidentifier() for name in share))):
        raise UsageError('share is a dict of values by their names, as in share={"sales": sales}.')
    return CodeOptions(
        work_dir=check_work_dir(given["work_dir"]) if given["work_dir"] else None,
        timeout=given["timeout"],
        network=given["network"],
        stateful=given["stateful"],
        fresh_dir=True,
        files=tuple(_paths(listed(given["files"]), "files")),
        share=share if callable(share) else lambda: share,
        get=tuple(listed(given["get"])),
        namespace=(lambda: shell.user_ns) if (shell := frontend.shell()) else None,
    )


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


def toolsets_for_long_work(
    agent: BaseAgent, web: Any, repo: Any, until: Any, skills: Any, timeout: float, network: bool
) -> Sequence[LazyToolset]:
    toolsets: list[LazyToolset] = []
    if until is not None and not (repo and isinstance(until, str) and until.strip()):
        raise UsageError('--until takes a command, and goes with --repo, as in: --repo project --until "pytest -q"')
    if web:
        from agent_magics.tools.web.sites import Site
        from agent_magics.tools.web.toolset import Web

        hosts = [] if web is True else web.split(",") if isinstance(web, str) else listed(web)
        toolsets.append(Web([Site.of(host.strip() if isinstance(host, str) else host) for host in hosts]))
    if not (repo or skills):
        return toolsets
    from agent_magics.tools.commands import Commands
    from agent_magics.tools.repository import Repository

    commands = Commands(timeout, network)
    if repo:
        toolsets.append(Repository(repository_folder(repo), until or "", commands))
    if skills:
        from agent_magics.tools.skills import Skills

        def repository() -> Repository | None:
            return next((one for one in (*toolsets, *agent.lazy_toolsets) if isinstance(one, Repository)), None)

        toolsets.append(Skills(Path(*_paths([skills], "skills")).expanduser().resolve(), commands, repository))
    return toolsets


def repository_folder(given: Any) -> Path:
    folder = Path(*_paths([given], "repo")).expanduser().resolve()
    if Path.home().resolve().is_relative_to(folder):
        raise UsageError(f"--repo {given} would hand over your whole home folder. Name a project's own folder.")
    if folder.is_file():
        raise UsageError(f"--repo {given} is a file. Name its folder.")
    return folder
