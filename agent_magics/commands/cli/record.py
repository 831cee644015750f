"""Runs a lesson live, and writes the recording, or the whole folder, that is handed out."""

from __future__ import annotations

import argparse
import ast
import asyncio
import contextlib
import glob
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import nbformat
from IPython.core.inputtransformer2 import TransformerManager

from agent_magics.api.saving import Saved, save
from agent_magics.api.session import APPROVE_VARIABLE
from agent_magics.commands.cli.collect import METADATA_KEY, read_notebook
from agent_magics.commands.cli.run import environment_for, has_consent_to_download, run_notebook
from agent_magics.commands.magics.options import MAGICS
from agent_magics.commands.magics.parser import split
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import RecordingError, UsageError, one_line
from agent_magics.core.files import write_atomically
from agent_magics.core.key_files import is_key_file
from agent_magics.display.html import printable
from agent_magics.models.keys import protect_known_keys
from agent_magics.storage.reading import read, recordings_in

_PATH_OPTIONS = ("--mcp", "--memory", "--continue-from")
_LOADING = re.compile(r"^%(re)?load_ext agent_magics\b.*$", re.M)


def record(arguments: argparse.Namespace) -> bool:
    protect_known_keys()
    path: Path = arguments.notebook
    has_outputs = bool(recordings_in(notebook := read_notebook(path)))
    target = path.with_suffix(".json")
    _check_replaceable(target)
    if arguments.out and (arguments.out / path.name).resolve() == path.resolve():
        raise UsageError(f"--out {arguments.out} would overwrite {path.name}. Choose another folder.")
    environment = environment_for(arguments) | ({APPROVE_VARIABLE: "yes"} if arguments.approve else {})
    if not has_consent_to_download(arguments):
        return False
    if arguments.out:
        _copy_data(notebook, path, arguments.out)
    work = asyncio.run(run_notebook(path.absolute(), Path(path.name), arguments, environment))
    problems = [
        f"Chat {number} ({log.title}) {problem}"
        for number, log in enumerate(work.logs, 1)
        if (problem := _cut_short(log)) and not work.problem
    ]
    problems += [] if work.logs or work.problem else ["The notebook ran no chat, or has record=off."]
    if problems or work.problem:
        print(printable("\n".join([*problems, f"{target} was not written."])), file=sys.stderr)
        return False
    save([Saved(log, log.day, ()) for log in work.logs], target)
    if arguments.out:
        _finish_folder(arguments.out / path.name, target, work.logs)
        print(f"Wrote {target}. The folder {arguments.out} replays it, and can be handed out as it is.")
    else:
        print(f"Wrote {target}. To replay it, put this in the notebook's first cell: %agent_replay {target.name}")
    used = {answer.text for log in work.logs for answer in log.answers}
    for text in (text for text in arguments.answer if text not in used):
        print(printable(f"No question was left for --answer {text!r:.60}. Check the order of the answers."))
    if has_outputs and not arguments.out:
        print(f"{path.name} holds the outputs of another run. Clear them, or hand out the copy that --out makes.")
    return True


def _check_replaceable(target: Path) -> None:
    try:
        if target.exists():
            read(target)
    except RecordingError:
        raise UsageError(f"{target} is there already, and is no recording. Move or delete it first.") from None


def _cut_short(log: ChatLog) -> str:
    for one in log.with_nested():
        if one.stop_reason == "no_human":
            last = f" after “{one_line(one.messages[-1].content or 'a tool call', 60)}”" if one.messages else ""
            return (
                f"ended as no_human: it needed one more answer{last}. Add --approve for Run code and Run tool, "
                '--answer TEXT for a reply, --answer "" to go on, or --answer exit to end the chat.'
            )
        if not one.is_finished:
            return f"ended as {one.stop_reason}. {one.detail}".strip()
    return ""


def _copy_data(notebook: Any, path: Path, out: Path) -> None:
    """Copies the files beside the lesson that its code names. Call it before the run, which may change them."""
    folder, sources = path.parent.resolve(), (cell.source for cell in notebook.cells if cell.cell_type == "code")
    named = {file for source in sources for name in _names_in(source) for file in _files(name, folder, out.resolve())}
    files = sorted(file.relative_to(folder) for file in named - {path.resolve(), path.resolve().with_suffix(".json")})
    for name in files:
        _copy(folder / name, out / name)
    if files:
        print(printable(f"Copied into {out}: {one_line(', '.join(map(Path.as_posix, files)), 600)}"))


def _finish_folder(copy: Path, recording: Path, logs: Sequence[ChatLog]) -> None:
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
