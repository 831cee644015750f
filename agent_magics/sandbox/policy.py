"""What one process may do. The kernel writes it and the worker enforces it."""

from __future__ import annotations

from typing import NamedTuple

OUTPUT_CHARS = 20_000
MIB = 1 << 20


class Limits(NamedTuple):
    memory: int = 4096 * MIB
    processes: int = 128
    disk: int = 1024 * MIB
    output: int = 32 * MIB


class Policy(NamedTuple):
    layer: str
    """A, B, C, macOS or off."""
    work_dir: str
    writable: list[str]
    readable: list[str]
    new_root: str
    """An empty folder on which layers A and C build their file system."""
    network: bool
    environment: dict[str, str]
    memory: int
    processes: int
    file_size: int
    disk_ceiling: int
    landlock_abi: int
    """The newest Landlock version to use; lower than the kernel's only to test older kernels' paths."""
    kernel_pid: int
