"""Measures what a block's processes use, for the limits that the operating system can't enforce."""

from __future__ import annotations

import contextlib
import os

import psutil

from agent_magics.sandbox.policy import Policy

_SMALLEST_FILE = 4096  # so that a flood of empty files counts too
UNKNOWN = 1 << 40


def disk_usage(folders: list[str]) -> int:
    total, pending = 0, list(folders)
    while pending:
        try:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    with contextlib.suppress(FileNotFoundError):
                        total += max(entry.stat(follow_symlinks=False).st_size, _SMALLEST_FILE)
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError:
            total += UNKNOWN  # a folder that can't be listed could hide anything
    return total


def _deleted_but_open(processes: list[psutil.Process]) -> int:
    sizes = {}
    for process in processes:
        with contextlib.suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as descriptors:
            for descriptor in descriptors:
                status = descriptor.stat()
                if status.st_nlink == 0:
                    sizes[status.st_dev, status.st_ino] = status.st_size
    return sum(sizes.values())


def _memory(processes: list[psutil.Process], *, exact: bool) -> int:
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            size = process.memory_info().rss
            if exact:  # slower, but counts the pages that forks share only once
                with contextlib.suppress(psutil.AccessDenied):
                    size = getattr(process.memory_full_info(), "pss", size)
            total += size
    return total


def exceeded(policy: Policy) -> str:
    """The name of a limit that this process's descendants are past, or nothing."""
    processes = psutil.Process().children(recursive=True)
    if len(processes) > policy.processes:
        return "processes"
    if all(_memory(processes, exact=exact) > policy.memory for exact in (False, True)):
        return "memory"
    if disk_usage(policy.writable) + _deleted_but_open(processes) > policy.disk_ceiling:
        return "disk"
    return ""
