"""Fetches one address, within the limits on size, time and redirects. Each failure is a plain sentence."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from agent_magics import __version__
from agent_magics.core import limits
from agent_magics.core.errors import Refused, UsageError, one_line
from agent_magics.models import transport
from agent_magics.tools.web.sites import Site, may_connect

_HEADERS = {"user-agent": f"Mozilla/5.0 (compatible; agent-magics/{__version__})"}
_WHY = {
    401: "needs a login or a key",
    402: "is behind a paywall",
    403: "is closed to programs, or behind a paywall",
    404: "has no such page",
    410: "has no such page",
    429: "has had too many requests (a rate limit), and may work later",
}


class Response(NamedTuple):
    url: URL
    media_type: str
    charset: str | None
    data: bytes


async def fetch_page(url: URL, sites: Sequence[Site], check: Callable[[URL], None]) -> Response:
    """`check` is given each address before it is opened, and raises Refused."""
    async with _within_time(url):
        for _ in range(limits.REDIRECTS + 1):
            check(url)
            if isinstance(found := await _request(url, sites), Response):
                return found
            url = found
    raise Refused(f"{url.host} redirects over {limits.REDIRECTS} times, so the page was not read.")


async def ask_service(url: URL, body: Any = None, headers: Mapping[str, str] | None = None) -> bytes:
    """The user has named the service, so it may be private. No redirect is followed, since a key may go along."""
    async with _within_time(url):
        if isinstance(found := await _request(url, None, body, headers), URL):
            raise Refused(f"{url.host} has moved to {one_line(found.with_query(None), 100)}.")
    return found.data


@contextlib.asynccontextmanager
async def _within_time(url: URL) -> Any:
    try:
        async with asyncio.timeout(limits.PAGE_SECONDS):
            yield
    except TimeoutError:
        raise Refused(f"{url.host} took over {limits.PAGE_SECONDS} seconds, so it was not read.") from None


async def _request(
    url: URL, sites: Sequence[Site] | None, body: Any = None, headers: Mapping[str, str] | None = None
) -> Response | URL:
    """The answer, or where it redirects to. With `sites`, no other private address is connected to."""
    barred: list[str] = []

    def checked_socket(target: Any) -> socket.socket:
        """Checks the very address that is connected to, so DNS can't give another afterwards."""
        family, kind, protocol, _, (address, port, *_) = target
        if sites is not None and not may_connect(address, port, sites):
            barred.append(str(Site(address, port)))
            raise PermissionError(address)
        return socket.socket(family, kind, protocol)

    has_proxy = bool(transport.proxy_for(str(url)))
    try:
        if has_proxy and sites is not None and not any(site.has(url.raw_host or "", url.port or 0) for site in sites):
            for target in await asyncio.get_running_loop().getaddrinfo(url.raw_host, url.port):
                checked_socket(target).close()  # the proxy connects, so only the name can be checked here
        options = {} if has_proxy else {"socket_factory": checked_socket}
        method, sent = "GET" if body is None else "POST", _HEADERS | dict(headers or {})
        async with (
            transport.new_session(str(url), **options) as session,
            session.request(method, url, json=body, headers=sent, allow_redirects=False) as response,
        ):
            return await _read(url, response)
    except (Refused, UsageError):
        raise
    except Exception as error:  # a server may answer anything
        if barred:
            raise Refused(f"{barred[0]} is a private address, and --web doesn't name it.") from None
        raise Refused(_why_failed(url, error)) from None


async def _read(url: URL, response: aiohttp.ClientResponse) -> Response | URL:
    if 300 <= response.status < 400 and (location := response.headers.get("location")):
        return url.join(URL(location))
    if response.status >= 300:
        raise Refused(f"{url.host} {_WHY.get(response.status, 'answered with an error')} (status {response.status}).")
    data = bytearray()
    while max(len(data), response.content_length or 0) <= limits.PAGE_BYTES:
        if not (piece := await response.content.readany()):
            return Response(url, response.content_type, response.charset, bytes(data))
        data += piece
    raise Refused(f"{url.host} sends over {limits.PAGE_BYTES // 10**6} MB, so it was not read.")


def _why_failed(url: URL, error: Exception) -> str:
    if isinstance(error, aiohttp.ClientSSLError):
        return f"{url.host} has no secure connection that can be trusted."
    if isinstance(error, aiohttp.ClientConnectorError | OSError):
        return f"{url.host} can't be reached. There may be no network, or no such site."
    return f"{url.host} gave an answer that can't be read."
