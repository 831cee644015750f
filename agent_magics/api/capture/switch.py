"""Turns capture on and off, and decides which requests are its business."""

from __future__ import annotations

import atexit
import contextlib
import contextvars
import functools
import json
import os
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import SplitResult, urlsplit

from agent_magics.api import cell_recordings
from agent_magics.api.calls import current_cell_run
from agent_magics.api.capture import clients, hosts, libraries, placeholders
from agent_magics.api.capture.engine import Engine, Kind, RunningCell
from agent_magics.api.capture.exchange import REFUSAL, Exchange, HttpRequest
from agent_magics.api.capture.hosts import checked as checked_hosts
from agent_magics.api.capture.patches import Patches
from agent_magics.api.capture.service_calls import EmbeddingCall, ServiceCall
from agent_magics.api.results import ChatResult
from agent_magics.api.session import current_replay, the_session
from agent_magics.core.redaction import clean
from agent_magics.display import frontend, screens
from agent_magics.models import background
from agent_magics.models.config import is_secret
from agent_magics.models.keys import PLACEHOLDER
from agent_magics.models.serving import SERVED
from agent_magics.runtime.session import CellRun

_MODEL_PATHS = (*(protocol.path for protocol in SERVED), "/embeddings")


class Capture:
    """What `capture` gives. Turn it off with `stop()`, or by leaving its `with` block.

    Attributes:
        result: The `ChatResult` of the calls in the last cell that made any, or in the `with` block once it has ended.
    """

    def __init__(self) -> None:
        self.result: ChatResult | None = None
        self._hosts: list[tuple[str, ...]] = []
        """Those of each time that it was turned on. A `with` block takes its own away again."""
        self._session, self._process = the_session(), os.getpid()
        self._last_chat: object = None
        self._engine: Engine = Engine(self._session, self._running_cell())
        self._patches = Patches()
        self._session.capture = self
        placeholders.install(self._patches)
        libraries.install(self._patches)
        clients.install(self._patches, self)
        if shell := frontend.shell():
            self._patches.wrap(shell, "showtraceback", self._in_one_line)
            frontend.at_each_start.append(self._start_cell)
        atexit.register(self._end_cell_calls)
        self._start_cell()

    def refresh_placeholders(self) -> None:
        placeholders.refresh(is_replaying=bool(current_replay()))

    def _running_cell(self, *, is_between_cells: bool = False) -> RunningCell:
        opener = screens.opener_for_capture(self._session.settings, is_between_cells=is_between_cells)
        return RunningCell(CellRun() if is_between_cells else current_cell_run(), opener, contextvars.copy_context())

    def _start_cell(self) -> None:
        self._end_cell_calls()  # that of any calls between two cells
        self._engine.running_cell = self._running_cell()
        self.refresh_placeholders()
        if cell := frontend.current_cell():
            self._last_chat = frontend.shell().user_ns.get("last_chat")
            cell.at_end.append(self._end_cell)

    def _end_cell(self, was_interrupted: bool) -> None:
        if self._session.capture is self:
            self._end_cell_calls(was_interrupted=was_interrupted)
            self._engine.running_cell = self._running_cell(is_between_cells=True)

    def _end_cell_calls(self, *, was_interrupted: bool = False) -> None:
        if os.getpid() != self._process or not (
            cell_calls := self._engine.end_cell_calls(was_interrupted=was_interrupted)
        ):
            return
        run, shell = cell_calls.run, frontend.shell()
        if cell_calls.log.messages:
            self.result = ChatResult(cell_calls.log)
            if shell and shell.user_ns.get("last_chat") is self._last_chat:  # else a chat of our own ran in the cell
                frontend.publish("last_chat", self.result)
                self._last_chat = self.result
        records = cell_calls.log.steps and run.settings.get("record") == "full"
        run.screen.close(functools.partial(cell_recordings.at_end_of, run) if records else None)

    def _in_one_line(self, real: Any) -> Callable[..., Any]:
        def showtraceback(*args: Any, **options: Any) -> Any:
            self._shorten(sys.exc_info()[1])
            return real(*args, **options)

        return showtraceback

    def _shorten(self, error: BaseException | None) -> None:
        """A library wraps our refusal in errors of its own, with a traceback that says nothing."""
        if (
            error
            and (cell_calls := self._engine.cell_calls)
            and cell_calls.refusal
            and _quotes(error, cell_calls.refusal, set())
        ):
            vars(error)["_render_traceback_"] = lambda: [cell_calls.refusal]

    def open(self, request: HttpRequest) -> Exchange | None:
        if threading.current_thread().name == background.THREAD or self._session.capture is not self:
            return None
        address = urlsplit(request.url)
        parsed = _parsed(request.body) if request.method == "POST" and address.path.endswith(_MODEL_PATHS) else None
        listed = (ServiceCall for some in (hosts.SERVICES, *self._hosts) if hosts.is_among(address, some))
        if not (kind := _model_call(address.path, parsed) or next(listed, None)):
            return _answer_at_once(request, address, is_replaying=bool(self._session.replay))
        exchange = Exchange(request, parsed, libraries.speaker(), libraries.branch())
        if os.getpid() == self._process:
            exchange.submit = functools.partial(self._engine.submit, exchange, kind)
        elif kind is ServiceCall:
            return None
        else:
            exchange.refuse("A forked process has no budget or replay. Call from threads, or use %agent_capture off.")
        return exchange

    def stop(self) -> None:
        """Removes the hooks and the placeholders."""
        if self._session.capture is not self:
            return
        self._session.capture = None
        self._patches.undo()
        placeholders.remove_all()
        atexit.unregister(self._end_cell_calls)
        with contextlib.suppress(ValueError):
            frontend.at_each_start.remove(self._start_cell)
        self._end_cell_calls()
        self._engine.running_cell = self._running_cell(is_between_cells=True)
        self._engine.close()

    def __enter__(self) -> Capture:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._shorten(error)
        del self._hosts[-1:]
        if self._hosts:  # it was on before the block
            self._end_cell_calls()
        else:
            self.stop()

    def __repr__(self) -> str:
        return f"<Capture that is {'on; .stop() ends it' if self._session.capture is self else 'off'}>"


