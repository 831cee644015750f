"""Which files of a repository are left out: those that git ignores, git's own, key files and caches."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import pathspec

from agent_magics.core.key_files import is_key_name

# Windows and macOS take several spellings for .git.
_NEVER = re.compile(
    r"(\.git[. ]*|git~1)(:.*)?|__pycache__|\.(pytest_cache|mypy_cache|ruff_cache|ipynb_checkpoints|venv|DS_Store)", re.I
)
_EXCLUDES_FILE = re.compile(r'^\s*excludesfile\s*=\s*"?([^"\n]*?)"?\s*$', re.I | re.M)


class _Patterns:
    """Those of one file. `prefix` is how it spells the repository's folder, and `depth` where its own folder ends."""

    def __init__(self, file: Path, prefix: str = "", depth: int = 0) -> None:
        self._prefix, self._depth, lines = prefix, depth, _text(file).splitlines()
        self._patterns = [one for line in reversed(lines) for one in _compiled(line)]
        self._any = re.compile("|".join(re.sub(r"\(\?P<\w+>", "(?:", regex.pattern) for regex, _ in self._patterns))

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def verdict(self, path: str) -> bool | None:
        """Whether the last pattern that matches ignores the path. A folder's ends in a slash."""
        if self._any.search(own := self._prefix + path[self._depth :]):  # most paths match none, and that is quick
            for regex, ignores in self._patterns:
                if any(_is_about(found, own) for found in regex.finditer(own)):
                    return ignores
        return None


def _is_about(found: re.Match[str], path: str) -> bool:
    """Whether it matches the path itself. A folder that is let in doesn't let in all that it holds."""
    return not found.groupdict().get("ps_d") or found.end("ps_d") == len(path)


def _compiled(line: str) -> Iterator[tuple[re.Pattern[str], bool]]:
    with contextlib.suppress(ValueError, re.error):  # git skips a bad pattern too
        for pattern in pathspec.GitIgnoreSpec.from_lines([line]).patterns:
            if pattern.include is not None and pattern.regex:
                yield pattern.regex, pattern.include


def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", "replace") if file.is_file() else ""
    except OSError:
        return ""


class Ignoring:
    """The rules as they are in the user's folder. A change to the copy's `.gitignore` has no effect on them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        top = next((one for one in (folder, *folder.parents) if (one / ".git").exists()), folder)
        above = {parent / ".gitignore": parent for parent in folder.parents if parent.is_relative_to(top)}
        above |= {top / ".git" / "info" / "exclude": top, _users_excludes(top): top}
        prefixes = {file: "".join(f"{part}/" for part in folder.relative_to(own).parts) for file, own in above.items()}
        outer = [one for file, prefix in prefixes.items() if (one := _Patterns(file, prefix))]
        # The user has named this folder, so a file that ignores all of it doesn't count.
        self._outer = [one for one in outer if top == folder or not one.verdict("")]
        self._in_force: dict[str, list[_Patterns]] = {}

    def _patterns_in(self, folder: str) -> list[_Patterns]:
        """With the innermost first. The folder is "" or ends in a slash."""
        if folder not in self._in_force:
            around = self._patterns_in(folder[: folder.rfind("/", 0, -1) + 1]) if folder else self._outer
            own = _Patterns(self._folder / folder / ".gitignore", depth=len(folder))
            self._in_force[folder] = [own, *around] if own else around
        return self._in_force[folder]

    def skips(self, folder: str, name: str, is_folder: bool) -> bool:
        """Whether an entry is left out of a folder that isn't."""
        if _NEVER.fullmatch(name) or is_key_name(name):
            return True
        for patterns in self._patterns_in(folder):
            if (verdict := patterns.verdict(f"{folder}{name}/" if is_folder else folder + name)) is not None:
                return verdict
        return False

    def leaves_out(self, path: str) -> bool:
        """Whether a file is left out, or any folder above it."""
        parts = PurePosixPath(path).parts
        folders = ["".join(f"{part}/" for part in parts[:depth]) for depth in range(len(parts))]
        return any(self.skips(folder, name, folder != folders[-1]) for folder, name in zip(folders, parts, strict=True))

    def kept(self, root: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """The files and links that aren't left out, in the user's folder or in a copy."""
        for name, entry, is_left_out in self._walk(root):
            if not is_left_out and (entry.is_symlink() or entry.is_file()):
                yield name, entry

    def left_out(self, root: Path) -> list[str]:
        """The names of what is left out. A folder's stands for all that it holds."""
        return [name for name, _, is_left_out in self._walk(root) if is_left_out]

    def _walk(self, root: Path) -> Iterator[tuple[str, os.DirEntry[str], bool]]:
        """It follows no link, and enters no folder that is left out."""
        folders = [""]
        while folders:
            folder = folders.pop()
            with contextlib.suppress(OSError), os.scandir(f"{root}/{folder}") as entries:
                for entry in entries:
                    is_left_out = self.skips(folder, entry.name, is_folder := entry.is_dir(follow_symlinks=False))
                    if is_folder and not is_left_out:
                        folders.append(f"{folder}{entry.name}/")
                    else:
                        yield folder + entry.name, entry, is_left_out


def _users_excludes(top: Path) -> Path:
    """The file of patterns that the user's settings for git name."""
    own = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")
    configs = (own / "config", Path.home() / ".gitconfig", top / ".git" / "config")
    named = [name for config in configs for name in _EXCLUDES_FILE.findall(_text(config))]
    return top / os.path.expanduser(named[-1]) if named else own / "ignore"
