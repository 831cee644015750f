"""Files and variables that the user hands to generated code."""

from __future__ import annotations

import contextlib
import filecmp
import functools
import hashlib
import json
import os
import shutil
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import platformdirs

from agent_magics.core import tables
from agent_magics.core.errors import MissingFileError, UsageError, one_line
from agent_magics.core.files import write_atomically
from agent_magics.core.key_files import is_key_file
from agent_magics.core.messages import Preview
from agent_magics.sandbox import previews
from agent_magics.sandbox.file_layouts import describe_file, write_ahead_log
from agent_magics.sandbox.sharing import SharedValue
from agent_magics.sandbox.workdir import WorkDir, leaves_work_dir

MOST_DESCRIBED, MOST_PREVIEWED = 60, 4
FORMAT = 1
Made = dict[str, dict[str, list[int]]]
"""By each copy's name, the version that the "copy" and its "source" had when it was made."""


class Inputs:
    def __init__(
        self, files: Sequence[str], variables: Mapping[str, Any], prepared: dict[Hashable, Any] | None = None
    ) -> None:
        """`prepared` caches pickles and file descriptions, so that several chats can share them."""
        self.variables, prepared = variables, {} if prepared is None else prepared
        self.shared: dict[str, SharedValue] = {
            name: prepared.setdefault((name, id(value)), SharedValue(name, value)) for name, value in variables.items()
        }
        if (key := ("--files", *files)) not in prepared:
            prepared[key] = _GivenFiles(files)
        self._given: _GivenFiles = prepared[key]
        self.files = self._given.paths

    def copy_into(self, work_dir: WorkDir, leave_out: Container[str] = (), *, goes_on: bool = False) -> None:
        wanted = {name: path for name, path in self.files.items() if name not in leave_out}
        copy_files(wanted, work_dir, goes_on=goes_on)

    def data_description(self) -> str:
        """The data description: tells the model that writes the code which variables and files it has."""
        lines = [
            f"The variable `{name}` is already loaded ({_describe(value)})." for name, value in self.variables.items()
        ]
        if lines:
            lines.append("Do not create sample data. Write only the code that uses what is loaded.")
        if self.files:
            lines.append("These files are in the current folder:")
            lines += [f"- `{name}`: {text}" for name, text in self._given.described.items()]
        return "\n".join(lines)

    def previews(self) -> list[Preview]:
        """Previews of the variables and files, which unlike the data description show some of the values."""
        variables = [previews.of_variable(name, value, _describe(value)) for name, value in self.variables.items()]
        files = list(self._given.described.items())
        shown = [previews.of_file(name, self.files[name], text) for name, text in files[:MOST_PREVIEWED]]
        others = ", ".join(f"`{name}`" for name, _ in files[MOST_PREVIEWED:])
        return [*variables, *shown, *([Preview("", f"Also in the current folder: {others}")] if others else [])]

    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        """A fingerprint of each variable and file, equal on any machine, so that a replay notices changed data."""
        return {
            f"--share {name}": shared.fingerprint for name, shared in self.shared.items()
        } | self._given.fingerprints


class _GivenFiles:
    def __init__(self, names: Sequence[str]) -> None:
        self.paths: dict[str, Path] = {}
        for given in names:
            for name, path in _expand(given):
                if self.paths.setdefault(name, path) != path:
                    raise UsageError(f"Two of --files would both be named {name} in the sandbox. Rename one.")

    @functools.cached_property
    def described(self) -> dict[str, str]:
        return {name: describe_file(path) for name, path in islice(self.paths.items(), MOST_DESCRIBED)}

    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        return {f"--files {name}": _fingerprint_of(path) for name, path in self.paths.items()}


