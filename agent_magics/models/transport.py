"""One streamed request on the background loop. `openai` is the HTTP client, for every protocol."""

from __future__ import annotations

import asyncio
import functools
import json
import os
import re
import socket
import ssl
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit
from urllib.request import getproxies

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
    import openai

_CONNECT_SECONDS, _SECONDS_TO_END = 10, 0.5
_HUNG_UP = re.compile("Disconnected|RemoteProtocol|ReadError|ConnectionReset")
"""Matches the class names of dropped-connection errors, since the two HTTP libraries share no such class."""


@functools.cache
def _client(process: int, base_url: str) -> openai.AsyncOpenAI:
    import openai

    # A proxy can't reach this machine's own servers.
    http = _http_client(goes_direct=base_url.startswith("http://") and is_loopback(base_url))
    background.before_exit(http.aclose)
    timeout = openai.Timeout(None, connect=_CONNECT_SECONDS)
    return openai.AsyncOpenAI(base_url=base_url, api_key="none", max_retries=0, timeout=timeout, http_client=http)


def _http_client(*, goes_direct: bool) -> Any:
    import openai

    # aiohttp reads a stream for a third less CPU, but can't go through a SOCKS proxy.
    has_socks = any(address.startswith("socks") for address in getproxies().values())
    kind = openai.DefaultAsyncHttpxClient if has_socks else openai.DefaultAioHttpClient
    try:
        return kind(follow_redirects=False, trust_env=not goes_direct)  # a redirect could carry a key elsewhere
    except (ImportError, ValueError):
        raise UsageError("The proxy in the environment can't be used. For SOCKS: pip install socksio") from None
    except OSError as error:
        variable = "SSL_CERT_FILE" if os.environ.get("SSL_CERT_FILE") else "SSL_CERT_DIR"
        raise UsageError(
            f"{variable} names {os.environ.get(variable)}, where no certificates can be read ({error.strerror}). "
            f"Correct that path, or unset {variable}."
        ) from None


def warm_up_module() -> None:
    """Imports the rest of the HTTP library ahead of time, by making a first client."""
    _http_client(goes_direct=False)


def _address_and_options(endpoint: Endpoint, wire: WireProtocol, base_url: str, key: str) -> tuple[str, Any]:
    import openai

    own = {name: openai.Omit() if value is None else value for name, value in wire.headers(key).items()}
    headers: dict[str, Any] = {"Content-Type": "application/json", **own}
    options = {"headers": headers}
    if endpoint.provider.name != "openai" or not key_rule.may_go("", endpoint.base_url, endpoint.provider):
        # Omit OpenAI's headers, which the client would add from the environment for any address.
        custom = re.findall(r"(?m)^\s*([^:\n]+?)\s*:", os.environ.get("OPENAI_CUSTOM_HEADERS", ""))
        others = [name for name in custom if name.title() not in headers]
        headers |= dict.fromkeys(("OpenAI-Organization", "OpenAI-Project", *others), openai.Omit())
    if endpoint.provider.name == "local":  # llama.cpp drops idle connections just as a slow chat reuses them
        headers["Connection"] = "close"
    if endpoint.provider.name == "azure":
        headers["api-key"] = key
        if endpoint.api_version[:1].isdigit() and wire.name == "chat":
            headers["Authorization"] = openai.Omit()
            parts = urlsplit(base_url)
            path = f"{parts.path.partition('/openai')[0]}/openai/deployments/{quote(endpoint.model, safe='')}"
            base_url = parts._replace(path=path).geturl()
            options["params"] = {"api-version": endpoint.api_version}
    headers |= endpoint.headers
    return base_url, options


@functools.cache
def _full_address(base_url: str, path: str) -> str:
    """Joins the base URL and the path. Cached, since the client would parse and rejoin them for each request."""
    parts = urlsplit(base_url)
    return parts._replace(path=parts.path.rstrip("/") + path).geturl()


