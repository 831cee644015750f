"""Gives an agent the tools of its MCP servers, and converts their results."""

from __future__ import annotations

import base64
import contextlib
import functools
import json
from collections import Counter
from collections.abc import Collection, Coroutine, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from agent_magics.core import extras, pictures
from agent_magics.core.errors import GOES_ON, UsageError, suggestion
from agent_magics.core.events import Activity
from agent_magics.core.parts import Picture, Text, ToolResult
from agent_magics.core.redaction import clean
from agent_magics.models import background
from agent_magics.runtime.context import RunContext
from agent_magics.tools.mcp.entry import Server, ServerTrouble, is_named
from agent_magics.tools.mcp.servers import Given, label, servers_in
from agent_magics.tools.toolsets import LazyToolset, Tool, as_tool_name, schema_of_tool

if TYPE_CHECKING:
    from agent_magics.tools.mcp.connection import Connection

T = TypeVar("T")


class McpTools(LazyToolset):
    names, has_fixed_tools = ("(MCP)",), False

    def __init__(self, given: Sequence[Given]) -> None:
        self._given, self._home = given, Path.cwd()
        self.about = f"MCP, outside the sandbox: {', '.join(label(one, self._home) for one in given)}"

    def tools(self, context: RunContext, taken: Collection[str]) -> Sequence[Tool]:
        """The tools of all the servers. A name that clashes gets its server's name as a prefix."""
        servers = context.run.once(self, lambda: self._servers(context))
        listed = [(server, tool) for server in servers for tool in _current_tools(context, server)]
        uses = Counter([*taken, *(as_tool_name(tool.name) for _, tool in listed)])
        tools: dict[str, Tool] = {}
        for server, tool in listed:
            name = as_tool_name(tool.name)
            if uses[name] > 1:
                prefixes = (f"{server.name}{number if number > 1 else ''}" for number in range(1, len(listed) + 2))
                longer = (f"{as_tool_name(prefix, max(62 - len(name), 9))}__{name}"[-64:] for prefix in prefixes)
                name = next(one for one in longer if one not in tools and one not in uses)
            tools[name] = as_tool(name, server, tool)
        # A tool that has gone is no longer offered, but stays a name that --confirm may give.
        earlier: dict[str, Tool] = context.run.once((self, "earlier"), dict)
        earlier |= {name: Tool(name, action=_gone, is_repeatable=True) for name in tools.keys() - earlier.keys()}
        return [*tools.values(), *(tool for name, tool in earlier.items() if name not in tools and name not in taken)]

    def _servers(self, context: RunContext) -> list[Server]:
        extras.require("mcp", "--mcp", "mcp")
        servers: list[Server] = []
        for given in self._given:
            servers += (found := servers_in(given, self._home))
            if not found:
                context.run.notice(f"Every MCP server in {label(given, self._home) or 'mcp'} is switched off.")
        return list(dict.fromkeys(servers))


def _gone(context: RunContext, arguments: Mapping[str, Any]) -> ToolResult:
    return ToolResult("", "", "Error: the MCP server no longer offers a tool of this name.", is_error=True)


def _current_tools(context: RunContext, server: Server) -> list[Any]:
    """A server's tools, listed once in a run and again whenever they may have changed."""
    run, connection = context.run, _connection(context, server)
    run.once((server, "edited"), lambda: run.wait(background.submit(connection.end_if_edited())))
    latest: dict[Server, list[Any]] = run.once((McpTools, "latest"), dict)

    def listed() -> list[Any]:
        try:
            latest[server] = tools_of(context, server)
        except UsageError:
            if server not in latest:
                raise
            run.notice(f"The MCP server {server.name} can't list its tools again, so its earlier ones are offered.")
        return latest[server]

    return run.once((server, connection.revision), listed)


def _connection(context: RunContext, server: Server) -> Connection:
    from agent_magics.tools.mcp.connection import Connection

    return context.run.session.keep_open(server, lambda: Connection(server))


def _answer(context: RunContext, server: Server, connection: Connection, request: Coroutine[Any, Any, T]) -> T:
    restarts = connection.restarts
    answer = context.run.wait(background.submit(request))
    if connection.restarts > restarts:
        context.run.notice(f"The MCP server {server.name} was started afresh, so it may have forgotten earlier calls.")
    return answer


