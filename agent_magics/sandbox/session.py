"""Gives blocks to one process and watches its time and output."""

from __future__ import annotations

import contextlib
import json
import threading
import time
import uuid
from typing import Any, NamedTuple

from agent_magics.sandbox.policy import OUTPUT_CHARS
from agent_magics.sandbox.processes import Process

_KEPT_BYTES = 4 * OUTPUT_CHARS  # at each end; a character takes up to four


class Outcome(NamedTuple):
    exit_code: int
    output: str
    limit: str = ""


class Session:
    def __init__(self, process: Process, output_limit: int, disk_ceiling: int) -> None:
        self.disk_ceiling = disk_ceiling
        self._process = process
        self._output_limit = output_limit
        self._end_mark = f"\0{uuid.uuid4().hex}:"
        self._kept = bytearray()
        self._size = 0
        self._news = threading.Event()
        self._closed = False
        self.alive = True
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        with self._process.output as output:
            while chunk := output.read(1 << 16):
                self._size += len(chunk)
                self._kept += chunk
                del self._kept[_KEPT_BYTES:-_KEPT_BYTES]
                if self._size > self._output_limit or self._finished_block() is not None:
                    self._news.set()
        self._closed = True
        self._news.set()

    def _finished_block(self) -> int | None:
        """The offset of the marker that a stateful process prints after a block, or None if it hasn't come yet."""
        position = self._kept.rfind(self._end_mark.encode())
        return position if position >= 0 and len(self._kept) >= position + len(self._end_mark) + 3 else None

    def run(self, order: dict[str, Any], timeout: float, cancelled: threading.Event) -> Outcome:
        # Start the timeout only once the fork server has loaded its libraries.
        while not (self._process.has_started(0.02) or cancelled.is_set()):
            pass
        deadline = time.monotonic() + timeout
        self._process.resume()
        with contextlib.suppress(OSError):  # a process that has died says why in its output
            self._process.orders.write(json.dumps({**order, "end_mark": self._end_mark}).encode() + b"\n")
        limit = ""
        while not (self._closed or limit):
            self._news.wait(0.02)
            self._news.clear()
            if (position := self._finished_block()) is not None:
                return self._between_blocks(position)
            if cancelled.is_set():
                limit = "stop"
            elif self._size > self._output_limit:
                limit = "output"
            elif time.monotonic() > deadline:
                limit = "time"
        exit_code, exceeded = self.close()
        if limit and not self._closed:
            self._news.clear()
            self._news.wait(0.2)  # for the last of the output
        return Outcome(124 if limit == "time" else exit_code, self._text(len(self._kept)), limit or exceeded)

    def _between_blocks(self, position: int) -> Outcome:
        self._process.pause()
        digits = self._kept[position + len(self._end_mark) :][:3]
        outcome = Outcome(int(digits) if digits.isdigit() else 1, self._text(position))
        self._kept.clear()
        self._size = 0
        return outcome

    def _text(self, length: int) -> str:
        """The output with normalised line ends, so that caches and recordings work across platforms."""
        return self._kept[:length].decode(errors="replace").replace("\r\n", "\n")

    def close(self) -> tuple[int, str]:
        self.alive = False
        self._process.kill()
        self._process.orders.close()
        return self._process.wait()
