"""Files and variables that the user hands to generated code."""

from __future__ import annotations

import functools
import hashlib
import io
import pickle
import shutil
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from agent_magics.errors import MissingFileError, UsageError, one_line
from agent_magics.messages import Preview
from agent_magics.sandbox import previews
from agent_magics.sandbox.workdir import WorkDir, leaves_work_dir

MOST_DESCRIBED, MOST_PREVIEWED = 60, 4


class Inputs:
    def __init__(self, files: Sequence[str], variables: Mapping[str, Any]) -> None:
        self.variables = variables
        self.files: dict[str, Path] = {}
        for given in files:
            for name, path in _expand(given):
                if self.files.setdefault(name, path) != path:
                    raise UsageError(f"Two of --files would both be named {name} in the sandbox. Rename one.")

    def copy_into(self, work_dir: WorkDir, leave_out: Container[str] = ()) -> None:
        for name, path in self.files.items():
            if name in leave_out or path.resolve() == work_dir.path / name:
                continue
            try:
                with path.open("rb") as source, work_dir.create(name) as copy:
                    shutil.copyfileobj(source, copy)
            except OSError as error:
                raise UsageError(f"Can't copy {path} into the work dir: {error.strerror}.") from None

    def briefing(self) -> str:
        """What the partner is told."""
        lines = [
            f"The variable `{name}` is already loaded ({_describe(value)})." for name, value in self.variables.items()
        ]
        if lines:
            lines.append("Do not create sample data. Write only the code that uses what is loaded.")
        if self.files:
            lines.append("These files are in the current folder:")
            described = list(self.files.items())[:MOST_DESCRIBED]
            lines += [f"- `{name}`: {_describe_file(path)}" for name, path in described]
        return "\n".join(lines)

    def previews(self) -> list[Preview]:
        """The same, with some of the values."""
        variables = [previews.of_variable(name, value, _describe(value)) for name, value in self.variables.items()]
        files = list(self.files.items())
        shown = [previews.of_file(name, path, _describe_file(path)) for name, path in files[:MOST_PREVIEWED]]
        others = ", ".join(f"`{name}`" for name, _ in files[MOST_PREVIEWED:MOST_DESCRIBED])
        return [*variables, *shown, *([Preview("", f"Also in the current folder: {others}")] if others else [])]

    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        """The same for the same data on any machine, so that a replay notices a change."""
        marks = {f"--share {name}": _fingerprint(name, value) for name, value in self.variables.items()}
        for name, path in self.files.items():
            digest = hashlib.sha256()
            with path.open("rb") as file:
                while chunk := file.read(1 << 20):
                    digest.update(chunk.replace(b"\r", b""))  # git changes line ends on Windows
            marks[f"--files {name}"] = digest.hexdigest()[:16]
        return marks


def _expand(given: str) -> Iterator[tuple[str, Path]]:
    """A relative name keeps its folders; any other is known by its last part."""
    path = Path(given).expanduser()
    if not path.exists():
        raise MissingFileError(f"--files: there is no {given} in {Path.cwd()}. Check the name and the folder.")
    if leaves_work_dir(path):
        raise UsageError(f"--files: {given} is a link that generated code may have made. Name the real file.")
    name = Path(path.resolve().name) if path.is_absolute() or ".." in path.parts else path
    if not path.is_dir():
        yield name.as_posix(), path
        return
    for inner in sorted(path.rglob("*")):
        relative = inner.relative_to(path)
        is_hidden = any(part.startswith(".") for part in relative.parts) or inner.name == "OAI_CONFIG_LIST"
        # Earlier code may have planted links there, if the folder was its work dir.
        if inner.is_file() and not is_hidden and inner.resolve().is_relative_to(path.resolve()):
            yield (name / relative).as_posix(), inner


def _describe(value: Any) -> str:
    kind = type(value).__name__
    if hasattr(value, "columns") and hasattr(value, "dtypes"):
        columns = [f"{name} ({dtype})" for name, dtype in zip(value.columns, value.dtypes, strict=True)]
        library = type(value).__module__.partition(".")[0]
        more = ", ..." if len(columns) > MOST_DESCRIBED else ""
        return f"{library} {kind}, {len(value)} rows, columns {', '.join(columns[:MOST_DESCRIBED])}{more}"
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"{kind} of {value.dtype}, shape {value.shape}"
    if isinstance(value, dict):
        return f"dict with keys {one_line(list(value)[:MOST_DESCRIBED])}"
    return f"plain Python {kind} of length {len(value)}" if isinstance(value, list | tuple | set | str) else kind


def _describe_file(path: Path) -> str:
    if path.suffix.lower() not in (".csv", ".tsv"):
        return f"{path.stat().st_size:,} bytes"
    if not (start := previews.start_of(path)) and path.stat().st_size:
        return (
            "a table that isn't UTF-8. Read it with another encoding, such as encoding='cp1252' or 'utf-16', "
            "and print its columns before you use them"
        )
    return f"a table whose first line is: {io.StringIO(start, newline=None).readline(1000).strip()}"


def _fingerprint(name: str, value: Any) -> str:
    return hashlib.sha256(_stable_text(name, value).encode(errors="replace")).hexdigest()[:16]


def _stable_text(name: str, value: Any) -> str:
    if hasattr(value, "to_csv"):
        return str(value.to_csv(lineterminator="\n"))
    if hasattr(value, "tolist"):
        return repr(value.tolist())
    if isinstance(value, dict):
        return repr([(key, _stable_text(name, item)) for key, item in value.items()])
    if isinstance(value, list | tuple | set | frozenset):
        items = [_stable_text(name, item) for item in value]
        return repr(items if isinstance(value, list | tuple) else sorted(items))
    if value is None or isinstance(value, str | bytes | int | float):
        return repr(value)
    try:
        return pickle.dumps(value, protocol=4).hex()
    except Exception as error:
        raise UsageError(f"Can't share {name}: {one_line(error)}. Share plain data or tables.") from None
