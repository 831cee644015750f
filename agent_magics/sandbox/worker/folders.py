"""Measures and removes folders, whatever generated code has done to their depth or permissions."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess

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


def remove_tree(folder: str) -> None:
    if os.name == "nt":
        shutil.rmtree(folder, ignore_errors=True)
        return
    # shutil.rmtree gives up on folders that are nested a thousand deep, or that their owner may not list.
    for command in (["chmod", "-R", "u+rwX", folder], ["rm", "-rf", folder]):
        subprocess.run(command, env={"PATH": os.defpath}, stderr=subprocess.DEVNULL, check=False)
