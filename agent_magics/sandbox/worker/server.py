"""The fork server: loads libraries once, then forks a supervisor for each request. It sees no generated code."""

from __future__ import annotations

import contextlib
import gc
import io
import json
import os
import select
import signal
import socket
import sys
import time
import warnings

from agent_magics.sandbox.worker import runner
from agent_magics.sandbox.worker.folders import remove_tree


def _preload() -> None:
    with contextlib.suppress(Exception):
        import pandas

        pandas.read_csv(io.StringIO("a,b\n1,2")).groupby("a").sum().to_string()
    with contextlib.suppress(Exception):
        import numpy.random  # noqa: F401
    with contextlib.suppress(Exception):
        from matplotlib import pyplot

        # Drawing loads the fonts and the PNG writer, and what pandas imports for its first chart.
        pyplot.plot([0, 1])
        with contextlib.suppress(Exception):
            pandas.Series(range(8)).plot.bar()
        pyplot.savefig(io.BytesIO())
        pyplot.close("all")


def main() -> None:
    setup = json.loads(sys.argv[1])
    sys.path[:] = runner.after_standard_library(setup["search_path"])
    from agent_magics.sandbox.worker import supervisor

    if setup["preload"]:
        _preload()
    gc.collect()
    gc.freeze()  # or each child's collector would copy every page
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    kernel = socket.socket(fileno=0)
    while os.getppid() == setup["kernel_pid"]:
        if not select.select([kernel], [], [], 1)[0]:
            continue
        _, descriptors, _, _ = socket.recv_fds(kernel, 1, 3)
        if not descriptors:
            break
        if os.fork() == 0:
            kernel.detach()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            supervisor.guard(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
    _clean_up_after(setup["kernel_pid"], setup["temporary_root"])


def _clean_up_after(kernel_pid: int, temporary_root: str) -> None:
    """Removes the kernel's temporary files once it has died, since a killed kernel can't."""
    for _ in range(100):
        if os.getppid() != kernel_pid:
            time.sleep(0.2)  # let the supervisors end their blocks
            remove_tree(temporary_root)
            return
        time.sleep(0.05)