def capture(hosts: str | Iterable[str] = ()) -> Capture:
    """Sends the model calls of other libraries through our engine, as `%agent_capture` does. It also works in `with`.

    Args:
        hosts: More hosts whose replies are recorded and replayed, beside the well-known search and diagram services.

    Example:
        >>> with capture() as captured:
        ...     pass  # any library's calls
        >>> captured.result
    """
    more = checked_hosts(hosts)
    found: Capture = the_session().capture or Capture()
    found._hosts.append(more)
    return found


def _answer_at_once(request: HttpRequest, address: SplitResult, *, is_replaying: bool) -> Exchange | None:
    """Swallows telemetry, and refuses what would need a real key."""
    keys = [str(value) for name, value in request.headers.items() if is_secret(name)]
    in_headers, exchange = any(PLACEHOLDER in key for key in keys), Exchange(request)
    if hosts.is_telemetry(address):
        if not (is_replaying or in_headers or (not keys and placeholders.has_no_model_key())):
            return None
        exchange.answer(b"{}")
    elif request.spells_out_placeholder or (in_headers and hosts.provider_at(address) in hosts.HOSTED):
        where = f"{address.hostname}{address.path:.80}".replace(PLACEHOLDER, "…")
        exchange.refuse(f"{where} needs your own key, since only chats and embeddings can go to our model.")
    else:
        return None
    return exchange


def _parsed(body: bytes) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        parsed = json.loads(body)
        # Half of a surrogate pair is valid JSON, and no text that can be stored.
        return json.loads(clean(json.dumps(parsed, ensure_ascii=False))) if b"\\ud" in body else parsed
    return None


def _model_call(path: str, body: Any) -> Kind | None:
    if not isinstance(body, dict):
        return None
    if path.endswith("/embeddings"):
        return EmbeddingCall if {"model", "input"} <= body.keys() else None
    return next((protocol for protocol in SERVED if path.endswith(protocol.path) and protocol.is_request(body)), None)


def _quotes(error: BaseException | None, line: str, seen: set[int]) -> bool:
    """Whether the error, or one that led to it, holds the line. An SDK may have escaped its quotes."""
    if error is None or id(error) in seen:
        return False
    seen.add(id(error))
    inner = [error.__cause__, *getattr(error, "exceptions", ())]
    return line in str(error) or REFUSAL in str(error) or any(_quotes(one, line, seen) for one in inner)
