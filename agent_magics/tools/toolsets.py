"""Tools, and the sets in which agents are given them."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from agent_magics.core.parts import ToolCall, ToolResult
from agent_magics.runtime.context import RunContext


class Risk(NamedTuple):
    """Why the person must approve a call."""

    warning: str
    way_round: str
    """How to do without approval, for when nobody is there."""


@dataclass(frozen=True)
class Tool:
    """A tool's function and schema. Either may be missing, since one agent may offer a tool that another runs."""

    name: str
    function: Callable[..., Any] | None = None
    """The function to call, which may be async. It returns any value, or a ToolResult to say more."""
    schema: Mapping[str, Any] | None = None
    """What a model is told, from `schemas.describe`."""
    action: Callable[[RunContext, Mapping[str, Any]], ToolResult] | None = None
    """Runs in place of `function` in the package's own tools. An exception from it ends the chat."""
    is_repeatable: bool = False
    """Whether a call that was cut short may simply run again."""
    delegate: Any = None
    """The agent that does the work, if the tool is an agent."""
    risk: Callable[[RunContext, ToolCall], Risk | None] | None = None
    """Says whether a live call needs the person's approval, whatever `--confirm` names."""


def schema_of_tool(name: str, description: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
    parameters = {"type": "object", "properties": {}, "required": [], **parameters}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def text_tool(
    name: str, description: str, argument: str, meaning: str, action: Callable[[RunContext, str], ToolResult]
) -> Tool:
    """A repeatable tool that takes one text."""

    def checked(context: RunContext, arguments: Mapping[str, Any]) -> ToolResult:
        if not (isinstance(text := arguments.get(argument), str) and text.strip() and len(arguments) == 1):
            return ToolResult("", "", f'Error: {name} takes one text, as in {{"{argument}": "..."}}.', is_error=True)
        return action(context, text)

    parameters = {"properties": {argument: {"type": "string", "description": meaning}}, "required": [argument]}
    return Tool(name, None, schema_of_tool(name, description, parameters), checked, is_repeatable=True)


def as_tool_name(name: str, most: int = 64) -> str:
    """A tool name that providers accept. Where letters are lost, a checksum keeps different names apart."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name)
    is_whole = name.isascii() and 0 < len(plain) <= most
    return plain if is_whole else f"{plain[: most - 9].strip('_')}_{zlib.crc32(name.encode()):08x}".lstrip("_")


class Toolset:
    """A source of tools. It is entered before its tools are first listed, and left when the session closes."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        return None

    def tools(self) -> Sequence[Tool]:
        """The current tools. Called at every turn, so the list may change."""
        raise NotImplementedError


class ToolList(Toolset):
    """Tools that need nothing opened or closed."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = tools

    def tools(self) -> Sequence[Tool]:
        return self._tools


class LazyToolset:
    """Tools that need a server, an index or a file. A replay answers for them, so only a live chat opens one."""

    names: tuple[str, ...]
    """The names that identify the toolset in a key, in place of its tools."""
    has_fixed_tools = True
    """Whether `names` are the names of its tools."""
    about: str
    """A short description for the agent's card."""
    private_data = ""
    """A word for what it lets a model read of the user's, such as "documents"."""

    def tools(self, context: RunContext, taken: Collection[str]) -> Sequence[Tool]:
        """Opens the toolset and lists its tools. `taken` has the names of the agent's other tools."""
        raise NotImplementedError

    def inputs(self, context: RunContext) -> Mapping[str, str]:
        """A fingerprint of each of its files or folders that is present."""
        return {}

    def definition(self, context: RunContext) -> Mapping[str, Any]:
        """Its options by their flags. A replay ends if one of them differs."""
        return {}

    def instructions(self, context: RunContext) -> str:
        """What a live call adds to the system message."""
        return ""
