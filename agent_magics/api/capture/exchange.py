"""One request of another library's, and the pipe that carries its answer to the thread or task that waits for it."""

from __future__ import annotations

import asyncio
import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError
from typing import Any, NamedTuple, TypeAlias

from agent_magics.core.errors import AgentMagicsError
from agent_magics.core.redaction import protect
from agent_magics.models.config import is_secret
from agent_magics.models.keys import PLACEHOLDER
from agent_magics.models.serving.base import error_body

REFUSAL = "agent_magics_refusal"
"""The type of our errors, by which they are known again inside a library's own exception."""
JSON, EVENTS = "application/json", "text/event-stream"
_ENCODING_HEADERS = ("content-encoding", "content-length")


class HttpRequest(NamedTuple):
    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes = b""

    @property
    def spells_out_placeholder(self) -> bool:
        """Whether it has one where that can't be taken out."""
        return PLACEHOLDER in self.url or PLACEHOLDER.encode() in self.body


class Head(NamedTuple):
    status: int
    headers: Sequence[tuple[str, str]]
    response: Any = None
    """The client's own, if the request was forwarded."""
    is_whole: bool = False
    """Whether that has been read, so that no body follows."""

    @property
    def media_type(self) -> str:
        return next((value for name, value in self.headers if name.lower() == "content-type"), "")


def keys_in(headers: Mapping[str, str]) -> list[str]:
    """The real keys in a request's headers, which are masked from now on."""
    found = (str(headers[name]).removeprefix("Bearer ") for name in headers if is_secret(name))
    return [protect(key) for key in found if PLACEHOLDER not in key]


class CallRefused(AgentMagicsError):
    """Ends a stream that had begun."""


Item: TypeAlias = Head | bytes | BaseException | None
"""What the caller gets, in this order. None is the end of the body."""


class Exchange:
    """All its methods may be called from any thread."""

    def __init__(self, request: HttpRequest, parsed: Any = None, speaker: str = "", branch: str = "") -> None:
        self.request, self.parsed, self.speaker, self.branch = request, parsed, speaker, branch
        self.submit: Callable[[], None] = lambda: None
        """Hands it to the engine, unless it has its answer already."""
        self._send: Callable[[str], object] = lambda key: None
        self.opened_at = time.monotonic()
        self.head: Head | None = None
        self.received: deque[bytes] = deque()
        """The pieces of a forwarded request's answer that the engine has yet to read."""
        self.relayed: Future[BaseException | None] = Future()
        """Is done when a forwarded request has ended, with its error if it had one."""
        self.is_whole = self.is_closed = False
        self._items: deque[Item] = deque()
        self._has_head = False
        self._changed = threading.Condition()
        self._wake: Callable[[], object] | None = None
        self._on_close: list[Callable[[], object]] = []

    # The caller's side

    def start(self, send: Callable[[str], object]) -> None:
        """`send` has the request sent without waiting for it. It is given the key for any placeholder, or ""."""
        self._send = send
        self.submit()

    def get(self) -> Item:
        with self._changed:
            while not self._items:
                self._changed.wait(0.2)  # on Windows, an interrupt waits for the end of this
            return self._items.popleft()

    async def aget(self) -> Item:
        loop = asyncio.get_running_loop()
        while not self._items:
            changed = asyncio.Event()
            self._wake = lambda: loop.call_soon_threadsafe(changed.set)  # noqa: B023 - replaced in each round
            if not self._items:
                await changed.wait()
        return self._items.popleft()

    def close(self) -> None:
        """Nothing more is wanted, or nothing more will come."""
        with self._changed:
            self.is_closed, callbacks, self._on_close = True, self._on_close, []
        self._end_relay(None)
        for callback in callbacks:
            with contextlib.suppress(RuntimeError):  # its event loop is closed
                callback()

    def on_close(self, callback: Callable[[], object]) -> None:
        with self._changed:
            if not self.is_closed:
                self._on_close.append(callback)
                return
        callback()

    # The side of whoever sends a forwarded request

    def relay_head(self, status: int, headers: Sequence[tuple[str, str]], response: Any) -> None:
        """The body follows decoded, so the headers about an encoding are left out."""
        keys_in(response.request.headers)  # a client may add its key only as it sends
        is_encoded = any(name.lower() == "content-encoding" for name, _ in headers)
        self.head = Head(
            status, [one for one in headers if not (is_encoded and one[0].lower() in _ENCODING_HEADERS)], response
        )
        self.put(self.head)

    def relay_piece(self, piece: bytes) -> None:
        self.received.append(piece)
        self.put(piece)

    def relay_whole(self, status: int, media_type: str, body: bytes, response: Any) -> None:
        """For a caller that reads no stream, and so gets its client's own response."""
        self.head = Head(status, [("content-type", media_type)], response, is_whole=True)
        self.received.append(body)

    def relay_end(self, error: BaseException | None = None) -> None:
        self.is_whole = not (error or self.is_closed)
        self._end_relay(error)  # first, so that the engine has this call before the caller's next
        self.put(error or (self.head if self.head and self.head.is_whole else None))

    def _end_relay(self, error: BaseException | None) -> None:
        with contextlib.suppress(InvalidStateError):
            self.relayed.set_result(error)

    # The engine's side

    def forward(self, key: str = "") -> None:
        if not self.is_closed:
            with contextlib.suppress(RuntimeError):  # its event loop is closed
                self._send(key)

    def answer(self, body: bytes, media_type: str = JSON, status: int = 200) -> None:
        self.put(Head(status, [("content-type", media_type)]), body, None)

    def send_events(self, events: bytes) -> None:
        self.put(*([] if self._has_head else [Head(200, [("content-type", EVENTS)])]), events)

    def refuse(self, line: str) -> None:
        """As an answer that no client retries. One that is raised at it would count as a broken connection."""
        head = Head(400, [("content-type", JSON), ("x-should-retry", "false")])
        with self._changed:
            self.put(*([CallRefused(line)] if self._has_head else [head, error_body(REFUSAL, line), None]))
            self.is_closed = True
        self.close()

    def fail(self, error: BaseException) -> None:
        self.put(error)
        self.close()

    def put(self, *items: Item) -> None:
        with self._changed:
            if self.is_closed:
                return
            self._has_head |= any(isinstance(item, Head) for item in items)
            self._items.extend(items)
            self._changed.notify()
        if self._wake:
            with contextlib.suppress(RuntimeError):  # its event loop is closed
                self._wake()
