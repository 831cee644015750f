"""Gives an agent a toolkit's tools, so that their calls are recorded, guarded and traced like any others."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.compat.agentscope.registered_tool import last_of
from agent_magics.compat.agentscope.toolkit import Toolkit
from agent_magics.core.parts import ToolResult
from agent_magics.runtime.context import RunContext
from agent_magics.tools.results import as_tool_result
from agent_magics.tools.toolsets import Tool, ToolList

if TYPE_CHECKING:
    from agent_magics.agents.effects.tool import ToolUse


class _CurrentTools(ToolList):
    """A model may switch groups on and off within one turn."""

    def __init__(self, toolkit: Toolkit) -> None:
        self._toolkit = toolkit

    def tools(self) -> Sequence[Tool]:
        return self._toolkit.as_toolset().tools()


def equip(agent: BaseAgent, toolkit: Toolkit) -> None:
    agent.toolsets = [_CurrentTools(toolkit)]
    agent.middleware["tool"] = [functools.partial(_through_toolkit, toolkit)]


def _through_toolkit(toolkit: Toolkit, use: ToolUse, run: Callable[[], ToolResult]) -> ToolResult:
    call = use.call
    if not toolkit.wraps_calls_of(call.name):
        return run()

    async def last_response(arguments: Mapping[str, Any]) -> Any:
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": dict(arguments)}
        return await last_of(await toolkit.call_tool_function(block))

    def action(context: RunContext, arguments: Mapping[str, Any]) -> ToolResult:
        response = context.call(last_response, arguments)
        if getattr(response, "is_interrupted", False):
            raise asyncio.CancelledError
        return as_tool_result(response)

    use.runnable = {call.name: Tool(call.name, action=action)}
    return run()
