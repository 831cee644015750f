"""The hooks in other libraries' HTTP clients. Each hands a request over, and makes a response of what comes back.

A request that is forwarded is sent by its own client, on a thread or task beside the caller, so that the caller
itself can always be released at once.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import datetime
import http.client
import io
import json
import time
from collections.abc import AsyncIterator, Callable, Iterator, MutableMapping
from typing import Any, Protocol

from agent_magics.api.capture.exchange import JSON, CallRefused, Exchange, Head, HttpRequest, Item, keys_in
from agent_magics.api.capture.patches import Patches
from agent_magics.models import background
from agent_magics.models.keys import PLACEHOLDER

DDGS = "https://duckduckgo.com/ddgs/"
"""Stands for the searches of the `ddgs` library, whose own client can't be hooked."""
_relays: set[asyncio.Task[None]] = set()


class Gate(Protocol):
    def open(self, request: HttpRequest) -> Exchange | None:
        """None for a request that is none of our business."""


def install(patches: Patches, gate: Gate) -> None:
    # Pricing would import it on the engine's thread, and openai 2 fails if it finds the module half imported.
    import httpx2  # noqa: F401

    for name in ("httpx", "httpx2"):
        patches.when_imported(name, lambda httpx: _hook_httpx(patches, gate, httpx))
    patches.when_imported("requests", lambda requests: _hook_requests(patches, gate, requests))
    patches.when_imported("ddgs.ddgs", lambda ddgs: _hook_ddgs(patches, gate, ddgs))


def _replace_placeholder(headers: MutableMapping[str, Any], key: str = "") -> None:
    for name, value in [(name, value) for name, value in headers.items() if PLACEHOLDER in str(value)]:
        if key:
            headers[name] = value.replace(f"hf_{PLACEHOLDER}", PLACEHOLDER).replace(PLACEHOLDER, key)
        else:
            del headers[name]


def _checked(item: Item) -> Any:
    if isinstance(item, BaseException):
        raise item
    return item


def _head_of(exchange: Exchange, headers: MutableMapping[str, Any], send: Callable[[], None]) -> Head:
    """Waits for the answer's head. `send` makes the real request, and relays its answer."""

    def relay(key: str) -> None:
        try:
            _replace_placeholder(headers, key)
            send()
        except BaseException as error:
            exchange.relay_end(error)
        else:
            exchange.relay_end()

    variables = contextvars.copy_context()
    try:
        exchange.start(lambda key: background.in_spare_thread(lambda: variables.run(relay, key)))
        head: Head = _checked(exchange.get())
    except BaseException:
        exchange.close()
        raise
    return head


def _pieces(exchange: Exchange) -> Iterator[bytes]:
    try:
        while (piece := _checked(exchange.get())) is not None:
            yield piece
    finally:
        exchange.close()


def _relay_whole(exchange: Exchange, response: Any) -> None:
    keys_in(response.request.headers)  # a client may add its key only as it sends
    exchange.relay_whole(response.status_code, response.headers.get("content-type", ""), response.content, response)


def _relay_pieces(exchange: Exchange, pieces: Iterator[bytes]) -> None:
    for piece in pieces:
        if exchange.is_closed:
            return
        exchange.relay_piece(piece)


