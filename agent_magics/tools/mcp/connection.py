"""The requests to one MCP server, over as many sessions as it takes."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Self, TypeVar

import anyio
import mcp
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import CallToolResult, Tool

from agent_magics.models import background
from agent_magics.tools.mcp import program
from agent_magics.tools.mcp.entry import Server
from agent_magics.tools.mcp.session import Session
from agent_magics.tools.mcp.trouble import REFUSALS, ServerTrouble, of_status, quoted

T = TypeVar("T")
_MOST_PAGES, _SECONDS_TO_END, _SECONDS_TO_RECOVER = 200, 6, 5
_ENDED = (ConnectionClosedError, SessionNotFoundError, anyio.ClosedResourceError, anyio.BrokenResourceError)


class Connection:
    """A connection to a server, run on the background loop. A server that has ended restarts when next needed."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._session: Session | None = None
        self._earlier_changes = 0
        self.restarts = 0
        """How often a session that had been in use was replaced."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._session:
            with contextlib.suppress(Exception):
                background.submit(self._session.close()).result(_SECONDS_TO_END)
            self._session = None

    @property
    def revision(self) -> int:
        """A counter that rises whenever the server's tools may have changed."""
        return self._earlier_changes + (self._session.changes if self._session else 0)

    async def end_if_edited(self) -> None:
        """Stops an idle server whose script was edited, which would otherwise keep giving the old results."""
        session = self._session
        if session and not session.requests and session.scripts_version != program.scripts_version(self._server):
            await session.close()

    async def list_tools(self) -> list[Tool]:
        earlier = self._session if self._session and self._session.client else None
        try:
            return await self._ask(_all_tools, "list its tools", self._server.start_seconds)
        except ServerTrouble:
            if not earlier:
                raise
        return await self._ask(_all_tools, "list its tools", self._server.start_seconds)  # it may have ended meanwhile

    async def call(self, tool: str, arguments: Mapping[str, Any], seconds: float | None = None) -> CallToolResult:
        try:
            limit = seconds or self._server.call_seconds
            return await self._ask(lambda client: client.call_tool(tool, dict(arguments)), "answer", limit)
        finally:
            if self._session and self._session.may_change_tools:  # the change notification may come after the result
                self._session.changes += 1

    def _live_session(self) -> Session:
        if self._session and self._session.is_over:
            self.restarts += bool(self._session.client)
            self._earlier_changes, self._session = self.revision + 1, None
        self._session = self._session or Session(self._server)
        return self._session

    async def _ask(self, request: Callable[[mcp.Client], Awaitable[T]], deed: str, seconds: float) -> T:
        """Sends a request with a timeout. After a timeout or Stop, the mcp package tells the server to cancel."""
        session = self._live_session()
        session.requests += 1
        try:
            client = await session.opened()
            async with asyncio.timeout(seconds):
                return await request(client)
        except TimeoutError:
            late = f"didn't {deed} within {seconds:g} seconds"
            if await _is_responsive(client) or session.requests > 1:  # it may be busy with another chat's call
                raise ServerTrouble(f"{late}, and was told to cancel. It may have done the work anyway") from None
            await session.close()
            raise ServerTrouble(f"{late}, and was stopped") from None
        except (*_ENDED, MCPError, RuntimeError, ValueError) as error:
            if session.status in REFUSALS:
                raise of_status(self._server, session.status) from None
            if not isinstance(error, _ENDED):
                raise ServerTrouble(f"failed to {deed}: {quoted(error)}") from None
            await session.close()
            raise ServerTrouble(f"ended before it could {deed}{session.last_words}") from None
        finally:
            session.requests -= 1


async def _is_responsive(client: mcp.Client) -> bool:
    try:
        async with asyncio.timeout(_SECONDS_TO_RECOVER):
            await client.list_tools()
    except (*_ENDED, TimeoutError, MCPError, RuntimeError, ValueError):
        return False
    return True


async def _all_tools(client: mcp.Client) -> list[Tool]:
    """Lists the tools on all pages. An empty cursor is followed too, though some servers then fail or start over."""
    tools: dict[str, Tool] = {}
    cursor: str | None = None
    followed: set[str | None] = set()
    for _ in range(_MOST_PAGES):
        try:
            page = await client.list_tools(cursor=cursor)
        except MCPError as error:
            if cursor != "" or isinstance(error, _ENDED):
                raise
            return list(tools.values())
        followed.add(cursor)
        new = {tool.name: tool for tool in page.tools if tool.name not in tools}
        tools |= new
        if (cursor := page.next_cursor) is None or (cursor in followed and not new):
            return list(tools.values())
    raise ServerTrouble(f"lists its tools on over {_MOST_PAGES} pages")
