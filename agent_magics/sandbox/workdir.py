"""A folder that generated code controls. Nothing here follows a link that the code may have planted."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import BinaryIO, TypeAlias

from agent_magics.core import limits
from agent_magics.core.errors import SandboxError, UsageError
from agent_magics.core.parts import File
from agent_magics.core.redaction import clean, holds_key
from agent_magics.sandbox.worker.folders import remove_tree

Snapshot: TypeAlias = dict[str, tuple[int, int]]
MOST_FILES_LISTED = 200
# Windows has neither descriptors for folders nor isolation, so plain paths lose nothing there.
_BY_DESCRIPTOR = os.open in os.supports_dir_fd
_CAREFUL = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_ever_used: set[Path] = set()


@functools.cache
def _root_of(process: int) -> Path:
    root = Path(tempfile.mkdtemp(prefix="agent-magics-")).resolve()
    atexit.register(lambda: remove_tree(str(root)) if os.getpid() == process else None)
    return root


def temporary_root() -> Path:
    """This process's temporary folder for generated code, removed at exit. A forked child has its own."""
    root = _root_of(os.getpid())
    root.mkdir(mode=0o700, parents=True, exist_ok=True)  # systems clear out old temporary files
    if root.is_symlink() or (hasattr(os, "geteuid") and root.stat().st_uid != os.geteuid()):
        raise SandboxError(f"Somebody else has replaced the temporary folder {root}. Restart the kernel.")
    return root


def temporary_folder(prefix: str) -> Path:
    return Path(tempfile.mkdtemp(prefix=f"{prefix}-", dir=temporary_root()))


def is_inside_name(name: str) -> bool:
    """Whether a relative name stays inside its folder on every platform."""
    paths = PurePosixPath(name), PureWindowsPath(name)
    return "\0" not in name and all(path.parts and not path.anchor and ".." not in path.parts for path in paths)


def check_work_dir(path: str | os.PathLike[str]) -> Path:
    folder = Path(path).expanduser().resolve()
    if folder == Path(folder.anchor) or Path.home().resolve().is_relative_to(folder):
        raise UsageError(
            f"The work dir {os.fspath(path)!r} would open your home folder or the whole disk to generated code. "
            "Name a folder of its own, such as 'work'."
        )
    if Path(tempfile.gettempdir()).resolve().is_relative_to(folder):
        raise UsageError(f"The work dir {os.fspath(path)!r} holds the sandbox's own files. Name a folder inside it.")
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"The work dir {os.fspath(path)!r} is a file. Name a folder.")
    return folder


def leaves_work_dir(path: Path) -> bool:
    """Whether the path follows a link out of a folder in which generated code may have planted it."""
    inside = [real for parent in path.absolute().parents if (real := parent.resolve()) in _ever_used]
    return any(not path.resolve().is_relative_to(folder) for folder in inside)


class WorkDir:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = temporary_folder("work") if path is None else check_work_dir(path)
        self.is_temporary = self.path.is_relative_to(temporary_root())
        self.copies: dict[str, dict[str, list[int]]] = {}
        """What `--files` has put into a temporary folder."""
        self._restored: dict[str, bytes] = {}
        self.versions: dict[str, bytes] = {}
        """The latest content of the small files that code made here, from which a fork can start."""
        self.chats: set[str] = set()
        """The ids of the chats whose files it holds."""
        _ever_used.add(self.path)
        self.check()

    def check(self) -> None:
        temporary_root()
        if self.path.resolve() != self.path:
            raise UsageError(f"The work dir {self.path} has been replaced by a link. Remove the link.")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Can't make the work dir {self.path}: {error.strerror}.") from None

    @contextlib.contextmanager
    def _parent(self, name: str, create: bool) -> Iterator[tuple[int | None, str]]:
        if not is_inside_name(name):
            raise PermissionError(f"{name!r} is outside the work dir")
        *folders, leaf = PurePosixPath(name).parts
        if not _BY_DESCRIPTOR:
            if create:
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            yield None, str(self.path / name)
            return
        with contextlib.ExitStack() as opened:
            parent = os.open(self.path, os.O_DIRECTORY | _CAREFUL)
            opened.callback(os.close, parent)
            for folder in folders:
                if create:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(folder, dir_fd=parent)
                parent = os.open(folder, os.O_DIRECTORY | _CAREFUL, dir_fd=parent)
                opened.callback(os.close, parent)
            yield parent, leaf

    def open(self, name: str) -> BinaryIO:
        with self._parent(name, create=False) as (parent, leaf):
            descriptor = os.open(leaf, os.O_RDONLY | _CAREFUL, dir_fd=parent)
        if not _is_plain(os.fstat(descriptor)):
            os.close(descriptor)
            raise PermissionError(f"{name!r} is not a plain file")
        return open(descriptor, "rb")

    def create(self, name: str, *, replace: bool = True, mode: int | None = None) -> BinaryIO:
        with self._parent(name, create=True) as (parent, leaf):
            if replace:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(leaf, dir_fd=parent)
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | _CAREFUL
            descriptor = os.open(leaf, flags, 0o666, dir_fd=parent)
        if mode is not None and _BY_DESCRIPTOR:
            os.fchmod(descriptor, mode)
        return open(descriptor, "wb")

    def read(self, name: str, limit: int) -> bytes | None:
        """A file's bytes, or None if it is missing, larger than the limit or not a plain file."""
        try:
            with self.open(name) as file:
                return file.read(limit) if os.fstat(file.fileno()).st_size <= limit else None
        except OSError:
            return None

    def write(self, name: str, data: bytes, *, replace: bool = True) -> None:
        with self.create(name, replace=replace) as file:
            file.write(data)

    def restore(self, name: str, data: bytes) -> bool:
        """Writes a recorded file, over nothing but an earlier version from the same recording."""
        present = self.read(name, limits.EMBEDDED_FILE_BYTES)
        try:
            if present != data:
                self.write(name, data, replace=present is not None and present == self._restored.get(name))
        except OSError:
            return False
        self._restored[name] = data
        self.versions[name] = data
        return True

    def snapshot(self) -> Snapshot:
        found: Snapshot = {}
        folders = [""]
        while folders:
            prefix = folders.pop()
            with contextlib.suppress(OSError), os.scandir(self.path / prefix) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        if entry.name != "__pycache__" and not entry.name.startswith("."):
                            folders.append(f"{prefix}{entry.name}/")
                    elif _is_plain(status := entry.stat(follow_symlinks=False)):
                        found[prefix + entry.name] = status.st_mtime_ns, status.st_size
        return found

    def changes(self, before: Snapshot) -> tuple[File, ...]:
        now = self.snapshot()
        changed = [name for name in now if now[name] != before.get(name)]
        names = sorted(name for name in changed if is_inside_name(name) and clean(name) == name)
        files, room = [], limits.EMBEDDED_BYTES_PER_RESULT
        for name in names[:MOST_FILES_LISTED]:
            data = self.read(name, min(room, limits.EMBEDDED_FILE_BYTES))
            if data and holds_key(data):
                data = None
            room -= len(data or b"")
            files.append(File(name, now[name][1], data))
            self.versions.pop(name, None)
            self.versions |= {} if data is None else {name: data}
        return tuple(files)

    def copy(self, names: Collection[str]) -> WorkDir:
        twin = WorkDir()
        for name in self.snapshot().keys() & set(names):
            with contextlib.suppress(PermissionError), self.open(name) as old, twin.create(name) as new:
                shutil.copyfileobj(old, new)
        return twin


def _is_plain(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and status.st_nlink <= 1
