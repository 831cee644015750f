"""Kernels of this interpreter, which many can start side by side."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator

import zmq
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager


class ThisInterpreter(KernelManager):
    @property
    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(
            argv=[sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"], language="python"
        )


@contextlib.contextmanager
def private_address() -> Iterator[dict[str, str]]:
    """KernelManager options for unix sockets. A TCP port is picked before it is bound, so others can take it."""
    with tempfile.TemporaryDirectory() as folder:
        stem = os.path.join(folder, "kernel")
        fits = os.name == "posix" and len(os.fsencode(f"{stem}-1")) < zmq.IPC_PATH_MAX_LEN
        yield {"transport": "ipc", "ip": stem} if fits else {}
