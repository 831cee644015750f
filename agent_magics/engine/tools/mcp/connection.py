"""One MCP session. It belongs to the task that opened it, so one task on the background loop holds it open."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, Self, TypeVar

import anyio
import httpx2
import mcp
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import CallToolResult, Tool

from agent_magics import limits
from agent_magics.engine.tools.mcp.servers import Server
from agent_magics.errors import one_line
from agent_magics.models import background
from agent_magics.models.addresses import is_loopback

T = TypeVar("T")
_MOST_PAGES, _SECONDS_TO_END = 200, 6
# With no handler, the package's tracebacks would be printed into the cell.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class ServerTrouble(Exception):
    """Its text goes on from "The MCP server NAME"."""


class Connection:
    """Its coroutines run on the background loop. A server that has ended starts again when it is next needed."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._session: _Session | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._session:
            with contextlib.suppress(Exception):
                background.submit(self._session.close()).result(_SECONDS_TO_END)

    async def list_tools(self) -> list[Tool]:
        was_open = self._session and self._session.client
        try:
            return await self._ask(_all_tools, "list its tools")
        except ServerTrouble:
            if not was_open:
                raise
        return await self._ask(_all_tools, "list its tools")  # it had ended since it was last used

    async def call(self, tool: str, arguments: Mapping[str, Any], seconds: float | None = None) -> CallToolResult:
        return await self._ask(lambda client: client.call_tool(tool, dict(arguments)), "answer", seconds)

    async def _ask(self, request: Callable[[mcp.Client], Awaitable[T]], deed: str, seconds: float | None = None) -> T:
        if not self._session or self._session.is_over:
            self._session = _Session(self._server)
        session, seconds = self._session, seconds or self._server.seconds
        client = await session.opened()
        try:
            async with asyncio.timeout(seconds):
                return await request(client)
        except TimeoutError:
            await session.close()
            raise ServerTrouble(f"didn't {deed} within {seconds:g} seconds, and was stopped") from None
        except (ConnectionClosedError, SessionNotFoundError, anyio.ClosedResourceError, anyio.BrokenResourceError):
            await session.close()
            raise ServerTrouble(f"ended before it could {deed}{session.last_words}") from None
        except (MCPError, RuntimeError, ValueError) as error:
            raise ServerTrouble(f"failed to {deed}: {one_line(error)}") from None


async def _all_tools(client: mcp.Client) -> list[Tool]:
    tools: list[Tool] = []
    cursor = None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise ServerTrouble(f"lists its tools on over {_MOST_PAGES} pages")


class _Session:
    def __init__(self, server: Server) -> None:
        self._server = server
        self.client: mcp.Client | None = None
        self.is_over = False
        self.last_words = self._problem = ""
        self._is_settled = asyncio.Event()
        self._scope = anyio.CancelScope()
        self._task = asyncio.create_task(self._hold())

    async def opened(self) -> mcp.Client:
        try:
            async with asyncio.timeout(self._server.seconds):
                await self._is_settled.wait()
        except TimeoutError:
            await self.close()
            waited = f"didn't start within {self._server.seconds:g} seconds, and was stopped"
            raise ServerTrouble(waited + self.last_words) from None
        if self.is_over or not self.client:
            raise ServerTrouble(f"{self._problem or 'was stopped'}{self.last_words}")
        return self.client

    async def close(self) -> None:
        self.is_over = True
        self._scope.cancel()
        await asyncio.shield(self._task)

    async def _hold(self) -> None:
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
            try:
                with self._scope:
                    async with self._transport(log) as transport, mcp.Client(transport, cache=None) as self.client:
                        self._is_settled.set()
                        await anyio.sleep_forever()
            except Exception as error:
                self._problem = _cause(error)
            finally:
                log.seek(max(log.seek(0, os.SEEK_END) - 1000, 0))
                said = [line for line in log.read().splitlines() if line.strip()]
                self.last_words = f" (its last words: {one_line(said[-1])})" if said else ""
                self.is_over = True
                self._is_settled.set()

    @contextlib.asynccontextmanager
    async def _transport(self, log: Any) -> AsyncIterator[Any]:
        server, headers = self._server, dict(self._server.headers)
        if server.command:
            command, *arguments = server.command
            env = dict(server.env)
            parameters = mcp.StdioServerParameters(
                command=_program(command, server.folder, env), args=arguments, env=env, cwd=server.folder
            )
            yield mcp.stdio_client(parameters, log)
            return

        def http_client(**_: Any) -> httpx2.AsyncClient:
            timeout = httpx2.Timeout(None, connect=10)
            return httpx2.AsyncClient(headers=headers, timeout=timeout, trust_env=not is_loopback(server.url))

        most = limits.PICTURE_FILE_BYTES
        if server.is_sse:
            yield sse_client(server.url, httpx_client_factory=http_client, max_sse_event_size=most)  # type: ignore[arg-type]
            return
        async with http_client() as http:
            yield streamable_http_client(server.url, http_client=http, max_sse_event_size=most)


def _program(command: str, folder: str, env: Mapping[str, str]) -> str:
    """What `%pip install` has put beside the kernel's Python comes first. It is often not on PATH."""
    places = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable), os.environ.get("PATH", "")]
    wanted = os.path.join(folder, command) if os.path.dirname(command) else command
    if not os.path.isdir(folder):
        raise ServerTrouble(f"can't start, because its folder {folder} isn't there")
    if not (found := shutil.which(wanted, path=env.get("PATH") or os.pathsep.join(places))):
        script = " To run a script, put python before it." if command.endswith(".py") else " Install it."
        raise ServerTrouble(f"can't start, because there is no program {command!r:.100}.{script}".removesuffix("."))
    return found


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ServerTrouble):
        return str(error)
    if isinstance(error, ConnectionClosedError):
        return "ended as soon as it had started"
    if isinstance(error, httpx2.HTTPStatusError):  # its own text has the whole address, which may hold a secret
        return f"answered with the status {error.response.status_code}"
    if isinstance(error, httpx2.TransportError):
        return f"can't be reached ({one_line(error, 100) or type(error).__name__})"
    return f"can't start ({one_line(error, 200) or type(error).__name__})"
