"""One HTTP request to a model's server, on the background loop, for every protocol."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import functools
import json
import os
import re
import socket
import ssl
import urllib.request
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urlencode, urlsplit

from agent_magics import __version__
from agent_magics.core.errors import UsageError
from agent_magics.models import background, key_rule
from agent_magics.models.addresses import is_loopback
from agent_magics.models.endpoints import Endpoint
from agent_magics.models.event_stream import EventReader, check_size
from agent_magics.models.outgoing import Outgoing
from agent_magics.models.protocols import PROTOCOLS, WireProtocol
from agent_magics.models.provider_errors import ProviderError
from agent_magics.models.reply_builder import ReplyBuilder

if TYPE_CHECKING:
    import aiohttp

_CONNECT_SECONDS, _IDLE_SECONDS, _SECONDS_TO_END = 10, 5, 0.5
_MOST_HEADER_BYTES = 100_000
_HEADERS = {
    "content-type": "application/json",
    "accept": "application/json",
    "user-agent": f"agent-magics/{__version__}",
}
_OPENAI_HEADERS = {"OPENAI_ORG_ID": "openai-organization", "OPENAI_PROJECT_ID": "openai-project"}


class _HungUp(ProviderError):
    """The server took the request and gave no answer, so it may bill for it."""


def warm_up_module() -> None:
    import aiohttp  # noqa: F401


@functools.cache
def _session(process: int, base_url: str) -> aiohttp.ClientSession:
    """The pool of connections to one server."""
    session = new_session(base_url, limit=0, keepalive_timeout=_IDLE_SECONDS)
    background.before_exit(session.close)
    return session


def new_session(base_url: str, **options: Any) -> aiohttp.ClientSession:
    """It keeps no cookies, and takes no password from `.netrc`. `options` are for its connector."""
    import aiohttp

    proxy = proxy_for(base_url)
    if base_url.startswith("https") or proxy.startswith("https"):
        options["ssl"] = _trusted_certificates()
    try:
        if proxy.startswith("socks"):
            from aiohttp_socks import ProxyConnector

            connector: Any = ProxyConnector.from_url(proxy.replace("socks5h:", "socks5:", 1), rdns=True, **options)
        elif not proxy or (urlsplit(proxy).scheme in ("http", "https") and urlsplit(proxy).port != 0):
            connector = aiohttp.TCPConnector(**options)
        else:
            raise ValueError(proxy)
    except ValueError:
        raise UsageError(
            "The proxy in the environment can't be used. Write it like http://HOST:PORT or socks5://HOST:PORT."
        ) from None
    return aiohttp.ClientSession(
        connector=connector,
        proxy=proxy if proxy.startswith("http") else None,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
        max_field_size=_MOST_HEADER_BYTES,
    )


def proxy_for(base_url: str) -> str:
    """The proxy that the environment or the system names, if any. None can reach this machine's own servers."""
    parts, proxies = urlsplit(base_url), urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    is_own = parts.scheme == "http" and is_loopback(base_url)
    if not proxy or is_own or urllib.request.proxy_bypass(parts.netloc.rpartition("@")[2]):
        return ""
    return proxy if "://" in proxy else f"http://{proxy}"


def _trusted_certificates() -> ssl.SSLContext:
    """Those that SSL_CERT_FILE or SSL_CERT_DIR names, or else the system's."""
    import httpx2

    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        variable = "SSL_CERT_FILE" if os.environ.get("SSL_CERT_FILE") else "SSL_CERT_DIR"
        raise UsageError(
            f"{variable} names {os.environ.get(variable)}, where no certificates can be read ({error.strerror}). "
            f"Correct that path, or unset {variable}."
        ) from None


def _address_and_headers(endpoint: Endpoint, wire: WireProtocol, url: str, path: str, key: str) -> tuple[str, Any]:
    headers, parts, provider = _HEADERS | wire.headers(key), urlsplit(url), endpoint.provider
    if provider.name == "openai" and key_rule.may_go("", endpoint.base_url, provider):
        headers |= _headers_for_openai()
    if provider.name == "local":  # llama.cpp drops idle connections just as a slow chat reuses them
        headers["connection"] = "close"
    if provider.name == "azure":
        headers["api-key"] = key
        if endpoint.api_version[:1].isdigit() and wire.name == "chat":
            del headers["authorization"]
            deployment = f"{parts.path.partition('/openai')[0]}/openai/deployments/{quote(endpoint.model, safe='')}"
            parts = parts._replace(path=deployment, query=urlencode({"api-version": endpoint.api_version}))
    headers |= {name.lower(): str(value) for name, value in endpoint.headers.items()}
    login, has_login, host = parts.netloc.rpartition("@")
    if has_login:
        user, _, password = unquote(login).partition(":")
        headers["authorization"] = f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"
    return parts._replace(netloc=host, path=parts.path.rstrip("/") + path).geturl(), headers


def _headers_for_openai() -> dict[str, str]:
    """The headers that OpenAI's own client takes from the environment."""
    custom = re.findall(r"(?m)^\s*([^:\n]+?)\s*:(.*)", os.environ.get("OPENAI_CUSTOM_HEADERS", ""))
    named = {name: value for variable, name in _OPENAI_HEADERS.items() if (value := os.environ.get(variable))}
    return named | {name.lower(): value.strip() for name, value in custom}


