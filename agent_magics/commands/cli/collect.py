"""Gathers the chats of many notebooks into tables."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from agent_magics.commands.cli import handouts
from agent_magics.commands.cli.class_tables import Work, write_tables
from agent_magics.core import limits
from agent_magics.core.errors import MissingFileError, UsageError
from agent_magics.core.files import read_text
from agent_magics.display.html import printable
from agent_magics.storage.reading import parse_notebook, parse_outputs, read, recordings_in

_NOT_WORK = frozenset({".ipynb_checkpoints", "__MACOSX"})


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
    work.handed_out = handouts.marked_runs(notebook) | handouts.lessons_runs(notebook, path, handed_in)
    if not (work.logs or work.problem):
        print(printable(f"{name} holds no chats."), file=sys.stderr)
    return work


def read_notebook(path: Path) -> Any:
    return parse_notebook(read_text(path, limits.RECORDING_BYTES), path)


def collect(given: Sequence[Path], out: Path, lessons: Sequence[Path]) -> bool:
    named = handouts.bundled_runs() | {run for lesson in lessons for run in handouts.runs_in(lesson)}
    names = find_notebooks(given, None)
    handed_in = {path.resolve() for path in names}
    works = [_saved_work(path, name, handed_in) for path, name in names.items()]
    for work in works:
        work.handed_out |= named
    write_tables(works, out)
    return not any(work.problem for work in works)
