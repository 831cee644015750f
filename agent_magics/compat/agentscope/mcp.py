"""AgentScope's clients of MCP servers.

Each request is performed as a call of a lazy toolset's tool. So it is recorded, and a replay needs no server.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.api.async_bridge import in_turn
from agent_magics.api.session import ignore, the_session
from agent_magics.api.single_reply import reply_once
from agent_magics.compat.agentscope.message import response_of
from agent_magics.core import extras
from agent_magics.core.errors import Interrupted, UsageError, suggestion
from agent_magics.core.history import History, HistoryItem
from agent_magics.core.json_text import as_json
from agent_magics.core.messages import Message
from agent_magics.core.parts import ToolCall, ToolResult, pictures_in
from agent_magics.core.redaction import clean
from agent_magics.runtime.context import RunContext
from agent_magics.tools.mcp import toolset
from agent_magics.tools.mcp.entry import Server
from agent_magics.tools.mcp.servers import servers_in
from agent_magics.tools.toolsets import LazyToolset, Tool, as_tool_name, schema_of_tool

if TYPE_CHECKING:
    from agent_magics.tools.mcp.connection import Connection

_LISTING = "(list of tools)"


class WrongState(UsageError, RuntimeError):
    """A client is connected, or not, when it should be the other. AgentScope raises a RuntimeError."""


@dataclass(frozen=True)
class ListedTool:
    """What a server says of one tool, under the protocol's names."""

    name: str
    description: str
    inputSchema: dict[str, Any]
    only_reads: bool


class _OneTool(LazyToolset):
    has_fixed_tools, about = True, "MCP, outside the sandbox"

    def __init__(self, tool: Tool) -> None:
        self.names, self._tool = (tool.name,), tool

    def tools(self, context: RunContext, taken: Collection[str]) -> Sequence[Tool]:
        return [self._tool]


class MCPClientBase:
    """By itself, it opens a new session for each request."""

    def __init__(self, name: str, entry: Mapping[str, Any], call_seconds: float | None = None) -> None:
        self.name, self._call_seconds = name, call_seconds
        self._entry, self._home = entry, Path.cwd()
        self._tools: list[ListedTool] = []

    @property
    def _server(self) -> Server:
        """Read only when a request goes live, since it may name variables that a replay doesn't need."""
        return servers_in({"mcpServers": {self.name: self._entry}}, self._home)[0]

    def _new_connection(self) -> Connection:
        extras.require("mcp", "An MCP client", "mcp")
        from agent_magics.tools.mcp.connection import Connection

        return Connection(self._server)

    @contextlib.contextmanager
    def _connection(self) -> Iterator[Connection]:
        with self._new_connection() as connection:
            yield connection

    def _check_is_usable(self) -> None:
        """It needs no connecting."""

    async def _request(
        self, name: str, arguments: Mapping[str, Any], work: Callable[[RunContext, Connection], ToolResult]
    ) -> ToolResult:
        def action(context: RunContext, _: Mapping[str, Any]) -> ToolResult:
            with self._connection() as connection:
                return work(context, connection)

        asker = BaseAgent(clean(self.name))
        asker.lazy_toolsets.append(_OneTool(Tool(name, action=action, is_repeatable=name == _LISTING)))
        asking = Message(asker.name, tool_calls=(ToolCall("mcp", name, as_json(arguments)),))
        said = await in_turn(lambda: reply_once(asker, History([HistoryItem.of(asking, own=True)]), ["tools"]))
        if said is None:
            raise Interrupted(f"The request to the MCP server {self.name} was stopped.")
        return said.tool_results[0]

    async def _list(self) -> list[ListedTool]:
        def work(context: RunContext, connection: Connection) -> ToolResult:
            found = toolset.tools_of(context, self._server, connection)
            return ToolResult("", "", as_json([asdict(_as_listed(self._server, tool)) for tool in found]))

        try:
            self._tools = [ListedTool(**tool) for tool in json.loads((await self._request(_LISTING, {}, work)).content)]
        except json.JSONDecodeError:  # the engine cuts a result that no model could be sent
            raise UsageError(f"The MCP server {self.name} lists too many tools. Start it with fewer.") from None
        return self._tools

    async def list_tools(self) -> list[ListedTool]:
        self._check_is_usable()
        return await self._list()

    async def get_callable_function(
        self, func_name: str, wrap_tool_result: bool = True, execution_timeout: float | None = None
    ) -> MCPToolFunction:
        """One of the server's tools, to await or to register in a toolkit."""
        self._check_is_usable()
        is_known = any(tool.name == func_name for tool in self._tools)  # the server may have added it since
        tools = {tool.name: tool for tool in (self._tools if is_known else await self._list())}
        if func_name not in tools:
            hint = suggestion(func_name, tools) or f" It has: {', '.join(tools)}."
            raise UsageError(f"The MCP server {self.name} has no tool {func_name!r:.70}.{hint}")
        return MCPToolFunction(self, tools[func_name], wrap_tool_result, execution_timeout)

    async def call(self, tool: ListedTool, arguments: Mapping[str, Any], seconds: float | None) -> ToolResult:
        def work(context: RunContext, connection: Connection) -> ToolResult:
            limit = seconds or self._call_seconds
            return toolset.call_tool(
                self._server, tool.name, not tool.only_reads, context, arguments, connection, limit
            )

        self._check_is_usable()
        return await self._request(tool.name, arguments, work)


