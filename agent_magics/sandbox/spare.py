"""Confines the next block's process while the current block runs, since that takes longer than most blocks."""

from __future__ import annotations

import functools
import os
import threading
import time

from agent_magics.sandbox.policy import Policy
from agent_magics.sandbox.processes import CAN_FORK, Forked, Process, Spawned

_FRESH_SECONDS = 60  # it holds the system's files as they were when it was made


class Spare:
    """One unused process at most, kept only while blocks keep coming under the same policy."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: Forked | None = None
        self._made_for: object = None
        self._made_at = 0.0

    def take(self, policy: Policy, preloaded: bool) -> Process:
        if not CAN_FORK:
            return Spawned(policy)
        wanted = policy, preloaded, [os.stat(folder).st_ino for folder in policy.writable]
        with self._lock:
            is_repeat = wanted == self._made_for and time.monotonic() < self._made_at + _FRESH_SECONDS
            ready, self._process = self._process, None
            if ready and not (is_repeat and ready.is_waiting()):
                ready.discard()
                ready = None
            taken = ready or Forked(policy, preloaded)
            self._made_for, self._made_at = wanted, time.monotonic()
            if is_repeat and _is_beyond_reach(policy):
                self._process = Forked(policy, preloaded)
            return taken


@functools.cache
def spare_of(process: int) -> Spare:
    return Spare()


def _is_beyond_reach(policy: Policy) -> bool:
    """Running code could swap a path inside its own folders for a link while the spare is granted that path."""
    inside = tuple(folder + os.sep for folder in policy.writable)
    return not any(path.startswith(inside) for path in policy.readable)