def _hook_httpx(patches: Patches, gate: Gate, httpx: Any) -> None:
    """Hooks `send`, which every transport lies below, such as the openai SDK's aiohttp one."""

    class Body(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, exchange: Exchange) -> None:
            self._exchange = exchange

        def __iter__(self) -> Iterator[bytes]:
            return _pieces(self._exchange)

        async def __aiter__(self) -> AsyncIterator[bytes]:
            while (piece := _checked(await self._exchange.aget())) is not None:
                yield piece

        def close(self) -> None:
            self._exchange.close()

        async def aclose(self) -> None:
            self._exchange.close()

    def described(request: Any) -> HttpRequest:
        """Without its body, if that is a stream which reading would use up."""
        is_at_hand = isinstance(request.stream, httpx.ByteStream)
        return HttpRequest(
            request.method, str(request.url), dict(request.headers.items()), request.read() if is_at_hand else b""
        )

    def response_for(request: Any, exchange: Exchange, head: Head) -> Any:
        if head.is_whole:
            return head.response
        response = httpx.Response(head.status, headers=head.headers, stream=Body(exchange), request=request)
        if real := head.response:
            response.request, response.history, response.next_request = real.request, real.history, real.next_request
        response.elapsed = datetime.timedelta(seconds=time.monotonic() - exchange.opened_at)
        return response

    def blocking(real: Any) -> Callable[..., Any]:
        def send(client: Any, request: Any, *, stream: bool = False, **options: Any) -> Any:
            if not (exchange := gate.open(described(request))):
                _replace_placeholder(request.headers)
                return real(client, request, stream=stream, **options)

            def forward() -> None:
                with contextlib.closing(real(client, request, stream=stream, **options)) as answer:
                    if not stream:
                        _relay_whole(exchange, answer)
                        return
                    exchange.relay_head(answer.status_code, answer.headers.multi_items(), answer)
                    _relay_pieces(exchange, answer.iter_bytes())

            response = response_for(request, exchange, _head_of(exchange, request.headers, forward))
            if not stream:
                response.read()
            return response

        return send

    def awaited(real: Any) -> Callable[..., Any]:
        async def send(client: Any, request: Any, *, stream: bool = False, **options: Any) -> Any:
            if not (exchange := gate.open(described(request))):
                _replace_placeholder(request.headers)
                return await real(client, request, stream=stream, **options)

            async def relay(key: str) -> None:
                try:
                    _replace_placeholder(request.headers, key)
                    async with contextlib.aclosing(await real(client, request, stream=stream, **options)) as answer:
                        if not stream:
                            _relay_whole(exchange, answer)
                        else:
                            exchange.relay_head(answer.status_code, answer.headers.multi_items(), answer)
                            async for piece in answer.aiter_bytes():
                                exchange.relay_piece(piece)
                except (Exception, asyncio.CancelledError) as error:
                    exchange.relay_end(error)
                else:
                    exchange.relay_end()

            def start_relay(key: str) -> None:
                _relays.add(task := loop.create_task(relay(key)))
                task.add_done_callback(_relays.discard)
                exchange.on_close(lambda: loop.call_soon_threadsafe(task.cancel))

            loop, variables = asyncio.get_running_loop(), contextvars.copy_context()
            try:
                exchange.start(lambda key: loop.call_soon_threadsafe(start_relay, key, context=variables))
                response = response_for(request, exchange, _checked(await exchange.aget()))
                if not stream:
                    await response.aread()
            except BaseException:
                exchange.close()
                raise
            return response

        return send

    patches.wrap(httpx.Client, "send", blocking)
    patches.wrap(httpx.AsyncClient, "send", awaited)


class _File(io.RawIOBase):
    def __init__(self, exchange: Exchange) -> None:
        self._exchange, self._pieces, self._rest = exchange, _pieces(exchange), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(filter(None, self._pieces), b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count

    def stream(self, *args: Any, **options: Any) -> Iterator[bytes]:
        """Each piece as it comes. requests uses this where it finds it."""
        return self._pieces

    def close(self) -> None:
        self._exchange.close()
        super().close()


def _hook_requests(patches: Patches, gate: Gate, requests: Any) -> None:
    def hooked(real: Any) -> Callable[..., Any]:
        def send(session: Any, request: Any, **options: Any) -> Any:
            body = request.body.encode() if isinstance(request.body, str) else request.body
            seen = HttpRequest(request.method, request.url, request.headers, body if isinstance(body, bytes) else b"")
            if not (exchange := gate.open(seen)):
                _replace_placeholder(request.headers)
                return real(session, request, **options)

            def forward() -> None:
                with real(session, request, **options) as answer:
                    if not options.get("stream"):
                        _relay_whole(exchange, answer)
                        return
                    exchange.relay_head(answer.status_code, list(answer.headers.items()), answer)
                    _relay_pieces(exchange, answer.iter_content(None))

            head, response = _head_of(exchange, request.headers, forward), requests.Response()
            if head.is_whole:
                return head.response
            response.status_code, response.url, response.request = head.status, request.url, request
            for name in ("url", "request", "history", "cookies", "elapsed") if head.response is not None else ():
                setattr(response, name, getattr(head.response, name))
            response.reason = http.client.responses.get(head.status, "")
            response.headers.update(head.headers)
            response.encoding, response.raw = (
                requests.utils.get_encoding_from_headers(response.headers),
                _File(exchange),
            )
            if not options.get("stream"):
                response.content  # noqa: B018 - reads the body
            return response

        return send

    patches.wrap(requests.Session, "send", hooked)


def _hook_ddgs(patches: Patches, gate: Gate, ddgs: Any) -> None:
    def hooked(real: Any) -> Callable[..., Any]:
        def search(searcher: Any, *args: Any, **options: Any) -> Any:
            asked = json.dumps([args, options], sort_keys=True, default=str).encode()
            if not (exchange := gate.open(HttpRequest("POST", DDGS + real.__name__, {}, asked))):
                return real(searcher, *args, **options)

            def forward() -> None:
                found = real(searcher, *args, **options)
                exchange.relay_whole(200, JSON, json.dumps(found, default=str).encode(), found)

            head = _head_of(exchange, {}, forward)
            answer = head.response if head.is_whole else json.loads(b"".join(_pieces(exchange)))
            if head.status != 200:
                raise CallRefused(answer["error"]["message"])
            return answer

        return search

    for name in ("text", "news", "images", "videos", "books"):
        if hasattr(ddgs.DDGS, name):
            patches.wrap(ddgs.DDGS, name, hooked)
