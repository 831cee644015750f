"""The kernel's end of a process that runs code: forked by a warm server or, on Windows, started afresh."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple

import psutil

from agent_magics.core.errors import SandboxError
from agent_magics.sandbox.environment import KIT, base_environment, font_cache, installed
from agent_magics.sandbox.policy import OUTPUT_CHARS, Policy
from agent_magics.sandbox.workdir import temporary_root
from agent_magics.sandbox.worker import command

CAN_FORK = hasattr(os, "fork")
_KEPT_BYTES = 4 * OUTPUT_CHARS  # at each end; a character takes up to four
_SECONDS_BETWEEN_REPORTS = 0.1


class ForkServer:
    """A process that never runs generated code itself, only forks those that do."""

    def __init__(self, preload: bool) -> None:
        self._preload = preload
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def connection(self) -> socket.socket:
        with self._lock:
            if self._running is None or self._running[0].poll() is not None:
                self._running = self._start()
            return self._running[1]

    def _start(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        ours, theirs = socket.socketpair()
        setup = {
            "preload": self._preload,
            "search_path": [str(KIT), *installed().site_dirs],
            "temporary_root": str(temporary_root()),
            "kernel_pid": os.getpid(),
        }
        environment = base_environment() | {"MPLCONFIGDIR": str(font_cache()), "PATH": os.defpath}
        with theirs:
            server = subprocess.Popen(
                [*command("server"), json.dumps(setup)],
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd="/",
                env=environment,
                start_new_session=True,
            )
        # Blocks inherit the server's stream objects, which must believe that they write to a pipe.
        threading.Thread(target=_discard, args=(server.stdout,), daemon=True).start()
        return server, ours


def _discard(stream: IO[bytes]) -> None:
    with stream:
        while stream.read(1 << 12):
            pass


@functools.cache
def _server(process: int, preloaded: bool) -> ForkServer:
    """The fork server with or without the data libraries. There are two, since a small process forks faster."""
    return ForkServer(preload=preloaded and sys.platform == "linux")


def warm_up() -> None:
    for preloaded in (False, True) if CAN_FORK else ():
        _server(os.getpid(), preloaded).connection()


class Forked:
    """Talks to the process's supervisor, which ends everything as soon as the control socket closes."""

    def __init__(self, policy: Policy, preloaded: bool) -> None:
        server = _server(os.getpid(), preloaded)
        self._control, theirs = socket.socketpair()
        orders_out, orders_in = os.pipe()
        output_out, output_in = os.pipe()
        self.orders: IO[bytes] = open(orders_in, "wb", buffering=0)  # noqa: SIM115
        self.output: IO[bytes] = open(output_out, "rb", buffering=0)  # noqa: SIM115
        try:
            socket.send_fds(server.connection(), [b"."], [theirs.fileno(), orders_out, output_in])
        finally:
            theirs.close()
            os.close(orders_out)
            os.close(output_in)
        self._tell(json.dumps(policy).encode() + b"\n")

    def _tell(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # a supervisor that has died is reported by wait()
            self._control.sendall(data)

    def has_started(self, wait_seconds: float) -> bool:
        """Whether the supervisor has sent its first byte, which stays unread until `wait`."""
        waiting = select.poll()
        waiting.register(self._control, select.POLLIN)
        return bool(waiting.poll(1000 * wait_seconds))

    def is_waiting(self) -> bool:
        """Whether an unused process is still healthy. Any output or hang-up means that it failed or was killed."""
        said = select.poll()
        said.register(self.output, select.POLLIN)
        said.register(self._control, select.POLLHUP)  # a child can outlive its supervisor, and would run unwatched
        return not said.poll(0)

    def discard(self) -> None:
        for end in (self._control, self.orders, self.output):
            end.close()

    def pause(self) -> None:
        self._tell(b"p")

    def resume(self) -> None:
        self._tell(b"r")

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    def wait(self) -> tuple[int, str]:
        """The exit code, and the name of the limit that ended it, if one did."""
        self._control.settimeout(10 if self.has_started(0) else 0.01)
        with self._control, self._control.makefile("rb") as reports:
            try:
                exit_code, limit = json.loads(reports.readline())
            except (OSError, ValueError):
                return 128 + signal.SIGKILL, "supervisor"
        return exit_code, limit


class Spawned:
    """A plain subprocess, for systems that can't fork. Neither isolated nor limited in memory, processes or disk."""

    def __init__(self, policy: Policy) -> None:
        if policy.layer != "off":
            raise SandboxError(f"Layer {policy.layer} needs a system that can fork.")
        self._child = subprocess.Popen(
            command("runner"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=Path(policy.work_dir),
            env=policy.environment,
            bufsize=0,
        )
        assert self._child.stdin and self._child.stdout
        self.orders, self.output = self._child.stdin, self._child.stdout
        self._process = psutil.Process(self._child.pid)

    def has_started(self, wait_seconds: float) -> bool:
        return True

    def pause(self) -> None:
        with contextlib.suppress(psutil.Error):
            self._process.suspend()

    def resume(self) -> None:
        with contextlib.suppress(psutil.Error):
            self._process.resume()

    def kill(self) -> None:
        with contextlib.suppress(psutil.Error):
            for process in [self._process, *self._process.children(recursive=True)]:
                with contextlib.suppress(psutil.Error):
                    process.kill()

    def wait(self) -> tuple[int, str]:
        return self._child.wait(), ""


Process = Forked | Spawned


class Outcome(NamedTuple):
    exit_code: int
    output: str
    limit: str = ""


class Session:
    """Gives blocks to one process and watches its time and output."""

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

    def run(
        self, order: dict[str, Any], timeout: float, cancelled: threading.Event, on_output: Callable[[str], None]
    ) -> Outcome:
        """`on_output` is given all the output so far, now and then."""
        # Start the timeout only once the fork server has loaded its libraries.
        while not (self._process.has_started(0.02) or cancelled.is_set()):
            pass
        deadline = time.monotonic() + timeout
        self._process.resume()
        with contextlib.suppress(OSError):  # a process that has died says why in its output
            self._process.orders.write(json.dumps({**order, "end_mark": self._end_mark}).encode() + b"\n")
        limit, reported, next_report = "", 0, time.monotonic() + _SECONDS_BETWEEN_REPORTS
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
            elif self._size > reported and time.monotonic() > next_report:
                reported, next_report = self._size, time.monotonic() + _SECONDS_BETWEEN_REPORTS
                on_output(self._text(len(self._kept)).partition(self._end_mark)[0])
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
