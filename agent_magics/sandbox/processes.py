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
from pathlib import Path
from typing import IO, Protocol

import psutil

from agent_magics.core.errors import SandboxError
from agent_magics.sandbox.policy import Policy
from agent_magics.sandbox.readable import installed
from agent_magics.sandbox.scratch import KIT, base_environment, font_cache
from agent_magics.sandbox.workdir import temporary_root
from agent_magics.sandbox.worker.launch import command

CAN_FORK = hasattr(os, "fork")


class Process(Protocol):
    orders: IO[bytes]
    output: IO[bytes]

    def has_started(self, wait_seconds: float) -> bool: ...
    def pause(self) -> None: ...
    def resume(self) -> None: ...
    def kill(self) -> None: ...
    def wait(self) -> tuple[int, str]:
        """The exit code, and the name of the limit that ended it, if one did."""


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
