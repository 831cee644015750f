"""Reads recordings, of any format, from notebooks and `.json` files. They are untrusted data."""

from __future__ import annotations

import contextlib
import json
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import SchemaValidator, ValidationError

from agent_magics.core import limits
from agent_magics.core.chat_log import CellMark
from agent_magics.core.errors import RecordingError, one_line
from agent_magics.core.files import read_text
from agent_magics.storage import FORMAT, MIME_TYPE, layout
from agent_magics.storage.chats import ChatReader
from agent_magics.storage.contents import Contents
from agent_magics.storage.migrations import format2, keys
from agent_magics.storage.migrations.format1 import records as format1
from agent_magics.storage.packing import Unpacker
from agent_magics.storage.replay import Recorded
from agent_magics.storage.writing import checksum

_VALIDATOR = SchemaValidator(layout.RECORDING.schema)


def read(path: str | os.PathLike[str]) -> list[Recorded]:
    path = Path(path).expanduser()
    if path.is_file() and path.stat().st_size > limits.RECORDING_BYTES:
        raise RecordingError(f"{path} is over the limit of {limits.RECORDING_BYTES:,} bytes for a recording.")
    text = read_text(path, limits.RECORDING_BYTES, RecordingError)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise RecordingError(
            f"{path} is cut short, or isn't a notebook or a recording ({one_line(error, 80)}). Get a whole copy."
        ) from None
    if isinstance(content, dict) and "nbformat" in content:
        is_current = content["nbformat"] == 4  # then nbformat, which is slow to import, isn't needed
        with _damaged_notebook_explained(path):
            return parse_outputs(content if is_current else parse_notebook(text, path), str(path))
    return parse(content if isinstance(content, list) else [content], str(path))


def parse_outputs(notebook: Any, origin: str) -> list[Recorded]:
    """The recordings in a notebook's outputs. Each of their chats is marked with its cell.

    A page that was reloaded keeps the recording that was made while its chat was under way. A later one replaces that.
    """
    cells = [cell for cell in notebook["cells"] for _ in recordings_in({"cells": [cell]})]
    recordings = parse(recordings_in(notebook), origin)
    latest = {log.id: log for recording in recordings for log in recording.logs}
    for cell, recording in zip(cells, recordings, strict=True):
        recording.logs[:] = [log for log in recording.logs if len(log.steps) >= len(latest[log.id].steps)]
        for log in recording.logs:
            mark = CellMark.of(str(cell.get("id") or ""), "".join(cell.get("source", "")))
            log.cell = mark._replace(text=log.cell.text or mark.text)  # the source may have been edited since
    return recordings


def parse_notebook(text: str, path: Path) -> Any:
    import nbformat

    with _damaged_notebook_explained(path), warnings.catch_warnings(action="ignore"):
        recordings_in(notebook := nbformat.convert(nbformat.reader.reads(text), 4))
    return notebook


@contextlib.contextmanager
def _damaged_notebook_explained(path: Path) -> Iterator[None]:
    try:
        yield
    except RecordingError:
        raise
    except Exception as error:
        raise RecordingError(f"{path} is a damaged notebook ({one_line(error, 80)}). Get a whole copy.") from None


def recordings_in(notebook: Any) -> list[Any]:
    outputs = (output for cell in notebook["cells"] for output in cell.get("outputs", ()))
    return [output["data"][MIME_TYPE] for output in outputs if MIME_TYPE in output.get("data", ())]


def parse(recordings: Sequence[Any], origin: str, *, has_checksums: bool = True) -> list[Recorded]:
    """Parses a file's recordings together, since a later one may refer to an earlier one."""
    for recording in recordings:
        _check_format(recording, origin)
    with _damage_explained(origin):
        if has_checksums and any(recording.get("checksum") != checksum(recording) for recording in recordings):
            raise ValueError("its checksum doesn't match")
        unpackers = [Unpacker(recording) for recording in recordings]
        if sum(unpacker.joined_length() for unpacker in unpackers) > limits.UNPACKED_CHARS:
            raise ValueError(f"it unpacks to more than {limits.UNPACKED_CHARS:,} characters")
        current = [_current(one, unpacker) for one, unpacker in zip(recordings, unpackers, strict=True)]
        contents = Contents(record for recording in current for record in recording["records"])
        lacking = _lacking_earlier(current)
        parsed = [
            Recorded(one["day"], ChatReader(one["records"], contents).chats(), one["id"] in lacking) for one in current
        ]
        formats = list(zip((recording["format"] for recording in current), parsed, strict=True))
        format1.complete([log for number, one in formats if number == 1 for log in one.logs])
        keys.upgrade([(one.day, one.logs) for number, one in formats if number < 3])
        return parsed


def _current(recording: dict[str, Any], unpacker: Unpacker) -> dict[str, Any]:
    """The recording with today's records, validated."""
    unpacked = format1.upgrade(recording) if recording["format"] == 1 else {**recording, "records": unpacker.records()}
    valid: dict[str, Any] = _VALIDATOR.validate_python(unpacked, strict=True)
    if valid["format"] == 2:
        format2.upgrade(valid["records"])
    return valid


def _check_format(recording: Any, origin: str) -> None:
    version = recording.get("format") if isinstance(recording, dict) else None
    if type(version) is not int or version < 1:
        raise RecordingError(f"{origin} isn't a recording: it has no format number. Name a saved chat or notebook.")
    if version > FORMAT:
        raise RecordingError(
            f"{origin} has format {version}, and this agent_magics reads up to {FORMAT}. Upgrade agent_magics."
        )


@contextlib.contextmanager
def _damage_explained(origin: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        problem = f"{'.'.join(map(str, error.errors()[0]['loc']))}: {error.errors()[0]['msg']}"
    except (ValueError, IndexError, RecursionError) as error:
        problem = str(error)
    else:
        return
    raise RecordingError(
        f"{origin} holds a recording that is damaged or was edited ({one_line(problem, 120)}). "
        "Get the original, or record it again."
    )


def needed_by(records: Sequence[Any]) -> set[str]:
    return {record["recording"] for record in records if record["type"] == "needs"}


def _lacking_earlier(recordings: Sequence[dict[str, Any]]) -> set[str]:
    """The ids of the recordings that depend, directly or not, on one that is missing."""
    needing: dict[str, list[str]] = {}
    for recording in recordings:
        for needed in needed_by(recording["records"]):
            needing.setdefault(needed, []).append(recording["id"])
    lacking, missing = set(), list(needing.keys() - {recording["id"] for recording in recordings})
    while missing:
        dependents = needing.pop(missing.pop(), [])
        lacking.update(dependents)
        missing += dependents
    return lacking
