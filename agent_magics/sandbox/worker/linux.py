"""Layers A, B and C: which of Linux's mechanisms each uses, and in what order."""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import socket
import struct
import threading

from agent_magics.sandbox.policy import Policy
from agent_magics.sandbox.worker import landlock, mounts, seccomp
from agent_magics.sandbox.worker.syscalls import MACHINE, MACHINES, call

_NEW_MOUNTS, _NEW_IPC, _NEW_USER, _NEW_PIDS, _NEW_NETWORK = 0x20000, 1 << 27, 1 << 28, 1 << 29, 1 << 30
_DIE_WITH_PARENT, _SECURE_BITS, _ADOPT_ORPHANS, _NO_NEW_PRIVILEGES = 1, 28, 36, 38
_ROOT_IS_ORDINARY = 0b11
# Libraries size their pools by these, and joblib fails on one that exists but can't be read.
_MACHINE_FACTS = ["/proc/cpuinfo", "/proc/meminfo", "/proc/stat"]
_MACHINE_FACTS += [f"/sys/fs/cgroup/{name}" for name in ("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")]
_THREADS_PER_PROCESS = 8

if MACHINE in MACHINES:  # assembled once in the server, not for each block
    for _namespaced in (True, False):
        seccomp.program(namespaced=_namespaced, network=False, ask_supervisor=False)


class Confinement:
    """Confines a process on Linux. Made in the supervisor before it forks; the child then calls `enter`."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._namespaced = policy.layer in ("A", "C")
        self._abi = min(landlock.version(), policy.landlock_abi) if policy.layer in ("A", "B") else 0
        if self._namespaced and self._abi < landlock.MOVES_ACROSS_FOLDERS:
            self._abi = 0  # version 1 forbids every such move, and the mounts already hold the code to its folders
        if policy.layer == "B" and not self._abi:
            raise OSError("this kernel has no Landlock")
        self._asks_supervisor = policy.layer == "B" and self._abi < landlock.SCOPES_SIGNALS
        self._handover = socket.socketpair() if self._asks_supervisor else None
        self.requests: list[int] = []
        try:
            call("prctl", _ADOPT_ORPHANS, 1, 0, 0, 0)
        except OSError:
            if policy.layer == "B":  # A and C have a process 1 that adopts them, and "off" promises nothing
                raise
        if policy.layer == "A":
            _become_own_user()
        if self._namespaced:
            call("unshare", _NEW_PIDS)

    def started(self, child: int) -> int:
        """Returns a descriptor that becomes readable when the child may have exited, and when any child stops.

        It uses SIGCHLD, since gVisor and Linux before 5.3 may lack `pidfd_open`.
        """
        if self._handover:
            ours, theirs = self._handover
            theirs.close()
            self.requests = socket.recv_fds(ours, 1, 1)[1]
        self._child = child
        self._woken, wakes = os.pipe()
        for end in (self._woken, wakes):
            os.set_blocking(end, False)
        signal.set_wakeup_fd(wakes, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        os.write(wakes, b".")  # it may have ended already
        return self._woken

    def has_exited(self) -> bool:
        """Whether the child has exited. It is not reaped, so its pid can't be reused."""
        with contextlib.suppress(BlockingIOError):
            os.read(self._woken, 1 << 16)
        return os.waitid(os.P_PID, self._child, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def answer_request(self, child: int) -> None:
        seccomp.judge_signal(self.requests[0], child)

    def enter(self) -> None:
        policy = self._policy
        if MACHINE in MACHINES:  # on any other processor, only "off" comes this far
            call("prctl", _DIE_WITH_PARENT, signal.SIGKILL, 0, 0, 0)
        if policy.layer == "off":
            return
        readable, writable = policy.readable + _MACHINE_FACTS, policy.writable + mounts.DEVICES
        has_pipe = False
        if self._namespaced:
            call("unshare", _NEW_MOUNTS | _NEW_IPC | (0 if policy.network else _NEW_NETWORK))
            has_pipe = mounts.enter_new_root(policy)
            readable, writable = ["/"], writable + mounts.PRIVATE + ([mounts.STDERR] if has_pipe else [])
            call("prctl", _SECURE_BITS, _ROOT_IS_ORDINARY, 0, 0, 0)
        _limit_tasks(policy)
        call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))
        if self._abi:
            landlock.restrict(self._abi, readable, writable)
        code = seccomp.program(
            namespaced=self._namespaced, network=policy.network, ask_supervisor=self._asks_supervisor
        )
        listener = seccomp.install(code, ask_supervisor=self._asks_supervisor)
        if self._handover:
            with self._handover[0], self._handover[1] as theirs:
                socket.send_fds(theirs, [b"."], [listener])
            os.close(listener)
        if self._namespaced:
            _serve_as_init(_Relay() if has_pipe else None)


def _become_own_user() -> None:
    user, group = os.geteuid(), os.getegid()
    call("unshare", _NEW_USER)
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        with open(f"/proc/self/{name}", "wb", buffering=0) as file:
            file.write(text.encode())


def _limit_tasks(policy: Policy) -> None:
    """Sets RLIMIT_NPROC, a backstop between the supervisor's checks. Root is exempt; the user's other threads count."""
    with contextlib.suppress(OSError, ValueError):
        others = 0
        if policy.layer == "B" or _kernel_version() < (5, 14):
            with open("/proc/loadavg") as file:
                others = int(file.read().split()[3].partition("/")[2])
        most = others + policy.processes * _THREADS_PER_PROCESS
        resource.setrlimit(resource.RLIMIT_NPROC, (most, most))


def _kernel_version() -> tuple[int, ...]:
    return tuple(int(part) for part in os.uname().release.split(".")[:2])


def _serve_as_init(relay: _Relay | None) -> None:
    """Forks the runner and stays behind as process 1, which ignores most signals and must reap orphans."""
    if runner := os.fork():
        if relay:
            relay.start()
        while (ended := os.wait())[0] != runner:
            pass
        if relay:
            relay.finish()
        exit_code = os.waitstatus_to_exitcode(ended[1])
        os._exit(exit_code if exit_code >= 0 else 128 - exit_code)
    if relay:
        relay.redirect()


class _Relay:
    """Copies /dev/stderr, where that is a named pipe, to the real output. Process 1 makes it before forking the runner.

    All of the block's output goes through the pipe, so that the order of the lines is kept.
    """

    def __init__(self) -> None:
        self._source = os.open(mounts.STDERR, os.O_RDONLY | os.O_NONBLOCK)
        os.set_blocking(self._source, True)
        self._entrance = os.open(mounts.STDERR, os.O_WRONLY | os.O_APPEND)
        self._thread = threading.Thread(target=self._pass_on)

    def redirect(self) -> None:
        """Points the runner's stdout and stderr at the pipe."""
        for stream in (1, 2):
            os.dup2(self._entrance, stream)
        os.close(self._entrance)
        os.close(self._source)

    def start(self) -> None:
        self._thread.start()

    def finish(self) -> None:
        """Ends the other writers, as the end of process 1 would, and passes on what they have written."""
        if os.getpid() != 1:  # only for process 1 does -1 mean just the sandbox's processes
            return
        with contextlib.suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
        os.close(self._entrance)
        self._thread.join()

    def _pass_on(self) -> None:
        with contextlib.suppress(OSError):
            while data := os.read(self._source, 1 << 16):
                while data:
                    data = data[os.write(1, data) :]
