"""Delivers clicks while a cell is busy. All use of ipykernel's private parts is in this file.

A busy kernel reads no messages. This takes them off its socket, handles those meant for our widgets, and hands
all others, in order, to the kernel's own queue, where they wait for the cell to end.
"""

from __future__ import annotations

import asyncio
import contextlib
import signal
import threading
from collections.abc import Container, Iterator
from typing import Any

import zmq

from agent_magics.display import frontend


class Pump:
    @classmethod
    def of(cls, kernel: Any) -> Pump | None:
        """None on a kernel, or a thread, that we don't know how to serve."""
        try:
            subshell = kernel.get_parent("shell")["header"].get("subshell_id")
            thread = threading.current_thread()
            if not (thread.name == f"subshell-{subshell}" if subshell else thread is threading.main_thread()):
                return None
            if router := getattr(kernel, "shell_channel_thread", None):  # ipykernel 7
                stream = router.manager.get_shell_channel_to_subshell_pair(subshell).to_stream
            else:
                stream = kernel.shell_stream
            needed = (
                stream._recv_callback,
                stream._run_callback,
                stream._rebuild_io_state,
                stream.io_loop.asyncio_loop.call_soon,
                kernel._publish_status,
            )
            return cls(kernel, stream) if all(map(callable, needed)) else None
        except (AttributeError, KeyError, TypeError):
            return None

    def __init__(self, kernel: Any, stream: Any) -> None:
        self._kernel, self._stream = kernel, stream
        self._cell_request = kernel.get_parent("shell")

    def deliver(self, widget_ids: Container[str], seconds: float = 0) -> None:
        socket = self._stream.socket
        if not socket.poll(int(seconds * 1000)):
            return
        with _interrupt_postponed():  # one between taking a queued cell and handing it on would lose it
            while socket.poll(0):
                frames = socket.recv_multipart(zmq.NOBLOCK, copy=False)
                if message := self._if_ours(frames, widget_ids):
                    self._handle(message)
                else:
                    self._hand_to_kernel(frames)

    def _hand_to_kernel(self, frames: list[Any]) -> None:
        """It makes a task of each message. Inside `asyncio.run`, that would land on a loop that is about to close."""
        running = asyncio._get_running_loop()
        asyncio._set_running_loop(self._stream.io_loop.asyncio_loop)
        try:
            self._stream._run_callback(self._stream._recv_callback, frames)
        finally:
            asyncio._set_running_loop(running)

    def _if_ours(self, frames: list[Any], widget_ids: Container[str]) -> Any:
        session = self._kernel.session
        with contextlib.suppress(Exception):  # whatever we can't read is the kernel's business
            _, parts = session.feed_identities(frames, copy=False)
            # Look before deserialising, which can be done only once for a signature.
            is_comm = session.unpack(parts[1].bytes)["msg_type"] == "comm_msg"
            if is_comm and session.unpack(parts[4].bytes)["comm_id"] in widget_ids:
                return session.deserialize(parts, content=True, copy=False)
        return None

    def _handle(self, message: Any) -> None:
        try:
            with frontend.same_cell():
                self._kernel.shell_handlers["comm_msg"](self._stream, [], message)
        finally:
            # A widget sends no further change until it has seen "idle" for the last one.
            self._kernel._publish_status("idle", "shell", parent=message)
            self._kernel._publish_status("busy", "shell", parent=self._cell_request)

    def close(self) -> None:
        self._stream._rebuild_io_state()  # the socket signals only changes, and we have used those up


@contextlib.contextmanager
def _interrupt_postponed() -> Iterator[None]:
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
