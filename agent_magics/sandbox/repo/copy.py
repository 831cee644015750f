"""The copy of a repository that a chat works on. It is always the snapshot with the chat's changes."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from agent_magics.core import limits
from agent_magics.core.changes import EXECUTABLE, LINK, Content, FileChange, version_of
from agent_magics.core.redaction import clean
from agent_magics.sandbox.executor import Executor
from agent_magics.sandbox.repo.applying import is_genuine
from agent_magics.sandbox.repo.diffs import change_between, masked
from agent_magics.sandbox.repo.snapshot import Snapshot, content_of, leads_out
from agent_magics.sandbox.workdir import WorkDir, is_inside_name
from agent_magics.sandbox.worker.folders import remove_tree

Collected: TypeAlias = tuple[tuple[FileChange, ...], dict[str, str]]
_ALL_OR_NONE = "a command's changes are kept only all together"
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


class Stamp(NamedTuple):
    """Something of a file that any change to it changes."""

    changed: int
    modified: int
    size: int
    mode: int

    @classmethod
    def of(cls, status: os.stat_result) -> Stamp:
        return cls(status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_mode)


class Copy:
    def __init__(self, snapshot: Snapshot, changes: Sequence[FileChange], command: str = "") -> None:
        """`changes` were made in an earlier run or chat. `command` is the one that must pass."""
        self._snapshot, self._command = snapshot, command
        self.files = dict(snapshot.files)
        """What the copy holds, but for files that are left out."""
        self.outdated: list[str] = []
        """The files whose earlier changes no longer fit, since the user has changed them too."""
        self._settled: list[FileChange] = []
        self._left_out: dict[str, Stamp] = {}
        for change in changes:
            self._take_over(change)
        self.work_dir = WorkDir()
        self._fill()
        self._executor: Executor | None = None

    @property
    def executor(self) -> Executor:
        """It is made for the first command, since it starts by measuring every file."""
        self._executor = self._executor or Executor(self.work_dir, self._in_copy)
        return self._executor

    def _in_copy(self, path: str) -> str | None:
        """The copy's own version of a package or folder of the user's, if it has one."""
        if not (real := Path(path).resolve()).is_relative_to(self._snapshot.folder):
            return None
        name = real.relative_to(self._snapshot.folder)
        is_left_out = self.leaves_out((name / "?" if real.is_dir() else name).as_posix())
        return None if is_left_out else str(self.work_dir.path / name)

    def remove(self) -> None:
        if self._executor:
            self._executor.remove_files()
        else:
            remove_tree(str(self.work_dir.path))

    def _take_over(self, change: FileChange) -> None:
        old = self.files.get(change.path)
        if is_genuine(change, old, self._snapshot.ignoring):
            self._set(change.path, change.applied_to(old))
            return
        self._settled.append(FileChange(change.path, version_of(old), version_of(old)))
        self.outdated += [change.path] if version_of(old) != change.after else []

    def _set(self, path: str, content: Content | None) -> None:
        self.files.pop(path, None)
        self.files |= {path: content} if content else {}

    def _fill(self) -> None:
        """Links come last, so that nothing is written through one. No code has run here yet."""
        root = self.work_dir.path
        for folder in sorted({name.rpartition("/")[0] for name in self.files}):
            os.makedirs(f"{root}/{folder}", exist_ok=True)
        for name, (mode, data) in self.files.items():
            if mode != LINK:
                descriptor = os.open(f"{root}/{name}", _WRITING, 0o755 if mode == EXECUTABLE else 0o644)
                try:
                    while data:
                        data = data[os.write(descriptor, data) :]
                finally:
                    os.close(descriptor)
        for name, (mode, data) in self.files.items():
            if mode == LINK:
                os.symlink(os.fsdecode(data), root / name)

    def leaves_out(self, name: str) -> bool:
        return self._snapshot.ignoring.leaves_out(name)

    def stamps(self) -> dict[str, Stamp]:
        entries = self._snapshot.ignoring.kept(self.work_dir.path)
        return {name: Stamp.of(entry.stat(follow_symlinks=False)) for name, entry in entries}

    def remove_left_out(self) -> list[str]:
        """Deletes what commands have made that no diff can hold. Gives its names, without caches."""
        names = self._snapshot.ignoring.left_out(self.work_dir.path)
        for path in (self.work_dir.path / name for name in names):
            if path.is_dir() and not path.is_symlink():
                remove_tree(str(path))
            else:
                path.unlink()
        return sorted(name for name in names if not name.endswith(("__pycache__", "_cache")))

    def touched_since(self, before: Mapping[str, Stamp]) -> list[str]:
        now = self.stamps()
        return sorted(name for name in before.keys() | now.keys() if before.get(name) != now.get(name))

    def collect_since(self, before: Mapping[str, Stamp]) -> Collected:
        """Collects what a command has changed. Unlike an edit, it may have moved files to places that are left out."""
        earlier, self._left_out = self._left_out, dict(self._stamps_of_left_out())
        return self.collect(self.touched_since(before), self._left_out.items() - earlier.items())

    def collect(self, names: Collection[str], newly_left_out: Collection[tuple[str, Stamp]] = ()) -> Collected:
        """The changes to those files or, if no diff can hold one of them, why each was undone.

        It is all or none, since half of a move would delete the user's file.
        """
        settled, self._settled = self._settled, []
        found = {name: self._read(name) for name in names}
        new = {name: content for name, content in found.items() if content != self.files.get(name)}
        if len(new) > limits.CHANGED_FILES:
            new = dict.fromkeys(new, f"one command may change {limits.CHANGED_FILES:,} files")
        refused = {name: why for name, why in new.items() if isinstance(why, str)}
        refused |= self._moved_out([name for name, content in new.items() if content is None], newly_left_out)
        kept = {name: content for name, content in new.items() if not isinstance(content, str)}
        changes = [change_between(name, self._snapshot.files.get(name), kept[name], self._command) for name in kept]
        refused |= {change.path: "it holds a key" for change in changes if _holds_key(change)}
        if refused:
            self.undo(new)
            return tuple(settled), refused | {name: _ALL_OR_NONE for name in new if name not in refused}
        for name, content in kept.items():
            self._set(name, content)
        return (*settled, *changes), {}

    def _moved_out(self, deleted: Sequence[str], newly_left_out: Collection[tuple[str, Stamp]]) -> dict[str, str]:
        """Why each of the deleted files counts as moved: its name or its bytes are new in a place that is left out."""
        by_name = {name.rpartition("/")[2]: name for name in deleted}
        by_data = {self.files[name].data: name for name in deleted if self.files[name].data}
        sizes, moved = set(map(len, by_data)), {}
        for place, stamp in newly_left_out:
            data = self.work_dir.read(place, stamp.size) if stamp.size in sizes else None
            if name := by_data.get(data or b"") or by_name.get(place.rpartition("/")[2]):
                moved[name] = f"it was moved to {clean(place)}, which is no part of the project"
        return moved

    def _stamps_of_left_out(self) -> Iterator[tuple[str, Stamp]]:
        root = self.work_dir.path
        for top in (root / name for name in self._snapshot.ignoring.left_out(root)):
            for path in [top] if top.is_symlink() else [top, *top.rglob("*")]:
                with contextlib.suppress(OSError):
                    if stat.S_ISREG((status := path.lstat()).st_mode):
                        yield path.relative_to(root).as_posix(), Stamp.of(status)

    def _read(self, name: str) -> Content | str | None:
        """What the copy has under that name, or why that can't be a change."""
        path = self.work_dir.path / name
        if not is_inside_name(name) or clean(name) != name or "\\" in name:
            return "not every computer can have that name"
        if path.parent.resolve() != path.parent or not (path.is_symlink() or path.is_file()):
            return None
        if path.is_symlink() and leads_out(self.work_dir.path, name, self._snapshot.ignoring):
            return "it is a link to something that is no part of the project"
        if (status := path.lstat()).st_size > limits.CHANGED_FILE_BYTES:
            old = self.files.get(name)
            is_same = old and len(old.data) == status.st_size and content_of(str(path), status) == old
            return old if is_same else f"it has over {limits.CHANGED_FILE_BYTES:,} bytes"
        try:
            return content_of(str(path), status)
        except OSError:
            return "it can't be read"

    def undo(self, names: Collection[str]) -> None:
        """Makes those files as the changes so far leave them."""
        for path in (self.work_dir.path / name for name in names):
            if path.parent.resolve() == path.parent and (path.is_symlink() or path.is_file()):
                path.unlink()
        for name in (name for name in names if name in self.files):
            (mode, data), path = self.files[name], self.work_dir.path / name
            with contextlib.suppress(OSError):  # something else has taken the place of its folder
                if path.resolve() == path and path.is_dir():
                    remove_tree(str(path))
                self.work_dir.create(name, mode=0o755 if mode == EXECUTABLE else 0o644).close()
                path.write_bytes(data)
                if mode == LINK:
                    path.unlink()
                    path.symlink_to(os.fsdecode(data))


def _holds_key(change: FileChange) -> bool:
    return any(masked(text) != text for text in (one.data.decode(errors="replace") for one in change.splices))
