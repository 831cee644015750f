"""Tells the runs that came with a lesson from those that a student made."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from agent_magics.commands.magics.line import split
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import UsageError
from agent_magics.core.files import lessons_folder
from agent_magics.storage.reading import read, recordings_in

METADATA_KEY = "agent_magics"
"""The key in a notebook's metadata under which `record --out` lists the runs that are handed out with it."""
_REPLAY_LINE = re.compile(r"^\s*%agent_replay[ \t]+(.+)", re.M)


@functools.cache
def runs_in(path: Path) -> frozenset[str]:
    return frozenset(log.id for recording in read(path) for log in recording.logs)


def bundled_runs() -> set[str]:
    """The ids of the runs in the package's own lessons."""
    return {run for file in lessons_folder().glob("*.json") for run in runs_in(file)}


def marked_runs(notebook: Any) -> set[str]:
    match notebook["metadata"].get(METADATA_KEY):
        case {"handout": list(runs)}:
            return {*map(str, runs)}
    return set()


def lessons_runs(notebook: Any, path: Path, handed_in: Collection[Path]) -> set[str]:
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
                    found |= runs_in(file)
        if found or recordings_in({"cells": [cell]}):
            break
    return found


def twins(notebooks: Mapping[Path, Sequence[ChatLog]]) -> dict[str, list[Path]]:
    """Each run that appears in several notebooks, with their names. It was made in at most one of them."""
    holders: dict[str, list[Path]] = {}
    for name, logs in notebooks.items():
        for run in {log.id for log in logs}:
            holders.setdefault(run, []).append(name)
    return {run: names for run, names in holders.items() if names[1:]}
