"""The folder of one chat in a batch: `DIR/0`, `DIR/1` and so on, each of which starts as a copy of the work dir."""

from __future__ import annotations

import itertools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from agent_magics.core.errors import UsageError
from agent_magics.core.key_files import is_key_file
from agent_magics.sandbox.workdir import WorkDir

MARK = ".agent-magics-row"
"""An empty marker file that distinguishes a row's folder from one of the user's own."""
MOST_FILES, MOST_BYTES = 20_000, 2_000_000_000
"""Limits on the files in the work dir, and on the bytes in all of its copies together."""


def check_room(work_dir: Path, chats: int) -> None:
    size = 0
    for count, path in enumerate(_contents(work_dir), 1):
        size += 0 if path.is_dir() else path.lstat().st_size
        if count > MOST_FILES or size * chats > MOST_BYTES:
            raise UsageError(
                f"Each chat of a batch starts with a copy of {work_dir}, and that is too large for {chats:,} copies: "
                f"the limits are {MOST_FILES:,} files, and {MOST_BYTES // 10**9} GB in all. "
                "Name a smaller --work-dir, or run fewer chats."
            )
    for name in map(str, range(chats)):
        if os.path.lexists(folder := work_dir / name) and not _is_row_folder(folder):
            raise UsageError(
                f"A chat of this batch needs the folder {folder}, which is there already. "
                "Move or delete it, or name another --work-dir."
            )


def open_row_folder(work_dir: WorkDir, name: str, *, goes_on: bool) -> WorkDir:
    """A new chat gets a new copy. The folder that an earlier run left is kept, as `0-earlier-1` and so on."""
    folder = work_dir.path / name
    if folder.is_symlink():
        raise UsageError(f"{folder} is a link, so it can't be a work dir. Remove the link.")
    if goes_on and folder.is_dir():
        return WorkDir(folder)
    try:
        if _is_row_folder(folder):
            names = (folder.with_name(f"{name}-earlier-{number}") for number in itertools.count(1))
            folder.rename(next(free for free in names if not os.path.lexists(free)))
        folder.mkdir()
        (folder / MARK).touch()
        for path in _contents(work_dir.path):
            _copy(path, folder / path.relative_to(work_dir.path), work_dir.path)
    except OSError as error:
        raise UsageError(f"Can't copy {error.filename} for a chat of the batch: {error.strerror}.") from None
    return WorkDir(folder)


def mark(folder: WorkDir) -> None:
    """Writes the marker file again, since code may have deleted it."""
    folder.restore(MARK, b"")


def _is_row_folder(path: Path) -> bool:
    return not path.is_symlink() and os.path.lexists(path / MARK)


def _contents(work_dir: Path) -> Iterator[Path]:
    """The paths to copy, each folder before its contents. Row folders and key files are left out."""
    for parent, folders, files in os.walk(work_dir):
        folders[:] = [name for name in folders if not _is_row_folder(Path(parent, name))]
        yield from (Path(parent, name) for name in folders)
        yield from (path for name in files if not is_key_file(path := Path(parent, name)))


def _copy(path: Path, copy: Path, work_dir: Path) -> None:
    if path.is_symlink():
        if (target := path.resolve()).is_relative_to(work_dir):  # the sandbox can't follow an outward link anyway
            copy.symlink_to(os.path.relpath(target, path.parent))
    elif path.is_dir():
        copy.mkdir()
    elif path.is_file():
        shutil.copy2(path, copy)
