"""/dev/stderr for a sandbox that has no /proc, through which that name normally leads.

It is a named pipe. All of the block's output goes through it, so that the order of the lines is kept.
/dev/stdout can't be made so, since what is written there must follow each program's own pipe.
"""

from __future__ import annotations

import contextlib
import os
import signal
import threading

PATH = "/dev/stderr"


class Relay:
    """Copies the named pipe to the real output. Made in the sandbox's process 1, before it forks the runner."""

    def __init__(self) -> None:
        self._source = os.open(PATH, os.O_RDONLY | os.O_NONBLOCK)
        os.set_blocking(self._source, True)
        self._entrance = os.open(PATH, os.O_WRONLY | os.O_APPEND)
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
