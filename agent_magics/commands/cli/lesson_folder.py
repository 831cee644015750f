"""Makes the folder of `record --out` one that can be handed out as it is."""

from __future__ import annotations

import ast
import contextlib
import glob
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import nbformat
from IPython.core.inputtransformer2 import TransformerManager

from agent_magics.commands.cli.handouts import METADATA_KEY
from agent_magics.commands.magics.line import split
from agent_magics.commands.magics.options import MAGICS
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import UsageError, one_line
from agent_magics.core.files import write_atomically
from agent_magics.core.key_files import is_key_file
from agent_magics.display.html import printable

_PATH_OPTIONS = ("--mcp", "--memory", "--continue-from")
_LOADING = re.compile(r"^%(re)?load_ext agent_magics\b.*$", re.M)


def copy_data(notebook: Any, path: Path, out: Path) -> None:
    """Copies the files beside the lesson that its code names. Call it before the run, which may change them."""
    folder, sources = path.parent.resolve(), (cell.source for cell in notebook.cells if cell.cell_type == "code")
    named = {file for source in sources for name in _names_in(source) for file in _files(name, folder, out.resolve())}
    files = sorted(file.relative_to(folder) for file in named - {path.resolve(), path.resolve().with_suffix(".json")})
    for name in files:
        _copy(folder / name, out / name)
    if files:
        print(printable(f"Copied into {out}: {one_line(', '.join(map(Path.as_posix, files)), 600)}"))


def finish(copy: Path, recording: Path, logs: Sequence[ChatLog]) -> None:
    """Puts the recording beside the notebook's copy, makes the copy replay it, and marks its runs as handed out."""
    _copy(recording, copy.with_name(recording.name))
    notebook = nbformat.read(copy, 4)
    notebook.metadata[METADATA_KEY] = {"handout": [log.id for log in logs]}
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    line = f'%agent_replay "{recording.name}"' if " " in recording.name else f"%agent_replay {recording.name}"
    if not any(re.search(r"%agent_replay (?!\s*off\b)|\breplay\(", cell.source) for cell in cells):
        if loading := next((cell for cell in cells if _LOADING.search(cell.source)), None):
            loading.source = _LOADING.sub(lambda found: f"{found[0]}\n{line}", loading.source, count=1)
        else:
            first = next((cell for cell in cells if "agent_magics" in cell.source), cells[0])
            notebook.cells.insert(notebook.cells.index(first), added := nbformat.v4.new_code_cell())
            added.source = f"%load_ext agent_magics\n{line}"
            if notebook.nbformat_minor < 5:
                del added["id"]
    write_atomically(copy, nbformat.writes(notebook) + "\n")


def _copy(source: Path, target: Path) -> None:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
    except OSError as error:
        raise UsageError(f"Can't copy {source} to {target}: {error.strerror}. Choose another --out.") from None


def _names_in(source: str) -> Iterator[str]:
    """Possible file names in a cell: its strings, its imports and its magics' path options, but not comments."""
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(TransformerManager().transform_cell(source))):
            match node:
                case ast.Call(
                    ast.Attribute(attr="run_line_magic" | "run_cell_magic"),
                    [ast.Constant(str(magic)), ast.Constant(str(line)), *_],
                ) if magic in MAGICS:
                    yield from _names_in_line(magic, line)
                case ast.Constant(str(text)) if 0 < len(text) < 260 and not glob.has_magic(text[:1]):
                    yield text
                case ast.alias(module) | ast.ImportFrom(str(module)):
                    yield f"{module}.py"


def _names_in_line(magic: str, line: str) -> Iterator[str]:
    with contextlib.suppress(UsageError):
        for option, text in MAGICS[magic].read(line)[1]:
            if option.are_paths:
                yield from option.convert(text)
            elif option.flag in _PATH_OPTIONS:
                yield from (text, *split(text))  # a server's command names its script


def _files(name: str, folder: Path, out: Path) -> Iterator[Path]:
    """The files that a name or glob matches. Never the whole folder, which holds the teacher's other things too."""
    is_inside = not os.path.isabs(name) and os.path.normpath(name).split(os.sep)[0] not in (".", "..")
    for match in {name, *glob.glob(name, root_dir=folder)} if is_inside and "\0" not in name else ():
        path = Path(os.path.normpath(folder / match))
        for file in path.rglob("*") if os.path.isdir(path) else [path]:
            is_hidden = any(part.startswith(".") or part == "__pycache__" for part in file.relative_to(folder).parts)
            if os.path.isfile(file) and not (is_hidden or is_key_file(file) or file.is_relative_to(out)):
                yield file