def _as_listed(server: Server, tool: Any) -> ListedTool:
    own = toolset.as_tool(tool.name, server, tool)
    assert own.schema
    about = own.schema["function"]
    return ListedTool(tool.name, about["description"], about["parameters"], own.is_repeatable)


class MCPToolFunction:
    """A server's tool. Await it with the tool's arguments by name."""

    def __init__(self, client: MCPClientBase, tool: ListedTool, wrap_tool_result: bool, seconds: float | None) -> None:
        self.mcp_name, self.name, self.description = client.name, tool.name, tool.description
        self.json_schema = schema_of_tool(as_tool_name(tool.name), tool.description, tool.inputSchema)
        self.wrap_tool_result = wrap_tool_result
        self._client, self._tool, self._seconds = client, tool, seconds

    async def __call__(self, /, **arguments: Any) -> Any:
        result = await self._client.call(self._tool, arguments, self._seconds)
        return response_of(result) if self.wrap_tool_result else _as_protocol_result(result)


def _as_protocol_result(result: ToolResult) -> Any:
    extras.require("mcp", "wrap_tool_result=False", "mcp")
    from mcp.types import CallToolResult, ImageContent, TextContent

    pictures = [ImageContent(data=one.in_base64, mime_type=one.media_type) for one in pictures_in([result])]
    return CallToolResult(content=[TextContent(text=result.content), *pictures], is_error=result.is_error)


class StatefulClientBase(MCPClientBase):
    """It has one session of its own, from `connect` until `close` or the kernel's end."""

    is_connected = False
    _kept: Connection | None = None

    @contextlib.contextmanager
    def _connection(self) -> Iterator[Connection]:
        self._kept = the_session().keep_open(self, self._new_connection)
        yield self._kept

    def _check_is_usable(self) -> None:
        if not self.is_connected:
            raise WrongState(f"The MCP client {self.name} isn't connected. Await its connect() first.")

    async def connect(self) -> None:
        if self.is_connected:
            raise WrongState(f"The MCP client {self.name} is connected already. Await its close() first.")
        await self._list()
        self.is_connected = True

    async def close(self, ignore_errors: bool = True) -> None:
        """A server that won't end is stopped, so there are no errors to ignore."""
        self._check_is_usable()
        self.is_connected = False
        if self._kept:
            self._kept.__exit__()


class StdIOStatefulClient(StatefulClientBase):
    """Starts a program as its server, outside the sandbox."""

    def __init__(
        self,
        name: str,
        command: str,
        args: Sequence[str] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        **unsupported: Any,
    ) -> None:
        ignore(type(self).__name__, unsupported)
        super().__init__(name, {"command": command, "args": args, "env": env, "cwd": cwd and os.fspath(cwd)})


class _HttpClient(MCPClientBase):
    """`timeout` is the most seconds for connecting and listing the tools, and `sse_read_timeout` for a call."""

    def __init__(
        self,
        name: str,
        transport: str,
        url: str,
        headers: Mapping[str, str] | None = None,
        timeout: float = 30,
        sse_read_timeout: float = 300,
        **unsupported: Any,
    ) -> None:
        if transport not in ("streamable_http", "sse"):
            raise UsageError(f'transport is "streamable_http" or "sse", not {transport!r:.40}.')
        ignore(type(self).__name__, unsupported)
        self.transport = transport
        entry = {"url": url, "type": transport, "headers": headers, "startup_timeout_sec": timeout}
        super().__init__(name, entry, sse_read_timeout)


class HttpStatelessClient(_HttpClient):
    """Reaches a running server, in a new session for each request."""


class HttpStatefulClient(_HttpClient, StatefulClientBase):
    """Reaches a running server, in one session from `connect` until `close`."""
