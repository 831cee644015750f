"""Removes the links that generated code leaves pointing out of its work dir.

The sandbox can't follow such a link, but the kernel and the user's own programs can, and would read a private file.
"""

from __future__ import annotations

import contextlib
import json
import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

import platformdirs

from agent_magics.core.files import write_atomically
from agent_magics.core.ids import new_id

FORMAT = 1


def _pending_folder() -> Path:
    return platformdirs.user_cache_path("agent_magics") / "running-blocks"


@contextlib.contextmanager
def kept_inside(work_dir: Path, *, outlives_kernel: bool) -> Iterator[list[str]]:
    """Removes outward links made during the `with` block, however it ends. Their names go in the yielded list."""
    own, removed = dict(_outward_links(work_dir)), list[str]()
    marker = _pending_folder() / f"{os.getpid()}-{new_id()}.json"
    if outlives_kernel:  # so that another kernel can clear up, should this one be killed
        with contextlib.suppress(ValueError):  # the cache folder is read-only
            write_atomically(marker, json.dumps({"format": FORMAT, "work_dir": str(work_dir), "own": own}))
    try:
        yield removed
    finally:
        removed += _remove_new(work_dir, own)
        with contextlib.suppress(OSError):
            marker.unlink()


def clear_up_after_killed_kernels() -> None:
    with contextlib.suppress(OSError):
        for name in os.listdir(_pending_folder()):
            import psutil

            with contextlib.suppress(OSError, ValueError, LookupError):
                if not psutil.pid_exists(int(name.partition("-")[0])):
                    stored = json.loads((marker := _pending_folder() / name).read_bytes())
                    _remove_new(Path(stored["work_dir"]), stored["own"])
                    marker.unlink()


def _remove_new(work_dir: Path, own: Mapping[str, str]) -> list[str]:
    """Removes outward links other than the user's `own`. It repeats, since removing one can redirect another."""
    removed: list[str] = []
    while new := [link for link, target in _outward_links(work_dir) if own.get(link) != target]:
        for link in new:
            _open_up(os.path.dirname(link))
            with contextlib.suppress(FileNotFoundError):  # a concurrent chat removed it first
                os.unlink(link)
            removed.append(os.path.relpath(link, work_dir))
    return removed


def _outward_links(work_dir: Path) -> Iterator[tuple[str, str]]:
    for link in _links(work_dir):
        with contextlib.suppress(FileNotFoundError):
            # Check the unresolved target too: /proc/self/cwd resolves differently for each process that reads it.
            as_spelt = os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(link)))
            target = _target(link)
            if not (Path(as_spelt).is_relative_to(work_dir) and Path(target).is_relative_to(work_dir)):
                yield link, f"{as_spelt}\n{target}"


def _target(link: str) -> str:
    """A link's resolved target, or "" if it can't be resolved, as when the path is too long."""
    try:
        return os.path.realpath(link, strict=True)
    except (FileNotFoundError, NotADirectoryError):
        return os.path.realpath(link)
    except (OSError, RecursionError):
        return ""


def _links(work_dir: Path) -> Iterator[str]:
    folders = [str(work_dir)]
    while folders:
        if not os.access(folder := folders.pop(), os.R_OK | os.X_OK):
            _open_up(folder)
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink():
                    yield entry.path
                elif entry.is_dir():
                    folders.append(entry.path)


def _open_up(folder: str) -> None:
    """Restores the owner's permissions on a folder, which generated code can take away."""
    with contextlib.suppress(OSError):
        os.chmod(folder, stat.S_IMODE(os.lstat(folder).st_mode) | stat.S_IRWXU)
