"""Gathers the chats of many notebooks, telling the runs that came with a lesson from those that a student made."""

from __future__ import annotations

import argparse
import contextlib
import functools
import os
import re
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from agent_magics.commands.cli.class_tables import Work, write_tables
from agent_magics.commands.magics.parser import split
from agent_magics.core import limits
from agent_magics.core.errors import MissingFileError, UsageError
from agent_magics.core.files import lessons_folder, read_text
from agent_magics.display.html import printable
from agent_magics.storage.reading import parse_notebook, parse_outputs, read, recordings_in

_NOT_WORK = frozenset({".ipynb_checkpoints", "__MACOSX"})
METADATA_KEY = "agent_magics"
"""The key in a notebook's metadata under which `record --out` lists the runs that are handed out with it."""
_REPLAY_LINE = re.compile(r"^\s*%agent_replay[ \t]+(.+)", re.M)


def find_notebooks(given: Sequence[Path], out: Path | None) -> dict[Path, Path]:
    """Each notebook, with its name: its path from here or, if any lies elsewhere, from their common folder."""
    found = []
    for path in given:
        if not path.exists():
            raise MissingFileError(f"There is no notebook {path}. Check the name and the folder.")
        inside = [one for one in sorted(path.rglob("*.ipynb")) if _NOT_WORK.isdisjoint(one.parts)]
        is_output = out is not None and out.resolve() != path.resolve() and out.resolve().is_relative_to(path.resolve())
        inside = [one for one in inside if not (out and is_output and one.resolve().is_relative_to(out.resolve()))]
        found += [Path(os.path.abspath(one)) for one in (inside if path.is_dir() else [path])]
    if not found:
        raise MissingFileError(f"There are no notebooks in {given[0]}.")
    is_here = all(path.is_relative_to(Path.cwd()) for path in found)
    base = Path.cwd() if is_here else Path(os.path.commonpath([path.parent for path in found]))
    return {path: path.relative_to(base) for path in found}


def work_in(notebook: Any, name: Path) -> Work:
    try:
        recordings = parse_outputs(notebook, str(name))
    except UsageError as error:
        return unreadable(name, error)
    cells = [
        {"cell": number, "cell_id": cell.get("id")}
        for number, cell in enumerate(notebook["cells"], 1)
        for _ in recordings_in({"cells": [cell]})
    ]
    found = [(log, cell) for recording, cell in zip(recordings, cells, strict=True) for log in recording.logs]
    logs = {log.id: log for log, _ in found}  # show() stores a chat a second time
    return Work(name, list(logs.values()), cells={log.id: cell for log, cell in reversed(found)})


def unreadable(name: Path, error: UsageError) -> Work:
    print(printable(str(error)), file=sys.stderr)
    return Work(name, problem=str(error))


def _saved_work(path: Path, name: Path, handed_in: Collection[Path]) -> Work:
    try:
        if path.suffix.lower() == ".json":
            return Work(name, [log for recording in read(path) for log in recording.logs])
        work = work_in(notebook := read_notebook(path), name)
    except UsageError as error:
        return unreadable(name, error)
    work.handed_out = _marked_runs(notebook) | _lessons_runs(notebook, path, handed_in)
    if not (work.logs or work.problem):
        print(printable(f"{name} holds no chats."), file=sys.stderr)
    return work


def read_notebook(path: Path) -> Any:
    return parse_notebook(read_text(path, limits.RECORDING_BYTES), path)


def collect(arguments: argparse.Namespace) -> bool:
    lessons = [*lessons_folder().glob("*.json"), *arguments.handout]
    named = {run for lesson in lessons for run in _runs_in(lesson)}
    names = find_notebooks(arguments.notebooks, None)
    handed_in = {path.resolve() for path in names}
    works = [_saved_work(path, name, handed_in) for path, name in names.items()]
    for work in works:
        work.handed_out |= named
    write_tables(works, arguments.out)
    return not any(work.problem for work in works)


@functools.cache
def _runs_in(path: Path) -> frozenset[str]:
    return frozenset(log.id for recording in read(path) for log in recording.logs)


def _marked_runs(notebook: Any) -> set[str]:
    match notebook["metadata"].get(METADATA_KEY):
        case {"handout": list(runs)}:
            return {*map(str, runs)}
    return set()


def _lessons_runs(notebook: Any, path: Path, handed_in: Collection[Path]) -> set[str]:
    """The ids of the runs in the recording that the notebook first replays, and in the teacher's notebook beside it."""
    found: set[str] = set()
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code" and (line := _REPLAY_LINE.search(cell["source"])):
            folders = [*path.parents, Path.cwd()]
            with contextlib.suppress(UsageError, OSError):
                name = " ".join(split(line[1].partition(" --")[0]))
                files = {(folder / name).resolve() for folder in folders if (folder / name).is_file()}
                teachers = {file.with_suffix(".ipynb") for file in files if file.parent != path.resolve().parent}
                for file in sorted((files | teachers) - {path.resolve(), *handed_in}, key=Path.exists, reverse=True):
                    found |= _runs_in(file)
        if found or recordings_in({"cells": [cell]}):
            break
    return found
