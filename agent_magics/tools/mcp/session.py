"""One MCP session. It belongs to the task that opened it, so one task on the background loop holds it open."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import tempfile
from collections.abc import AsyncIterator
from typing import IO, Any

import anyio
import httpx2
import mcp
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types import ToolListChangedNotification

from agent_magics.core import limits
from agent_magics.models.addresses import is_loopback
from agent_magics.tools.mcp import program
from agent_magics.tools.mcp.entry import Server
from agent_magics.tools.mcp.trouble import REFUSALS, ServerTrouble, of_status, quoted

_LOG_BYTES = 1 << 16
_MAY_SPEAK_SSE = (400, 404, 405)
# With no handler, the package's tracebacks would be printed into the cell.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Session:
    def __init__(self, server: Server) -> None:
        self._server = server
        self.scripts_version = program.scripts_version(server)
        self.client: mcp.Client | None = None
        self.is_over = self.may_change_tools = False
        self.changes = 0
        """How often its tools may have changed."""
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
                        self._problem = second if self.status in REFUSALS else self._problem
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
            return of_status(self._server, self.status) if self.status >= 400 else _cause(error)
        return self._problem

    async def _hear(self, message: object) -> None:
        self.changes += isinstance(message, ToolListChangedNotification)

    async def _listen(self, client: mcp.Client) -> None:
        """Subscribes to tool changes, which the 2026 protocol sends only on request. Older servers refuse this."""
        with contextlib.suppress(Exception):
            async with client.listen(tools_list_changed=True) as changes:
                async for _ in changes:
                    self.changes += 1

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
                self._problem = of_status(server, self.status)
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
    return f" (its last words: {quoted(said[-1])})" if said else ""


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
        return ServerTrouble(f"can't be reached ({quoted(error, 100) or type(error).__name__})")
    return ServerTrouble(f"can't start ({quoted(error, 200) or type(error).__name__})")