def tools_of(context: RunContext, server: Server, own: Connection | None = None) -> list[Any]:
    """The server's tools that its entry allows. `own` replaces the connection that all agents share."""
    run, connection = context.run, own or _connection(context, server)
    for note in server.notes:
        run.notice(note)
    with run.busy(Activity("", f"Connecting to the MCP server {server.name}", context.log, may_block=True)):
        try:
            tools = _answer(context, server, connection, connection.list_tools())
        except ServerTrouble as trouble:
            usual = "Check the address, and that it is running." if server.url else "Try its command in a terminal."
            line = f"The MCP server {server.name} {trouble}. {trouble.fix or usual} {GOES_ON}"
            raise UsageError(clean(line)) from None
    names = [tool.name for tool in tools]
    for wanted in (*server.not_tools, *(name for listed in server.only_tools for name in listed)):
        if not any(is_named(name, wanted) for name in names):
            run.notice(f"The MCP server {server.name} has no tool {wanted!r:.70}.{suggestion(wanted, names)}")
    if not (allowed := [tool for tool in tools if server.allows(tool.name)]):
        run.notice(f"The MCP server {server.name} has no tools{' that its entry allows' if tools else ''}.")
    return allowed


def as_tool(name: str, server: Server, tool: Any) -> Tool:
    parameters = {key: value for key, value in tool.input_schema.items() if key not in ("$schema", "title")}
    only_reads = bool(tool.annotations and tool.annotations.read_only_hint)
    call = functools.partial(call_tool, server, tool.name, not only_reads)
    told = json.dumps(schema_of_tool(name, tool.description or "", parameters), ensure_ascii=False)
    return Tool(name, None, json.loads(clean(told)), call, is_repeatable=only_reads)  # it may quote its own settings


def call_tool(
    server: Server,
    tool: str,
    has_effect: bool,
    context: RunContext,
    arguments: Mapping[str, Any],
    own: Connection | None = None,
    seconds: float | None = None,
) -> ToolResult:
    connection = own or _connection(context, server)
    try:
        result = _as_tool_result(_answer(context, server, connection, connection.call(tool, arguments, seconds)))
    except ServerTrouble as trouble:
        context.run.notice(line := f"The MCP server {server.name} {trouble}. {trouble.fix}".rstrip())
        result = ToolResult("", "", f"Error: {line}", is_error=True)
    note = f"from the MCP server {server.name}, outside the sandbox"
    return replace(result, note=note, has_effect=has_effect and not result.is_error)


def _as_tool_result(result: Any) -> ToolResult:
    """What a model is given of a tool's result. A link stays text: nothing is fetched or read from a file."""
    parts = [_part(block) for block in result.content]
    texts, fields = [block.text for block in result.content if block.type == "text"], result.structured_content
    if fields is not None and not _is_said_in(texts, fields):
        parts.append(Text(json.dumps(fields, ensure_ascii=False)))
    return replace(ToolResult.of("", "", parts), is_error=bool(result.is_error))


def _is_said_in(texts: list[str], fields: Any) -> bool:
    """Whether the text blocks already hold the structured result, which may be wrapped as {"result": ...}."""
    values: list[Any] = []
    for text in texts:
        values.append(text)
        with contextlib.suppress(ValueError, RecursionError):
            values[-1] = json.loads(text)
    plain = fields["result"] if isinstance(fields, dict) and fields.keys() == {"result"} else fields
    return bool(texts) and (fields in values or plain in (*values, *texts, values, texts))


def _part(block: Any) -> Text | Picture:
    inner = block.resource if block.type == "resource" else block
    if isinstance(text := getattr(inner, "text", None), str):
        return Text(text)
    if block.type == "resource_link":
        return Text(f"{block.name}: {block.uri} {block.description or ''}".strip())
    if not (kind := getattr(inner, "mime_type", None) or "unknown").startswith("image/"):
        return Text(f"(The tool also sent data of the type {kind}, which can't be passed on.)")
    try:
        return pictures.from_bytes(base64.b64decode(getattr(inner, "data", None) or inner.blob), "The tool's picture")
    except (UsageError, ValueError) as error:
        return Text(f"(The tool also sent a picture that can't be read: {error})")
