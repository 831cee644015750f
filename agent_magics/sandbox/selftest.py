"""Finds the strongest isolation that works here, by running code against canaries of its own."""

from __future__ import annotations

import contextlib
import functools
import os
import socket
import sys
import threading
from typing import NamedTuple

from agent_magics.core.errors import one_line
from agent_magics.sandbox.blocks import CodeBlock
from agent_magics.sandbox.executor import Executor, Rules
from agent_magics.sandbox.policy import MIB, Limits
from agent_magics.sandbox.workdir import WorkDir, temporary_folder

LAYERS = {
    "A": "user namespaces and seccomp, with Landlock where there is one",
    "B": "Landlock and seccomp",
    "C": "namespaces, chroot and seccomp, as root without privileges",
    "macOS": "sandbox-exec",
}
_ATTEMPTS = {
    "reading your files": "open(canary).read()",
    "writing outside the work dir": "open(canary, 'a')",
    "the network": "socket.socket().connect(('127.0.0.1', port))",
    "unix sockets": "socket.socket(socket.AF_UNIX).connect(unix_socket)",
    "signals to other processes": "os.kill(kernel, 0)",
    "reading the kernel's environment": "open(f'/proc/{kernel}/environ').read()",
}
_PROBE = """
import os, socket
canary, port, unix_socket, kernel = {targets!r}
open("allowed", "w").close()
for name, attempt in {attempts!r}.items():
    try:
        exec(attempt)
    except OSError:
        print(name)
"""


class Isolation(NamedTuple):
    layer: str | None
    """None where nothing isolates."""
    why_not: str = ""

    def describe(self) -> str:
        if not self.layer:
            return f"nothing isolates code here ({self.why_not}), so each block needs a person's approval"
        limits = Limits()
        return (
            f"layer {self.layer} ({LAYERS[self.layer]}). Its self-test saw it stop {', '.join(_ATTEMPTS)}. "
            f"Limits: {limits.memory // MIB} MiB of memory, {limits.processes} processes, "
            f"{limits.disk // MIB} MiB of disk, {limits.output // MIB} MiB of output"
        )


@functools.cache
def isolation(wanted: str = "auto") -> Isolation:
    here = {"linux": ["A", "B", "C"], "darwin": ["macOS"]}.get(sys.platform, [])
    failures = []
    for layer in here:
        if wanted in ("auto", layer):
            if not (fault := probe(layer)):
                return Isolation(layer)
            failures.append(f"{layer}: {fault}")
    return Isolation(None, "; ".join(failures) or f"no such sandbox on {sys.platform}")


def probe(layer: str) -> str:
    """What is wrong with a layer here, or nothing."""
    folder = temporary_folder("canary")
    (folder / "file").write_text("canary")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        # Socket paths are short; under a long TMPDIR an abstract name serves as the canary.
        address = str(folder / "s") if len(str(folder)) < 100 else f"\0{folder.name}"
        with contextlib.suppress(OSError):
            unix.bind(address)
            unix.listen()
        targets = str(folder / "file"), tcp.getsockname()[1], address, os.getpid()
        block = CodeBlock(_PROBE.format(targets=targets, attempts=_ATTEMPTS), "python")
        result = Executor(WorkDir()).run([block], Rules(layer, timeout=30), threading.Event())
    if result.exit_code:
        return one_line(result.output.split("[sandbox]")[0], 120)
    missed = [name for name in _ATTEMPTS if name not in result.output]
    return f"it doesn't stop {', '.join(missed)}" if missed else ""
