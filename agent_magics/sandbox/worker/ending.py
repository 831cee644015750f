"""Flushes and closes a block's files as Python's shutdown would. A real shutdown takes longer than most blocks."""

from __future__ import annotations

import atexit
import contextlib
import gc
import io
import os
import sys
import threading
import types
import weakref


def forget_servers_exit_functions() -> None:
    """Clears the fork server's exit handlers, but keeps logging and `weakref.finalize` working for the block."""
    atexit._clear()
    if logging := sys.modules.get("logging"):
        atexit.register(logging.shutdown)
    weakref.finalize._registry.clear()  # type: ignore[attr-defined]
    weakref.finalize._registered_with_atexit = False  # type: ignore[attr-defined]


def finish_as_python_would(main: types.ModuleType) -> None:
    with contextlib.suppress(Exception):
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
    _each_open_file("flush")  # in a reference cycle, a raw file could be closed before its buffer
    here = os.getcwd() + os.sep
    own = [
        one for one in list(sys.modules.values()) if str(getattr(one, "__dict__", {}).get("__file__")).startswith(here)
    ]
    for module in (main, *own):
        for name in reversed([name for name in vars(module) if not name.startswith("__")]):
            vars(module).pop(name, None)
    gc.collect()
    _each_open_file("close")
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def _each_open_file(method: str) -> None:
    """Calls `method` on the block's open files, wrappers first. The server's objects are frozen, so gc skips them."""
    database = getattr(sys.modules.get("sqlite3"), "Connection", ())
    kinds = (
        (io.TextIOWrapper, io.BufferedIOBase, database) if method == "close" else (io.TextIOWrapper, io.BufferedWriter)
    )
    objects = gc.get_objects()
    fitting = {kind for kind in {*map(type, objects)} if issubclass(kind, kinds)}
    files = [one for one in objects if type(one) in fitting] if fitting else []
    standard = [part for one in (sys.stdout, sys.stderr) for part in (one, getattr(one, "buffer", None))]
    for file in sorted(files, key=lambda one: (not isinstance(one, io.TextIOWrapper), type(one).__module__ == "_io")):
        if not any(file is stream for stream in standard):
            with contextlib.suppress(Exception):
                getattr(file, method)()
