"""Tells the supervisor when its child exits. Uses SIGCHLD, since gVisor and Linux before 5.3 may lack `pidfd_open`."""

from __future__ import annotations

import contextlib
import os
import signal


class ChildExit:
    """`descriptor` becomes readable whenever the child may have ended. It also does when any child stops."""

    def __init__(self, child: int) -> None:
        self._child = child
        self.descriptor, wakes = os.pipe()
        for end in (self.descriptor, wakes):
            os.set_blocking(end, False)
        signal.set_wakeup_fd(wakes, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        os.write(wakes, b".")  # it may have ended already

    def has_happened(self) -> bool:
        """Whether the child has exited. It is not reaped, so its pid can't be reused."""
        with contextlib.suppress(BlockingIOError):
            os.read(self.descriptor, 1 << 16)
        return os.waitid(os.P_PID, self._child, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