def _fingerprint_of(path: Path) -> str:
    """A digest of a file. A text file's line ends are normalised, since git changes them on Windows."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        is_text = b"\0" not in file.peek()
        while chunk := file.read(1 << 20):
            chunk += file.read(1) if chunk.endswith(b"\r") else b""
            digest.update(chunk.replace(b"\r\n", b"\n") if is_text else chunk)
    return digest.hexdigest()[:16]


def _expand(given: str) -> Iterator[tuple[str, Path]]:
    """Each file of a `--files` argument, with its sandbox name. Only a relative path without ".." keeps its folders."""
    path = Path(given).expanduser()
    if not path.exists():
        raise MissingFileError(f"--files: there is no {given} in {Path.cwd()}. Check the name and the folder.")
    if leaves_work_dir(path):
        raise UsageError(f"--files: {given} is a link that generated code may have made. Name the real file.")
    name = Path(path.resolve().name) if path.is_absolute() or ".." in path.parts else path
    if not path.is_dir():
        yield name.as_posix(), path
        if log := write_ahead_log(path):
            yield f"{name.as_posix()}-wal", log
        return
    for inner in sorted(path.rglob("*")):
        relative = inner.relative_to(path)
        is_hidden = any(part.startswith(".") for part in relative.parts) or is_key_file(inner)
        # Earlier code may have planted links there, if the folder was its work dir.
        if inner.is_file() and not is_hidden and inner.resolve().is_relative_to(path.resolve()):
            yield (name / relative).as_posix(), inner


def _describe(value: Any) -> str:
    kind = type(value).__name__
    if tables.is_table(value):
        columns = [f"{name} ({column.dtype})" for name, column in tables.columns_of(value)]
        library = type(value).__module__.partition(".")[0]
        more = ", ..." if len(columns) > MOST_DESCRIBED else ""
        return f"{library} {kind}, {len(value)} rows, columns {', '.join(columns[:MOST_DESCRIBED])}{more}"
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"{kind} of {value.dtype}, shape {value.shape}"
    if isinstance(value, dict):
        return f"dict with keys {one_line(list(value)[:MOST_DESCRIBED])}"
    return f"plain Python {kind} of length {len(value)}" if isinstance(value, list | tuple | set | str) else kind


def copy_files(files: Mapping[str, Path], work_dir: WorkDir, *, goes_on: bool = False) -> None:
    """Copies files into the work dir. A resumed chat (`goes_on`) keeps an edited copy, unless its source changed."""
    if not files:
        return
    made: Made = work_dir.copies if work_dir.is_temporary else _read_record(work_dir)
    wanted = {name: source for name, source in files.items() if _needs_copy(name, source, work_dir, made, goes_on)}
    for name, source in wanted.items():
        try:
            with source.open("rb") as original, work_dir.create(name) as copy:
                shutil.copyfileobj(original, copy)
        except OSError as error:
            raise UsageError(f"Can't copy {source} into the work dir: {error.strerror}.") from None
        made[name] = {"copy": _version(work_dir.path / name), "source": _version(source.resolve())}
    if wanted and not work_dir.is_temporary:
        with contextlib.suppress(UsageError):  # without the record, a changed source is refused and not refreshed
            write_atomically(_record_of(work_dir), json.dumps({"format": FORMAT, "copies": made}))


def _needs_copy(name: str, source: Path, work_dir: WorkDir, made: Made, goes_on: bool) -> bool:
    target, then = work_dir.path / name, made.get(name, {})
    if source.resolve() == target:
        return False
    if not os.path.lexists(target):
        return True
    is_untouched, is_current = then.get("copy") == _version(target), then.get("source") == _version(source.resolve())
    if is_untouched:
        return True
    if goes_on and is_current:
        return False
    if work_dir.is_temporary:
        return True
    if target.is_file() and filecmp.cmp(source, target, shallow=False):
        return False
    raise UsageError(
        f"--files would replace {target} with {source.absolute()}, and the two differ. "
        f"Move or delete the first, or drop {name} from --files to work on the one that is there."
    )


def _version(path: Path) -> list[int]:
    status = path.lstat()
    return [status.st_size, status.st_mtime_ns, status.st_ino]


def _record_of(work_dir: WorkDir) -> Path:
    """The file that lists a work dir's copies. It is kept outside, where it adds no clutter and code can't reach it."""
    name = hashlib.sha256(os.fsencode(work_dir.path)).hexdigest()[:32]
    return platformdirs.user_cache_path("agent_magics") / "copies" / f"{name}.json"


def _read_record(work_dir: WorkDir) -> Made:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        stored = json.loads(_record_of(work_dir).read_bytes())
        if stored["format"] == FORMAT:
            return dict(stored["copies"])
    return {}
