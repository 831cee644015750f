"""The requests to one MCP server, over as many sessions as it takes."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import IO, Any, Self, TypeVar

import anyio
import httpx2
import mcp
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import CallToolResult, Tool, ToolListChangedNotification

from agent_magics.core import limits
from agent_magics.core.errors import one_line
from agent_magics.core.redaction import clean
from agent_magics.models import background
from agent_magics.models.addresses import is_loopback
from agent_magics.tools.mcp import program
from agent_magics.tools.mcp.entry import Server, ServerTrouble

T = TypeVar("T")
_MOST_PAGES, _SECONDS_TO_END, _SECONDS_TO_RECOVER = 200, 6, 5
_ENDED = (ConnectionClosedError, SessionNotFoundError, anyio.ClosedResourceError, anyio.BrokenResourceError)
_FAILURES = (*_ENDED, MCPError, RuntimeError, ValueError)
_LOG_BYTES = 1 << 16
_REFUSALS, _MAY_SPEAK_SSE = (401, 403), (400, 404, 405)
# With no handler, the package's tracebacks would be printed into the cell.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Connection:
    """A connection to a server, run on the background loop. A server that has ended restarts when next needed."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._session: _Session | None = None
        self.revision = 0
        """A counter that rises whenever the server's tools may have changed."""
        self.restarts = 0
        """How often a session that had been in use was replaced."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._session:
            with contextlib.suppress(Exception):
                background.submit(self._session.close()).result(_SECONDS_TO_END)
            self._session = None

    async def end_if_edited(self) -> None:
        """Stops an idle server whose script was edited, which would otherwise keep giving the old results."""
        session = self._session
        if session and not session.requests and session.scripts_version != program.scripts_version(self._server):
            await session.close()

    async def list_tools(self) -> list[Tool]:
        if self._session and self._session.client:
            with contextlib.suppress(ServerTrouble):  # it may have ended meanwhile, and gets a second try
                return await self._ask(_all_tools, "list its tools", self._server.start_seconds)
        return await self._ask(_all_tools, "list its tools", self._server.start_seconds)

    async def call(self, tool: str, arguments: Mapping[str, Any], seconds: float | None = None) -> CallToolResult:
        try:
            limit = seconds or self._server.call_seconds
            return await self._ask(lambda client: client.call_tool(tool, dict(arguments)), "answer", limit)
        finally:
            if self._session and self._session.may_change_tools:  # the change notification may come after the result
                self._note_change()

    def _note_change(self) -> None:
        self.revision += 1

    def _live_session(self) -> _Session:
        if self._session and self._session.is_over:
            self.restarts += bool(self._session.client)
            self._session = None
            self._note_change()
        self._session = self._session or _Session(self._server, self._note_change)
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
        except _FAILURES as error:
            if session.status in _REFUSALS:
                raise _of_status(self._server, session.status) from None
            if not isinstance(error, _ENDED):
                raise ServerTrouble(f"failed to {deed}: {_quoted(error)}") from None
            await session.close()
            raise ServerTrouble(f"ended before it could {deed}{session.last_words}") from None
        finally:
            session.requests -= 1


async def _is_responsive(client: mcp.Client) -> bool:
    try:
        async with asyncio.timeout(_SECONDS_TO_RECOVER):
            await client.list_tools()
    except (*_FAILURES, TimeoutError):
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


class _Session:
    """One MCP session. It belongs to the task that opened it, so one task on the background loop holds it open."""

    def __init__(self, server: Server, note_change: Callable[[], None]) -> None:
        self._server, self._note_change = server, note_change
        self.scripts_version = program.scripts_version(server)
        self.client: mcp.Client | None = None
        self.is_over = self.may_change_tools = False
        self.requests = 0
        """The number of requests in flight."""
        self.status = 0
        """The status of the latest HTTP response, which the mcp package's errors leave out."""
        self.last_words = ""
        self._problem = ServerTrouble("was stopped")
        self._is_settled = asyncio.Event()
        self._scope = anyio.CancelScope()
        self._task = asyncio.create_task(self._hold())

    async def opened(self) -> mcp.Client:
        try:
            async with asyncio.timeout(self._server.start_seconds):
                await self._is_settled.wait()
        except TimeoutError:
            await self.close()
            waited = f"didn't start within {self._server.start_seconds:g} seconds, and was stopped"
            raise ServerTrouble(waited + self.last_words) from None
        if self.is_over or not self.client:
            raise ServerTrouble(f"{self._problem}{self.last_words}", self._problem.fix)
        return self.client

    async def close(self) -> None:
        self.is_over = True
        self._scope.cancel()
        await asyncio.shield(self._task)

    async def _hold(self) -> None:
        with tempfile.TemporaryFile() as log:
            try:
                with self._scope:
                    self._problem = await self._until_trouble(log, self._server.transport == "sse")
                    if not (self.client or self._server.transport) and self.status in _MAY_SPEAK_SSE:
                        second = await self._until_trouble(log, True)  # the protocol's way to find an older server
                        self._problem = second if self.status in _REFUSALS else self._problem
            finally:
                self.last_words = _last_words(log)
                self.is_over = True
                self._is_settled.set()

    async def _until_trouble(self, log: IO[bytes], is_sse: bool) -> ServerTrouble:
        try:
            async with (
                self._transport(log, is_sse) as transport,
                mcp.Client(transport, cache=None, message_handler=self._hear) as self.client,
            ):
                tools = self.client.server_capabilities.tools
                self.may_change_tools = bool(tools and tools.list_changed)
                self._is_settled.set()
                if self.may_change_tools:
                    await self._listen(self.client)
                await anyio.sleep_forever()
        except Exception as error:
            return _of_status(self._server, self.status) if self.status >= 400 else _cause(error)
        return self._problem

    async def _hear(self, message: object) -> None:
        if isinstance(message, ToolListChangedNotification):
            self._note_change()

    async def _listen(self, client: mcp.Client) -> None:
        """Subscribes to tool changes, which the 2026 protocol sends only on request. Older servers refuse this."""
        with contextlib.suppress(Exception):
            async with client.listen(tools_list_changed=True) as changes:
                async for _ in changes:
                    self._note_change()

    @contextlib.asynccontextmanager
    async def _transport(self, log: Any, is_sse: bool) -> AsyncIterator[Any]:
        server = self._server
        if server.command:
            yield mcp.stdio_client(program.parameters(server), log)
            return

        async def note_status(response: httpx2.Response) -> None:
            if is_sse or response.request.method == "POST":  # the other methods are optional
                self.status = response.status_code
            if is_sse and response.request.method == "POST" and response.is_error:  # or the package would wait for ever
                self._problem = _of_status(server, self.status)
                self._scope.cancel()

        def http_client(**_: Any) -> httpx2.AsyncClient:
            return httpx2.AsyncClient(
                headers=dict(server.headers),
                timeout=httpx2.Timeout(None, connect=10),
                trust_env=not is_loopback(server.url),
                event_hooks={"response": [note_status]},
            )

        most = limits.PICTURE_FILE_BYTES
        if is_sse:
            yield sse_client(server.url, httpx_client_factory=http_client, max_sse_event_size=most)  # type: ignore[arg-type]
            return
        async with http_client() as http:
            yield streamable_http_client(server.url, http_client=http, max_sse_event_size=most)