async def stream(sent: Outgoing, base_url: str, key: str, builder: ReplyBuilder) -> None:
    """Streams a reply into the builder, or raises ProviderError."""
    import openai

    endpoint, wire = sent.endpoint, sent.wire
    base_url, options = _address_and_options(endpoint, wire, base_url, key)
    body = wire.encode(sent.whole_prompt, sent.fields)
    client, reader = _client(os.getpid(), base_url), EventReader()
    try:
        # The timeout is for silence, not for the whole reply. Keep-alive comments don't reset it.
        async with asyncio.timeout(endpoint.timeout) as silence:
            builder.may_be_billed = True
            # `create` would check the whole history again on each call, and build a model for each chunk.
            chunks: Any = await client.post(
                _full_address(base_url, wire.path),
                cast_to=object,
                content=body,
                options=options,
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
            async with chunks:
                if "application/json" in chunks.response.headers.get("content-type", ""):
                    wire.read(await _read_whole(chunks.response), builder)
                else:
                    await _read_events(chunks.response, reader, sent, builder, silence)
    except ProviderError:
        raise
    except Exception as error:
        builder.may_be_billed = not _was_turned_away(error)
        if not reader.is_done:
            raise (
                ProviderError.silence(endpoint.timeout) if isinstance(error, TimeoutError) else fault_from(error)
            ) from None
    if reader.is_done and builder.size:  # some servers name no reason for the end
        builder.finish = builder.finish or "stop"
    wire.finish(sent.fields, builder)
    if not builder.finish:
        raise ProviderError("passing", "the reply was cut off")


async def _read_whole(response: Any) -> Any:
    """The answer of a server that doesn't stream."""
    body = bytearray()
    async for piece in response.aiter_bytes():
        body += piece
        check_size(len(body))
    return json.loads(body)


async def _read_events(
    response: Any, reader: EventReader, sent: Outgoing, builder: ReplyBuilder, silence: asyncio.Timeout
) -> None:
    now, seconds = asyncio.get_running_loop().time, sent.endpoint.timeout
    response.encoding = "utf-8"
    async for text in response.aiter_text():
        for event in (events := list(reader.events(text))):
            if event.get("error"):  # a gateway reports its own errors like this, in any protocol
                raise ProviderError.from_error(None, event["error"])
            sent.wire.read(event, builder)
        if events and now() + seconds * 0.9 > (silence.when() or 0):
            silence.reschedule(now() + seconds * 1.1)
        if reader.is_done:  # reading on to the end lets the connection be used again, but a server may never get there
            silence.reschedule(min(now() + _SECONDS_TO_END, silence.when() or 0))


async def get_json(endpoint: Endpoint, address: str, key: str) -> Any:
    """Sends a GET request. Returns the JSON answer, or None on any failure."""
    base_url, options = _address_and_options(endpoint, PROTOCOLS["chat"], endpoint.base_url, key)
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            return await _client(os.getpid(), base_url).get(address, cast_to=object, options=options)
    except Exception:
        return None


async def post_json(endpoint: Endpoint, base_url: str, key: str, path: str, body: Any) -> Any:
    """Sends a POST request, and returns the JSON answer. Raises ProviderError."""
    base_url, options = _address_and_options(endpoint, PROTOCOLS["chat"], base_url, key)
    try:
        async with asyncio.timeout(endpoint.timeout):
            address = _full_address(base_url, path)
            return await _client(os.getpid(), base_url).post(address, cast_to=object, body=body, options=options)
    except TimeoutError:
        raise ProviderError.silence(endpoint.timeout) from None
    except Exception as error:
        raise fault_from(error) from None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(20):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _was_turned_away(error: Exception) -> bool:
    """Whether the request was refused, or never reached the server. One on which the server hung up may be billed."""
    import openai

    has_hung_up = any(_HUNG_UP.search(type(cause).__name__) for cause in _causes(error))
    return isinstance(error, openai.APIStatusError) or (
        isinstance(error, openai.APIConnectionError) and not has_hung_up
    )


def _connection_fault(error: Exception) -> ProviderError:
    causes = list(_causes(error))
    for cause in reversed(causes):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return ProviderError(
                "certificate", f"its certificate isn't trusted: {getattr(cause, 'verify_message', cause)}"
            )
        if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError | ssl.SSLZeroReturnError):
            return ProviderError("tls", f"no secure connection: {getattr(cause, 'reason', 'TLS failed')}")
        if "Proxy" in type(cause).__name__:  # the two HTTP libraries have no such class in common
            status = re.match(r"\d{3}\b", str(cause))  # the rest may quote the proxy's password
            return ProviderError("proxy", f"the proxy answered {status[0]}" if status else "no connection to the proxy")
    is_unknown_host = any(isinstance(cause, socket.gaierror) for cause in causes)
    return ProviderError(
        "unreachable", "no connection: its host's name isn't found" if is_unknown_host else "no connection"
    )


def fault_from(error: Exception) -> ProviderError:
    import openai

    if isinstance(error, openai.APIStatusError):
        return ProviderError.from_error(error.status_code, error.body, error.response.headers)
    if isinstance(error, openai.APIConnectionError):
        return _connection_fault(error)
    if isinstance(error, openai.APIError):
        return ProviderError.from_error(None, error.body or error.message)
    return ProviderError("passing", f"the reply broke off or was garbled: {type(error).__name__}")
