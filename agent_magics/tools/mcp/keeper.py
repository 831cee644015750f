"""A script that runs an MCP server, and ends it with all its descendants once it or the kernel has ended.

A busy server doesn't notice that its input has closed, and a kernel that is killed can't stop it.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
import time

ORDERS = "AGENT_MAGICS_MCP_SERVER"
"""The variable that says what to run. Unlike arguments, it is hidden from other accounts."""
_CHECK_SECONDS, _SECONDS_TO_END = 0.2, 1
_ADOPT_ORPHANS = 36


def main() -> None:
    orders = json.loads(os.environ[ORDERS])
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_ADOPT_ORPHANS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    try:
        server = subprocess.Popen(orders["command"], env=orders["env"])
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    with open(os.devnull, "r+b") as nothing:  # so that the kernel sees the pipes close when the server ends
        os.dup2(nothing.fileno(), 0)
        os.dup2(nothing.fileno(), 1)
    has_ended = threading.Event()
    threading.Thread(target=_reap, args=(server.pid, has_ended), daemon=True).start()
    while not (has_ended.wait(_CHECK_SECONDS) or signals):
        if os.getppid() != orders["kernel"]:
            has_ended.wait(_SECONDS_TO_END)  # an idle server ends by itself
            break
    sys.path.append(orders["psutil"])
    try:
        _end_descendants()
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)  # it leads the group, which on macOS also holds the orphans


def _reap(server: int, has_ended: threading.Event) -> None:
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.wait()[0] == server:
                has_ended.set()


def _end_descendants() -> None:
    """Ends all descendants, including those in a session of their own, such as a browser."""
    import psutil

    known: set[psutil.Process] = set()
    for number in (signal.SIGTERM, signal.SIGKILL):
        known |= set(psutil.Process().children(recursive=True))
        for process in known:
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)
        deadline = time.monotonic() + _SECONDS_TO_END
        while any(process.is_running() for process in known) and time.monotonic() < deadline:
            time.sleep(0.02)


if __name__ == "__main__":
    main()
