"""Writes a chat's changes to the user's folder: all of them, or none."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from agent_magics.core.changes import EXECUTABLE, LINK, PLAIN, Content, FileChange, version_of
from agent_magics.core.errors import MissingFileError, UsageError, one_line
from agent_magics.core.redaction import clean
from agent_magics.sandbox.repo.diffs import unified
from agent_magics.sandbox.repo.ignoring import Ignoring
from agent_magics.sandbox.repo.snapshot import content_of, leads_out, mode_of
from agent_magics.sandbox.workdir import is_inside_name


def is_genuine(change: FileChange, old: Content | None, ignoring: Ignoring) -> bool:
    """Whether the change is to this content, and does just what its diff shows. A recording may hold anything."""
    if not _may_be_written(change.path, ignoring) or version_of(old) != change.before:
        return False
    new = change.applied_to(old)
    is_whole = version_of(new) == change.after and (not new or new.mode in (PLAIN, EXECUTABLE, LINK))
    return is_whole and unified(change.path, old, new) == clean(change.diff)


def _may_be_written(name: str, ignoring: Ignoring) -> bool:
    is_plain = is_inside_name(name) and "\\" not in name and PurePosixPath(name).as_posix() == name
    return is_plain and not ignoring.leaves_out(name)


def apply(folder: Path, changes: Sequence[FileChange]) -> list[str]:
    """Gives the names of the files that it changed. One that is as the diff leaves it already isn't among them."""
    if not folder.is_dir():
        raise MissingFileError(f"There is no folder {folder}, so nothing was applied.")
    ignoring = Ignoring(folder)
    try:
        wanted = _checked(folder, changes, ignoring)
        if wanted:
            _write(folder, wanted, ignoring)
    except OSError as error:
        raise UsageError(f"Nothing was applied, since {error.filename} can't be changed: {error.strerror}.") from None
    return list(wanted)


def _checked(folder: Path, changes: Sequence[FileChange], ignoring: Ignoring) -> dict[str, Content | None]:
    if barred := [change.path for change in changes if not _may_be_written(change.path, ignoring)]:
        raise UsageError(
            f"Nothing was applied, since git ignores {_listed(barred)}, or it is a key file, git's own or outside "
            f"{folder}. Run the chat again."
        )
    present = {change.path: _present(folder, change.path) for change in changes}
    left = [change for change in changes if version_of(present[change.path]) != change.after]
    if changed := [change.path for change in left if version_of(present[change.path]) != change.before]:
        raise UsageError(
            f"Nothing was applied, since {_listed(changed)} changed in {folder} meanwhile. "
            "Undo that, or run the chat again."
        )
    if forged := [change.path for change in left if not is_genuine(change, present[change.path], ignoring)]:
        raise UsageError(f"Nothing was applied, since the change to {_listed(forged)} is not what its diff shows.")
    return {change.path: change.applied_to(present[change.path]) for change in left}


def _listed(names: Sequence[str]) -> str:
    return one_line(", ".join(names), 200)


def _present(folder: Path, name: str) -> Content | None:
    """What is reached only through a link isn't there."""
    path = folder / name
    is_there = path.parent.resolve() == path.parent and (path.is_symlink() or path.is_file())
    return content_of(str(path), path.lstat()) if is_there else None


def _write(folder: Path, wanted: Mapping[str, Content | None], ignoring: Ignoring) -> None:
    """New files are written aside first. Each step after that is a rename, and is taken back if a later one fails."""
    inward = _inward_links(folder, ignoring, wanted) - wanted.keys()
    aside = Path(tempfile.mkdtemp(prefix=".applying-", dir=folder))
    drafts = {name: aside / f"new-{place}" for place, name in enumerate(wanted)}
    undoing = contextlib.ExitStack()
    try:
        for name, content in wanted.items():
            if content:
                _draft(drafts[name], content, folder / name)
        for name in (name for name in wanted if _present(folder, name)):
            _move(folder / name, drafts[name].with_suffix(".old"), undoing)
        for name in (name for name, content in wanted.items() if not content):
            _remove_empty_folders(folder, name, undoing)
        for name in (name for name, content in wanted.items() if content):
            _make_room(folder, name, undoing)
            _move(drafts[name], folder / name, undoing)
        links = inward | {name for name, content in wanted.items() if content and content.mode == LINK}
        if outward := sorted(name for name in links if leads_out(folder, name, ignoring)):
            raise UsageError(f"Nothing was applied, since the link {_listed(outward)} would lead out of the project.")
    except BaseException:
        undoing.close()  # if this fails too, the old files are still in the folder aside
        shutil.rmtree(aside, ignore_errors=True)
        raise
    shutil.rmtree(aside, ignore_errors=True)


def _inward_links(folder: Path, ignoring: Ignoring, wanted: Mapping[str, Content | None]) -> set[str]:
    """The links that stay inside for now. A new link may redirect them."""
    if not any((content and content.mode == LINK) or (folder / name).is_symlink() for name, content in wanted.items()):
        return set()
    links = (name for name, entry in ignoring.kept(folder) if entry.is_symlink())
    return {name for name in links if not leads_out(folder, name, ignoring)}


def _draft(draft: Path, content: Content, target: Path) -> None:
    """The file keeps the permissions of the one that it replaces, but for a change of its mode in the diff."""
    if content.mode == LINK:
        draft.symlink_to(os.fsdecode(content.data))
        return
    with draft.open("xb") as file:
        file.write(content.data)
        file.flush()
        os.fsync(file.fileno())
    status = (target if target.is_file() and not target.is_symlink() else draft).stat()
    bits = status.st_mode & 0o777
    if mode_of(status) != content.mode:
        bits = bits | (bits & 0o444) >> 2 | stat.S_IXUSR if content.mode == EXECUTABLE else bits & 0o666
    draft.chmod(bits)


def _move(source: Path, target: Path, undoing: contextlib.ExitStack) -> None:
    undoing.callback(lambda: os.path.lexists(target) and target.rename(source))  # first, since an interrupt may come
    source.rename(target)


def _remove_empty_folders(folder: Path, name: str, undoing: contextlib.ExitStack) -> None:
    for parent in (folder / one for one in PurePosixPath(name).parents[:-1]):
        with contextlib.suppress(OSError):
            mode = stat.S_IMODE(parent.lstat().st_mode)
            parent.rmdir()
            undoing.callback(parent.mkdir, mode)


def _make_room(folder: Path, name: str, undoing: contextlib.ExitStack) -> None:
    """Makes the folders above a new file. Whatever else is in its way is the user's, and stays."""
    for path in (folder / one for one in reversed(PurePosixPath(name).parents[:-1])):
        if not os.path.lexists(path):
            path.mkdir()
            undoing.callback(path.rmdir)
        elif path.is_symlink() or not path.is_dir():
            raise UsageError(f"Nothing was applied, since {path} is in the way of {name}. Move it.")
    if os.path.lexists(folder / name):
        raise UsageError(f"Nothing was applied, since {folder / name} is in the way. Move it.")
