"""Hears the page while a cell is busy. All use of ipykernel's private parts is in this file.

A busy kernel reads no messages. This takes them off its socket, and handles those that run no code of the user's: the
ones for our widgets, and what a page asks when it has just loaded. It hands all others, in order, to the kernel's own
queue, where they wait for the cell to end.
"""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import math
import signal
import sys
import threading
import time
import traceback
import weakref
from collections import deque
from collections.abc import Container, Iterator
from typing import Any, ClassVar, Protocol, Self

import zmq

from agent_magics.core.errors import Stopped
from agent_magics.display import frontend

_ON_LOADING = ("kernel_info_request", "comm_info_request")
_WIDGET_CONTROL = "jupyter.widget.control"
_HOLDING_SECONDS = 1.0
"""Cells that arrive this shortly before the waiting cell's own are part of the same Run All."""
_BURST_SECONDS = 0.2
_SECONDS_TO_LOAD = 2.0


class Reloadable(Protocol):
    def catch_up(self) -> None:
        """A page has been loaded, which lacks what was shown so far."""

    def show_in(self, request: dict[str, Any]) -> None:
        """The cell with this header has asked to see the waiting chat."""


class Pump:
    _control_comms: ClassVar[set[str]] = set()
    _sorting: ClassVar = threading.RLock()
    _open: ClassVar[weakref.WeakSet[Pump]] = weakref.WeakSet()

    @classmethod
    def count(cls) -> int:
        return len(cls._open)

    @classmethod
    def of(cls, kernel: Any, page: Reloadable, cell: str | None, thread: threading.Thread | None = None) -> Self | None:
        """A pump for the kernel, or None if its version or the cell's thread, by default this one, isn't supported."""
        try:
            subshell = kernel.get_parent("shell")["header"].get("subshell_id")
            thread = thread or threading.current_thread()
            if not (thread.name == f"subshell-{subshell}" if subshell else thread is threading.main_thread()):
                return None
            if router := getattr(kernel, "shell_channel_thread", None):  # ipykernel 7
                stream = router.manager.get_shell_channel_to_subshell_pair(subshell).to_stream
                replies = router.manager.get_subshell_to_shell_channel_socket(subshell)
            else:
                stream, replies = kernel.shell_stream, kernel.shell_stream.socket
            needed = (
                stream._recv_callback,
                stream._run_callback,
                stream._rebuild_io_state,
                stream.io_loop.asyncio_loop.call_soon,
                kernel._publish_status,
            )
            return cls(kernel, stream, replies, page, cell) if all(map(callable, needed)) else None
        except (AttributeError, KeyError, TypeError):
            return None

    def __init__(self, kernel: Any, stream: Any, replies: Any, page: Reloadable, cell: str | None) -> None:
        self._kernel, self._stream, self._replies, self._page = kernel, stream, replies, page
        self._cell, self._cell_request = cell, kernel.get_parent("shell")
        self._held: deque[tuple[float, list[Any]]] = deque()
        self._is_run_again = False
        self._loaded_by = math.inf
        self.has_served_page = False
        self._open.add(self)

    def deliver(self, widget_ids: Container[str], seconds: float = 0) -> None:
        """Handles waiting messages. If the busy cell is run again, interrupts this run so the new one can start."""
        socket = self._stream.socket
        if time.monotonic() > self._loaded_by:
            self._loaded_by = math.inf
            self._page.catch_up()
        with self._sorting:  # a pump on another thread may be just finishing
            if self._is_run_again or not (socket.poll(int(seconds * 1000)) or self._held):
                return
        with interrupt_postponed():  # an interrupt between reading a queued cell and holding it would lose it
            self._hand_on(time.monotonic() - _HOLDING_SECONDS)
            while socket.poll(int(_BURST_SECONDS * 1000) if self._is_run_again else 0):
                self._sort(socket.recv_multipart(zmq.NOBLOCK, copy=False), widget_ids)
        if self._is_run_again:
            raise KeyboardInterrupt

    def _sort(self, frames: list[Any], widget_ids: Container[str]) -> None:
        session, message = self._kernel.session, None
        with contextlib.suppress(Exception):  # unreadable messages are left to the kernel
            idents, parts = session.feed_identities(frames, copy=False)
            # Look before deserialising, which can be done only once for a signature.
            header, _, metadata, content = (session.unpack(part.bytes) for part in parts[1:5])
            if header["msg_type"] == "execute_request":
                self._is_run_again |= self._is_same_cell(metadata)
                if content["code"].strip() == "%agent_show" and header["session"] != frontend.page_id():
                    self.has_served_page = True
                    self._page.show_in(header)
            elif self._is_ours(header["msg_type"], content, widget_ids):
                message = session.deserialize(parts, content=True, copy=False)
        if message:
            self._handle(idents, message, is_for_widget=content.get("comm_id") in widget_ids)
        else:
            self._held.append((time.monotonic(), frames))

    def _is_same_cell(self, metadata: dict[str, Any]) -> bool:
        is_in_the_way = not self._cell_request["header"].get("subshell_id")
        return is_in_the_way and self._cell is not None and self._cell == frontend.cell_id_in(metadata)

    def _is_ours(self, kind: str, content: dict[str, Any], widget_ids: Container[str]) -> bool:
        if kind == "comm_open" and content["target_name"] == _WIDGET_CONTROL:
            self._control_comms.add(content["comm_id"])
        comm = content.get("comm_id")
        return kind in _ON_LOADING or comm in self._control_comms or (kind == "comm_msg" and comm in widget_ids)

    def _handle(self, idents: Any, message: Any, *, is_for_widget: bool) -> None:
        kernel, kind = self._kernel, message["msg_type"]
        if kind == "kernel_info_request" and message["header"]["session"] != self._cell_request["header"]["session"]:
            self.has_served_page = True
            self._page.catch_up()
        if kind == "comm_open" and self.has_served_page:
            self._loaded_by = time.monotonic() + _SECONDS_TO_LOAD
        try:
            if not is_for_widget or message["content"]["comm_id"] in kernel.comm_manager.comms:  # else it is closed
                with frontend.same_cell():
                    pending = kernel.shell_handlers[kind](self._replies, idents, message)
                if inspect.isawaitable(pending):
                    next(pending.__await__(), None)  # these handlers are coroutines that never wait
        finally:
            # A widget sends no further change until it has seen "idle" for the last one.
            kernel._publish_status("idle", "shell", parent=message)
            kernel._publish_status("busy", "shell", parent=self._cell_request)

    def _hand_on(self, held_before: float) -> None:
        """Passes held messages to the kernel, on its own loop: inside `asyncio.run`, the current one soon closes."""
        running = asyncio._get_running_loop()
        asyncio._set_running_loop(self._stream.io_loop.asyncio_loop)
        try:
            while self._held and self._held[0][0] <= held_before:
                self._stream._run_callback(self._stream._recv_callback, self._held.popleft()[1])
        finally:
            asyncio._set_running_loop(running)

    def _hand_on_after_aborts(self) -> None:
        """Passes held messages on once the kernel has aborted its queued cells, so the new ones survive."""
        if frontend.is_busy() or self._kernel._aborting:
            self._stream.io_loop.call_later(0.01, self._hand_on_after_aborts)
        else:
            self._hand_on(time.monotonic())

    def close(self) -> None:
        self._open.discard(self)
        if self._is_run_again:
            self._stream.io_loop.call_later(0.01, self._hand_on_after_aborts)
        else:
            self._hand_on(time.monotonic())
        self._stream._rebuild_io_state()  # the socket is edge-triggered, and we have consumed its events


