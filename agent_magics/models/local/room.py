"""Whether this machine has the memory and the disk for a model."""

from __future__ import annotations

import contextlib
import shutil
import sys
from pathlib import Path

import psutil

from agent_magics.core.errors import ModelError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_SPARE_DISK = 200_000_000


def gigabytes(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def free_memory() -> int:
    """Usable memory in bytes, within any container limit. Windows and macOS free it on demand, so get at least half."""
    memory = psutil.virtual_memory()
    free = memory.available if sys.platform == "linux" else max(memory.available, memory.total // 2)
    for limit in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            free = min(free, int(Path(limit).read_bytes()))
    return int(free)


def check_memory(title: str, needed: int) -> None:
    if (free := free_memory()) < needed:
        raise ModelError(
            f"{title} needs {gigabytes(needed)} of memory, and {gigabytes(free)} is free. "
            "Close other programs and notebooks, or name a smaller model, such as local:small."
        )


def check_disk(title: str, needed: int, folder: Path) -> None:
    if (free := shutil.disk_usage(folder).free) < needed + _SPARE_DISK:
        raise ModelError(
            f"{title} needs {gigabytes(needed + _SPARE_DISK)} of disk in {folder}, and {gigabytes(free)} is free. "
            "Make room, set HF_HOME to a folder on another disk, or name a smaller model, such as local:small."
        )
