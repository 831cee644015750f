"""The warm worker: a process that is confined ahead of its block, since that takes longer than most blocks."""

from __future__ import annotations

import functools
import os
import threading
import time

from agent_magics.sandbox.policy import Policy
from agent_magics.sandbox.processes import CAN_FORK, Forked, Process, Spawned

_FRESH_SECONDS = 60  # a warm worker sees the system's files as they were when it was made


class WarmWorker:
    """One unused process at most: for a chat's first block, or while blocks keep coming under the same policy."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._process: Forked | None = None
        self._made_for: object = None
        self._made_at = 0.0
        self._last_taken: object = None

    def make(self, policy: Policy, preloaded: bool) -> None:
        with self._lock:
            self.discard()
            if CAN_FORK and _is_beyond_reach(policy):
                self._made_for, self._made_at = _identity(policy, preloaded), time.monotonic()
                self._process = Forked(policy, preloaded)

    def take(self, policy: Policy, preloaded: bool) -> Process:
        if not CAN_FORK:
            return Spawned(policy)
        wanted = _identity(policy, preloaded)
        with self._lock:
            is_fresh = time.monotonic() < self._made_at + _FRESH_SECONDS
            if self._process and self._made_for == wanted and is_fresh and self._process.is_waiting():
                taken, self._process = self._process, None
            else:
                self.discard()
                taken = Forked(policy, preloaded)
            if wanted == self._last_taken and is_fresh:
                self.make(policy, preloaded)
            self._last_taken, self._made_at = wanted, time.monotonic()
            return taken

    def discard(self) -> None:
        with self._lock:
            if self._process:
                self._process.discard()
            self._process = None


@functools.cache
def warm_worker_of(process: int) -> WarmWorker:
    return WarmWorker()


def _identity(policy: Policy, preloaded: bool) -> object:
    return policy, preloaded, [os.stat(folder).st_ino for folder in policy.writable]


def _is_beyond_reach(policy: Policy) -> bool:
    """Whether no readable path is in a writable folder, where running code could swap it for a link during setup."""
    inside = tuple(folder + os.sep for folder in policy.writable)
    return not any(path.startswith(inside) for path in policy.readable)
