"""A repository's files as they were when a run began."""

from __future__ import annotations

import functools
import hashlib
import os
import stat
from pathlib import Path

from agent_magics.core import limits
from agent_magics.core.changes import EXECUTABLE, LINK, PLAIN, Content
from agent_magics.core.errors import MissingFileError, UsageError
from agent_magics.sandbox.repo.ignoring import Ignoring

_READING = os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


def mode_of(status: os.stat_result) -> str:
    return LINK if stat.S_ISLNK(status.st_mode) else EXECUTABLE if status.st_mode & stat.S_IXUSR else PLAIN


def content_of(path: str, status: os.stat_result) -> Content:
    """Reads a file, or a link's target. `status` is from `lstat`."""
    if stat.S_ISLNK(status.st_mode):
        return Content(LINK, os.fsencode(os.readlink(path)))
    descriptor = os.open(path, _READING)
    try:
        return Content(mode_of(status), os.read(descriptor, status.st_size))
    finally:
        os.close(descriptor)


def leads_out(folder: Path, name: str, ignoring: Ignoring) -> bool:
    """Whether a link leads out of the folder, as it is spelt or in the end, or to something that is left out."""
    target, real = os.readlink(folder / name), Path(os.path.realpath(folder / name))
    as_spelt = os.path.normpath(os.path.join(os.path.dirname(name), target))
    if os.path.isabs(target) or as_spelt.split(os.sep)[0] == ".." or not real.is_relative_to(folder):
        return True
    inside = real.relative_to(folder).as_posix()
    return ignoring.leaves_out(inside) or (real != folder and real.is_dir() and ignoring.leaves_out(f"{inside}/?"))


class Snapshot:
    """It holds the bytes too, so a diff is right whatever the user does to the folder meanwhile."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise MissingFileError(f"--repo: there is no folder {folder}. Check the name.")
        self.folder, self.ignoring = folder, Ignoring(folder)
        self.files: dict[str, Content] = {}
        try:
            for name, (path, status) in self._listed().items():
                self.files[name] = content_of(path, status)
        except OSError as error:
            raise UsageError(f"--repo: can't read {error.filename}: {error.strerror}. Add it to .gitignore.") from None

    def _listed(self) -> dict[str, tuple[str, os.stat_result]]:
        found, size = {}, 0
        for name, entry in self.ignoring.kept(self.folder):
            if entry.is_symlink() and leads_out(self.folder, name, self.ignoring):
                continue
            found[name] = entry.path, (status := entry.stat(follow_symlinks=False))
            if (size := size + status.st_size) > limits.REPOSITORY_BYTES or len(found) > limits.REPOSITORY_FILES:
                raise UsageError(
                    f"--repo: {self.folder} has over {limits.REPOSITORY_FILES:,} files or "
                    f"{limits.REPOSITORY_BYTES // 10**6} MB. Name a smaller folder, or add large ones to .gitignore."
                )
        return found

    @functools.cached_property
    def fingerprint(self) -> str:
        """Equal on any machine. It leaves out notebooks, since the one that runs the chat may be among them."""
        found = hashlib.sha256()
        for name in sorted(name for name in self.files if not name.endswith(".ipynb")):
            data = self.files[name].data
            found.update(b"%b\0%d\0%b" % (name.encode(errors="replace"), len(data), data))
        return found.hexdigest()[:16]