def _last_words(log: IO[bytes]) -> str:
    start = log.seek(max(log.seek(0, os.SEEK_END) - _LOG_BYTES, 0))
    lines = log.read().decode(errors="replace").splitlines()[1 if start else 0 :]  # a cut line may hold half a secret
    said = [line for line in lines if line.strip()]
    return f" (its last words: {_quoted(said[-1])})" if said else ""


def _cause(error: BaseException) -> ServerTrouble:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ServerTrouble):
        return error
    if isinstance(error, ConnectionClosedError):
        return ServerTrouble("ended as soon as it had started")
    if isinstance(error, httpx2.HTTPStatusError):  # its own text has the whole address, which may hold a secret
        return ServerTrouble(f"answered with the status {error.response.status_code}")
    if isinstance(error, httpx2.TransportError):
        return ServerTrouble(f"can't be reached ({_quoted(error, 100) or type(error).__name__})")
    return ServerTrouble(f"can't start ({_quoted(error, 200) or type(error).__name__})")


def _quoted(words: object, length: int = 300) -> str:
    """A server's text on one line. Masked before it is shortened, since part of a secret wouldn't be recognised."""
    return one_line(clean(str(words)), length)


def _of_status(server: Server, status: int) -> ServerTrouble:
    if status not in _REFUSALS:
        may_be_token = status == 400 and server.headers  # some servers answer a malformed token with 400
        return ServerTrouble(
            f"answered with the status {status}", "Check its token and address." if may_be_token else ""
        )
    if server.headers:
        names = " and ".join(name for name, _ in server.headers)
        fix = f"Check the token in its header {names}: it may be wrong, have expired or lack a right."
        return ServerTrouble(f"refused its token (status {status})", fix)
    fix = (
        'Check any token in its address, or give one in a file, as "headers": {"Authorization": "Bearer ${NAME}"}. '
        "Signing in with OAuth is not supported."
    )
    return ServerTrouble(f"wants a valid token (status {status})", fix)
