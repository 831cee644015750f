"""Writes results to files."""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

from agent_magics.agents.workspace import Workspace
from agent_magics.core import limits
from agent_magics.core.chat_log import ChatLog, each_with_its_past
from agent_magics.core.errors import UsageError
from agent_magics.core.files import write_atomically
from agent_magics.core.redaction import holds_key, redact
from agent_magics.sandbox.worker.values import encode
from agent_magics.storage.replay import key_parts


class Saved(NamedTuple):
    log: ChatLog
    day: str | None
    workspaces: Sequence[Workspace]
    """What its code was given. Empty for a loaded chat."""
    forks: Sequence[Saved] = ()


def _with_forks(results: Sequence[Saved]) -> list[Saved]:
    found, listed = [], {result.log.id for result in results}

    def add(result: Saved) -> None:
        found.append(result)
        for fork in result.forks:
            if fork.log.id not in listed:
                add(fork._replace(log=replace(fork.log, is_attached=True)))

    for result in results:
        add(result)
    return found


def save(results: Sequence[Saved], path: Path) -> Path:
    from agent_magics.display.exports import code_notebook, document, page

    whole, path = _with_forks(results), path.expanduser()
    logs = each_with_its_past([result.log for result in whole])
    match path.suffix.lower():
        case ".json":
            text = _recording(whole)
        case ".md":
            text = redact(document.as_markdown(logs))
        case ".html" | ".htm":
            text = redact(page.as_html(logs))
        case ".ipynb":
            _refuse_to_replace_work(path)
            set_up = dict.fromkeys(cell for result in results for cell in _set_up(result))
            text = redact(
                code_notebook.as_notebook(each_with_its_past([result.log for result in results]), list(set_up))
            )
        case _:
            raise UsageError(f"Can't tell the format from {path.name!r}. End it in .json, .md, .html or .ipynb.")
    write_atomically(path, text)
    return path


def _recording(results: Sequence[Saved]) -> str:
    from agent_magics.storage.packing import Unpacker
    from agent_magics.storage.writing import dump

    by_day = [dump([result.log for result in same], day) for day, same in groupby(results, lambda result: result.day)]
    text = json.dumps(by_day[0] if len(by_day) == 1 else by_day or dump([]), ensure_ascii=False, separators=(",", ":"))
    size, unpacked = len(text.encode()), sum(Unpacker(recording).joined_length() for recording in by_day)
    if (parts := math.ceil(max(size / limits.RECORDING_BYTES, unpacked / limits.UNPACKED_CHARS))) > 1:
        raise UsageError(
            "These chats are too large for one recording, which could then not be loaded. Nothing was written. "
            f"Save them in parts, starting with results[:{math.ceil(len(results) / (parts + 1))}].save(...)."
        )
    return text


def _refuse_to_replace_work(path: Path) -> None:
    """`save("homework.ipynb")` is an easy slip, and would replace the notebook being worked in."""
    from agent_magics.display.exports.code_notebook import is_unedited_export

    try:
        content = path.read_bytes() if path.is_file() else b""
    except OSError as problem:
        raise UsageError(f"Can't read {path}: {problem.strerror}. Choose another name.") from None
    if content and not is_unedited_export(content):
        raise UsageError(
            f"{path} is a notebook with somebody's work in it, which the exported code would replace. "
            "Choose another name, or delete that file first."
        )


def _set_up(result: Saved) -> Iterator[str]:
    for workspace in result.workspaces:
        yield from _inputs_as_code(workspace)
    for name in () if result.workspaces else _input_names(result.log):
        yield f"# The code was given {name!r}, which a recording doesn't hold. Provide that here."


def _input_names(log: ChatLog) -> list[str]:
    """The names of the shared variables and files, which stand at the start of each key."""
    keys = (
        call_record.key for call_record in log.call_records if call_record.kind != "tool" and call_record.key.is_whole
    )
    names = (name for key in islice(keys, 4) for name in key_parts(key.text())["inputs"])
    return list(dict.fromkeys(names))


def _inputs_as_code(workspace: Workspace) -> Iterator[str]:
    """Cells that bring back what the code was given, so that it runs as it is."""
    for name, value in workspace.inputs.variables.items():
        data = _small_json(value)
        restore = (
            f"import json\nfrom agent_magics.sandbox.worker.values import decode\n{name} = decode(json.loads({data!r}))"
        )
        yield (restore if data else f"# Define {name} here: it was too large, or of the wrong kind, to include.")
    for name in [*workspace.inputs.files, *workspace.options.modules]:
        content = workspace.work_dir.read(name, limits.EMBEDDED_FILE_BYTES)
        if content is None or holds_key(content):
            yield f"# Put {name!r} beside this notebook: it couldn't be included."
        else:
            yield (
                f"import base64, pathlib\npath = pathlib.Path({name!r})\nif not path.exists():\n"
                "    path.parent.mkdir(parents=True, exist_ok=True)\n"
                f"    path.write_bytes(base64.b64decode({base64.b64encode(content).decode()!r}))"
            )


def _small_json(value: Any) -> str:
    try:
        data = json.dumps(encode(value))
    except TypeError:
        return ""
    return data if len(data) <= limits.EMBEDDED_BYTES_PER_RESULT else ""
