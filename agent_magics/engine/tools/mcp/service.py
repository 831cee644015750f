"""Gives an agent the tools of its MCP servers."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent_magics import extras
from agent_magics.engine.runtime.context import RunContext
from agent_magics.engine.tools.mcp.results import as_tool_result
from agent_magics.engine.tools.mcp.servers import Given, Server, label, servers_in
from agent_magics.engine.tools.toolsets import Service, Tool, as_tool_name, schema_of_tool
from agent_magics.errors import GOES_ON, UsageError
from agent_magics.events import Activity
from agent_magics.models import background
from agent_magics.parts import ToolResult
from agent_magics.redaction import clean

if TYPE_CHECKING:
    from agent_magics.engine.tools.mcp.connection import Connection


class McpTools(Service):
    names, has_fixed_tools = ("(MCP)",), False

    def __init__(self, given: Sequence[Given]) -> None:
        self._given, self._home = given, Path.cwd()
        self.about = f"MCP, outside the sandbox: {', '.join(label(one, self._home) for one in given)}"

    def tools(self, context: RunContext, taken: Collection[str]) -> Sequence[Tool]:
        """A name that two tools have gets its server's in front."""
        listed = context.run.once(self, lambda: self._list(context))
        uses = Counter([*taken, *(as_tool_name(tool.name) for _, tool in listed)])
        tools: dict[str, Tool] = {}
        for server, tool in listed:
            name = as_tool_name(tool.name)
            if uses[name] > 1:
                prefixes = (f"{server.name}{number if number > 1 else ''}" for number in range(1, len(listed) + 2))
                longer = (f"{as_tool_name(prefix, max(62 - len(name), 9))}__{name}"[-64:] for prefix in prefixes)
                name = next(one for one in longer if one not in tools)
            tools[name] = as_tool(name, server, tool)
        return list(tools.values())

    def _list(self, context: RunContext) -> list[tuple[Server, Any]]:
        extras.require("mcp", "--mcp", "mcp")
        servers = dict.fromkeys(server for given in self._given for server in servers_in(given, self._home))
        return [(server, tool) for server in servers for tool in tools_of(context, server)]


def _connection(context: RunContext, server: Server) -> Connection:
    from agent_magics.engine.tools.mcp.connection import Connection

    return context.run.session.keep_open(server, lambda: Connection(server))


def tools_of(context: RunContext, server: Server, own: Connection | None = None) -> list[Any]:
    """`own` takes the place of the connection that all agents share."""
    run = context.run
    with run.busy(Activity("", f"Connecting to the MCP server {server.name}", context.log, may_block=True)):
        from agent_magics.engine.tools.mcp.connection import ServerTrouble

        try:
            tools = run.wait(background.submit((own or _connection(context, server)).list_tools()))
        except ServerTrouble as trouble:
            fix = "Check the address, and that it is running." if server.url else "Try its command in a terminal."
            raise UsageError(clean(f"The MCP server {server.name} {trouble}. {fix} {GOES_ON}")) from None
    if not tools:
        run.notice(f"The MCP server {server.name} has no tools.")
    return tools


def as_tool(name: str, server: Server, tool: Any) -> Tool:
    parameters = {key: value for key, value in tool.input_schema.items() if key not in ("$schema", "title")}
    only_reads = bool(tool.annotations and tool.annotations.read_only_hint)
    call = functools.partial(call_tool, server, tool.name, not only_reads)
    return Tool(name, None, schema_of_tool(name, tool.description or "", parameters), call, is_repeatable=only_reads)


def call_tool(
    server: Server,
    tool: str,
    has_effect: bool,
    context: RunContext,
    arguments: Mapping[str, Any],
    own: Connection | None = None,
    seconds: float | None = None,
) -> ToolResult:
    from agent_magics.engine.tools.mcp.connection import ServerTrouble

    try:
        answer = background.submit((own or _connection(context, server)).call(tool, arguments, seconds))
        result = as_tool_result(context.run.wait(answer))
    except ServerTrouble as trouble:
        context.run.notice(line := f"The MCP server {server.name} {trouble}.")
        result = ToolResult("", "", f"Error: {line}", is_error=True)
    note = f"from the MCP server {server.name}, outside the sandbox"
    return replace(result, note=note, has_effect=has_effect and not result.is_error)
