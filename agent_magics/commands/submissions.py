"""Reads the prompts that a class has handed in, without running any notebook."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agent_magics.api.session import notify
from agent_magics.commands.cli.collect import find_notebooks, read_notebook
from agent_magics.commands.magics import cell_magic_in, without_grading_marks
from agent_magics.commands.magics.options import MAGICS
from agent_magics.commands.magics.parser import HelpWanted
from agent_magics.core.errors import MissingFileError, UsageError, one_line
from agent_magics.core.redaction import clean


def submitted(folder: str | os.PathLike[str], name: str) -> dict[str, str]:
    """The system message of the cell `%%agent NAME` in each notebook, by the notebook's path in the folder.

    Of several such cells, the last counts. A note names each notebook that has none, or can't be read.

    Args:
        folder: The folder of notebooks. Those in its subfolders count too.
        name: The agent's variable.
    """
    if not (root := Path(os.path.abspath(Path(folder).expanduser()))).is_dir():
        raise MissingFileError(f"There is no folder {folder}. Check the name.")
    found, notes = {}, []
    for path in find_notebooks([root], None):
        label = path.relative_to(root).as_posix()
        try:
            messages = [*_system_messages(read_notebook(path), name)]
        except UsageError:
            notes.append(f"{label} is left out, since it can't be read.")
            continue
        if not messages:
            notes.append(f"{label} is left out, since it has no finished cell %%agent {name}.")
            continue
        found[label] = messages[-1]
        notes += [f"{label} defines {name} in several ways, and its last cell counts."] * (len(set(messages)) > 1)
    if not found:
        raise UsageError(f"No notebook in {folder} has a cell %%agent {one_line(name, 60)}. Check the agent's name.")
    for note in notes:
        notify(note)
    return found


def _system_messages(notebook: Any, name: str) -> Iterator[str]:
    for cell in (cell for cell in notebook["cells"] if cell["cell_type"] == "code"):
        magic, line, body = cell_magic_in(cell["source"].splitlines(keepends=True)) or ("", "", "")
        with contextlib.suppress(UsageError, HelpWanted, NotImplementedError):  # such a cell defines no agent
            if magic == "agent" and MAGICS["agent"].read(line)[0] == [name]:
                yield clean(without_grading_marks(body).replace("\r\n", "\n").strip("\n"))
