"""Keeps multiprocessing's semaphores out of /dev/shm, which layer B shares with the host and so can't grant."""

from __future__ import annotations

import contextlib
import os
from typing import Any

_SIZE = 64  # room for a sem_t


def _install(folder: str) -> None:
    import _multiprocessing
    import ctypes
    import mmap

    native: Any = _multiprocessing.SemLock

    def path_of(name: str) -> str:
        return os.path.join(folder, "semaphore-" + name.strip("/"))

    def attach(cls: Any, kind: int, most: int, name: str, first_value: int | None) -> Any:
        with open(path_of(name), "r+b" if first_value is None else "x+b") as file:
            os.ftruncate(file.fileno(), _SIZE)
            memory = mmap.mmap(file.fileno(), _SIZE)
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        if first_value is not None:
            ctypes.CDLL(None).sem_init(ctypes.c_void_p(address), 1, ctypes.c_uint(first_value))
        # Given no name, `_rebuild` takes the handle as it is, without opening anything.
        lock = native.__dict__["_rebuild"](cls, address, kind, most, None)
        lock.memory, lock.name = memory, name
        return lock

    def remove(name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path_of(name))

    class SemLock(native):  # type: ignore[misc]
        name = None

        def __new__(cls, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> Any:
            lock = attach(cls, kind, maxvalue, name, value)
            if unlink:
                remove(name)
                lock.name = None
            return lock

        @classmethod
        def _rebuild(cls, handle: int, kind: int, maxvalue: int, name: str) -> Any:
            return attach(cls, kind, maxvalue, name, None)

    vars(_multiprocessing).update(SemLock=SemLock, sem_unlink=remove)


if "AGENT_MAGICS_SEMAPHORES" in os.environ:
    _install(os.environ["AGENT_MAGICS_SEMAPHORES"])