class SecondThreadPump(Pump):
    """Hears the page for a screen that is drawn on another thread than the cell's.

    A socket can't be shared, so it is read only while the kernel's own loop can't run. While that does run, as under
    `await`, the kernel reads the socket, and our widgets' messages are taken from it.
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._widget_ids: Container[str] = ()
        self._usual, self._stream._recv_callback = self._stream._recv_callback, self._receive

    def deliver(self, widget_ids: Container[str], seconds: float = 0) -> None:
        self._widget_ids = widget_ids
        if not (self.count() == 1 and _leaves_socket_alone(threading.main_thread())):
            return time.sleep(seconds)
        try:
            with self._sorting:
                super().deliver(widget_ids, seconds)
        except KeyboardInterrupt:  # the cell was run again
            raise Stopped from None

    def _receive(self, frames: list[Any]) -> None:
        with self._sorting:
            self._sort(frames, self._widget_ids)
            self._hand_on(time.monotonic())

    def _hand_on(self, held_before: float) -> None:
        if threading.current_thread() is threading.main_thread():
            ours, self._stream._recv_callback = self._stream._recv_callback, self._usual
            try:
                super()._hand_on(held_before)
            finally:
                self._stream._recv_callback = ours

    def close(self) -> None:
        self._stream._recv_callback = self._usual
        super().close()


def _leaves_socket_alone(thread: threading.Thread) -> bool:
    """Whether the thread waits for a lock, or runs a cell that can't turn the kernel's loop."""
    top = sys._current_frames().get(thread.ident or 0)
    if top and top.f_code.co_filename == threading.__file__:
        return True
    frames = [frame for frame, _ in traceback.walk_stack(top)] if top else []
    cells = [frame for frame in frames if frame.f_back and frame.f_back.f_code.co_name == "run_code"]
    is_plain_cell = cells and not cells[-1].f_code.co_flags & inspect.CO_COROUTINE
    return bool(is_plain_cell) and not hasattr(asyncio, "_nest_patched")


@contextlib.contextmanager
def interrupt_postponed() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    interrupts: list[int] = []
    usual = signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if interrupts:
        signal.raise_signal(signal.SIGINT)