async def _send(base_url: str, address: str, headers: Any, body: bytes | None) -> aiohttp.ClientResponse:
    """Gives the response once its headers are there. No redirect is followed, since it could carry a key elsewhere."""
    session, method = _session(os.getpid(), base_url), "GET" if body is None else "POST"
    try:
        response = await session.request(method, address, data=body, headers=headers, allow_redirects=False)
    except Exception as error:
        raise _connection_error(error) from None
    if response.status < 300:
        return response
    async with response:
        text = ""
        with contextlib.suppress(Exception):
            text = await _read_whole(response)
            text = json.loads(text)
    raise ProviderError.from_error(response.status, text, response.headers)


@contextlib.asynccontextmanager
async def _answered_within(seconds: float) -> AsyncIterator[asyncio.Timeout]:
    """Turns silence, and a body that can't be read, into a ProviderError."""
    try:
        async with asyncio.timeout(seconds) as silence:
            yield silence
    except (ProviderError, UsageError):
        raise
    except Exception as error:
        raise (ProviderError.silence(seconds) if silence.expired() else ProviderError.broken(error)) from None


async def stream(sent: Outgoing, base_url: str, key: str, builder: ReplyBuilder) -> None:
    """Streams a reply into the builder, or raises ProviderError."""
    endpoint, wire = sent.endpoint, sent.wire
    address, headers = _address_and_headers(endpoint, wire, base_url, wire.path, key)
    body, builder.may_be_billed = wire.encode(sent.whole_prompt, sent.fields), True
    # The timeout is for silence, not for the whole reply. Keep-alive comments don't reset it.
    async with _answered_within(endpoint.timeout) as silence:
        try:
            response = await _send(base_url, address, headers, body)
        except Exception as error:
            builder.may_be_billed = isinstance(error, _HungUp)
            raise
        async with response:
            if "application/json" in response.headers.get("content-type", ""):
                wire.read(json.loads(await _read_whole(response)), builder)
            else:
                await _read_events(response, sent, builder, silence)
    wire.finish(sent.fields, builder)
    if not builder.finish:
        raise ProviderError("passing", "the reply was cut off")


async def _read_whole(response: aiohttp.ClientResponse) -> str:
    body = bytearray()
    async for piece in response.content.iter_any():
        body += piece
        check_size(len(body))
    return body.decode("utf-8-sig", "replace").strip()


async def _read_events(
    response: aiohttp.ClientResponse, sent: Outgoing, builder: ReplyBuilder, silence: asyncio.Timeout
) -> None:
    now, seconds, reader = asyncio.get_running_loop().time, sent.endpoint.timeout, EventReader()
    while not reader.is_done and (piece := await response.content.readany()):
        has_events = False
        for event in reader.events(piece):
            if event.get("error"):  # a gateway reports its own errors like this, in any protocol
                raise ProviderError.from_error(None, event["error"])
            sent.wire.read(event, builder)
            has_events = True
        if has_events and now() + seconds * 0.9 > (silence.when() or 0):
            silence.reschedule(now() + seconds * 1.1)
    if reader.is_done and builder.size:  # some servers name no reason for the end
        builder.finish = builder.finish or "stop"
    if not response.content.is_eof():  # only then can the connection be used again, but a server may never get there
        silence.reschedule(None)
        with contextlib.suppress(Exception):
            await asyncio.wait_for(response.content.wait_eof(), _SECONDS_TO_END)


async def request_json(endpoint: Endpoint, base_url: str, key: str, path: str, body: Any = None) -> Any:
    """Sends a POST request or, with no body, a GET request. Gives the JSON answer, or raises ProviderError."""
    address, headers = _address_and_headers(endpoint, PROTOCOLS["chat"], base_url, path, key)
    data = None if body is None else json.dumps(body).encode()
    async with _answered_within(endpoint.timeout if data else _CONNECT_SECONDS):
        response = await _send(base_url, address, headers, data)
        async with response:
            return json.loads(await response.read())


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(20):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _connection_error(error: Exception) -> ProviderError:
    """What went wrong before any answer came."""
    import aiohttp

    causes = list(_causes(error))
    for cause in reversed(causes):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return ProviderError(
                "certificate", f"its certificate isn't trusted: {getattr(cause, 'verify_message', cause)}"
            )
        if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError | ssl.SSLZeroReturnError):
            return ProviderError("tls", f"no secure connection: {getattr(cause, 'reason', 'TLS failed')}")
        if "Proxy" in type(cause).__name__:  # HTTP and SOCKS proxies have no such class in common
            status = getattr(cause, "status", None)  # the error's text may quote the proxy's password
            return ProviderError("proxy", f"the proxy answered {status}" if status else "no connection to the proxy")
    if any(isinstance(cause, socket.gaierror) for cause in causes):
        return ProviderError("unreachable", "no connection: its host's name isn't found")
    is_unsent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError | ValueError)
    return (ProviderError if is_unsent else _HungUp)("unreachable", "no connection")
