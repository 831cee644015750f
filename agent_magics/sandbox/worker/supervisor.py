"""Starts one confined process and, from outside the sandbox, holds it to its limits and its lifetime."""

from __future__ import annotations

import contextlib
import json
import os
import resource
import select
import signal
import socket
import sys
import time
from typing import NoReturn

import psutil

from agent_magics.sandbox.policy import Policy
from agent_magics.sandbox.worker import runner
from agent_magics.sandbox.worker.folders import disk_usage

if sys.platform == "linux":
    from agent_magics.sandbox.worker import linux as platform
else:
    from agent_magics.sandbox.worker import macos as platform

CHECK_SECONDS = 0.025
SETUP_FAILED = 125


def guard(control_fd: int, orders: int, output: int) -> NoReturn:
    for source, target in ((orders, 0), (output, 1), (output, 2)):
        os.dup2(source, target)
    os.close(orders)
    os.close(output)
    control = socket.socket(fileno=control_fd)
    report: tuple[int, str] = SETUP_FAILED, ""
    try:
        control.sendall(b" ")
        report = Supervisor(control).watch()
    except Exception as error:
        print(f"The sandbox could not start: {error}")
    finally:
        with contextlib.suppress(OSError):
            control.sendall(json.dumps(report).encode() + b"\n")
        os.close(1)  # before the slow work of exiting, which the kernel needn't wait for
        os.close(2)
        os._exit(0)


def _lower_limit(kind: int, value: int) -> None:
    hard = resource.getrlimit(kind)[1]
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    resource.setrlimit(kind, (value, value))


class Supervisor:
    def __init__(self, control: socket.socket) -> None:
        self._control = control
        text = b""
        while b"\n" not in text:
            text += control.recv(1 << 16) or b"null\n"
        line, _, self._commands = text.partition(b"\n")
        self._policy = Policy(*json.loads(line))
        self._paused = self._has_block = False
        self._confinement = platform.Confinement(self._policy)
        self._child = os.fork()
        if self._child == 0:
            control.close()
            self._become_runner()

    def _become_runner(self) -> NoReturn:
        policy = self._policy
        try:
            os.setsid()
            os.environ.clear()
            os.environ.update(policy.environment)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            _lower_limit(resource.RLIMIT_FSIZE, policy.file_size)
            if sys.platform == "linux":
                _lower_limit(resource.RLIMIT_DATA, 2 * policy.memory)  # libraries reserve more than they use
            os.chdir(policy.work_dir)
            self._confinement.enter()
        except BaseException as error:
            print(f"The sandbox could not start: {error}")
            os._exit(SETUP_FAILED)
        runner.main()

    def watch(self) -> tuple[int, str]:
        try:
            limit = self._until_over()
        finally:
            exit_code = self._end_everything()
        return exit_code if exit_code >= 0 else 128 - exit_code, limit

    def _until_over(self) -> str:
        exited = self._confinement.started(self._child)
        next_check = time.monotonic() + CHECK_SECONDS
        while True:
            self._obey()
            watched = [self._control.fileno(), exited, *self._confinement.requests]
            ready = select.select(watched, [], [], max(next_check - time.monotonic(), 0))[0]
            if exited in ready and self._confinement.has_exited():
                return "disk" if disk_usage(self._policy.writable) > self._policy.disk_ceiling else ""
            if self._control.fileno() in ready:
                self._commands = self._control.recv(64)
                if not self._commands:
                    return ""
                next_check = time.monotonic() + CHECK_SECONDS
            elif any(request in ready for request in self._confinement.requests):
                self._confinement.answer_request(self._child)
            if (now := time.monotonic()) >= next_check:
                # The kernel's own forks keep the control socket open after its death.
                if not psutil.pid_exists(self._policy.kernel_pid):
                    return ""
                if self._has_block and (limit := _exceeded(self._policy)):
                    return limit
                rest = max(CHECK_SECONDS, min(5 * (time.monotonic() - now), 1)) if self._has_block else 0.25
                next_check = time.monotonic() + rest

    def _obey(self) -> None:
        """Applies the kernel's pause and resume commands. Pausing keeps code from running between stateful blocks."""
        for command in self._commands.decode():
            self._has_block = command == "r"
            if self._paused != (command == "p"):
                self._paused = not self._paused
                self._signal_all(signal.SIGSTOP if self._paused else signal.SIGCONT)
        self._commands = b""

    def _signal_all(self, number: int) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self._child, number)
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)

    def _end_everything(self) -> int:
        for kill in (os.killpg, os.kill):
            with contextlib.suppress(OSError):
                kill(self._child, signal.SIGKILL)
        exit_code = os.waitstatus_to_exitcode(os.waitpid(self._child, 0)[1])
        with contextlib.suppress(ChildProcessError):
            while True:  # the supervisor adopts orphans, so it has children until the last is gone
                if os.waitpid(-1, os.WNOHANG)[0] == 0:
                    self._signal_all(signal.SIGKILL)
        return exit_code


def _deleted_but_open(processes: list[psutil.Process]) -> int:
    sizes = {}
    for process in processes:
        with contextlib.suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as descriptors:
            for descriptor in descriptors:
                status = descriptor.stat()
                if status.st_nlink == 0:
                    sizes[status.st_dev, status.st_ino] = status.st_size
    return sum(sizes.values())


def _memory(processes: list[psutil.Process], *, exact: bool) -> int:
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            size = process.memory_info().rss
            if exact:  # slower, but counts the pages that forks share only once
                with contextlib.suppress(psutil.AccessDenied):
                    size = getattr(process.memory_full_info(), "pss", size)
            total += size
    return total


def _exceeded(policy: Policy) -> str:
    """The name of a limit that this process's descendants are past, or nothing. The system can't enforce these."""
    processes = psutil.Process().children(recursive=True)
    if len(processes) > policy.processes:
        return "processes"
    if all(_memory(processes, exact=exact) > policy.memory for exact in (False, True)):
        return "memory"
    if disk_usage(policy.writable) + _deleted_but_open(processes) > policy.disk_ceiling:
        return "disk"
    return ""
