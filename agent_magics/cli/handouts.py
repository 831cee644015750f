"""Tells the runs that came with a lesson from those that a student made."""

from __future__ import annotations

import contextlib
import functools
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from agent_magics.chat_log import ChatLog
from agent_magics.errors import UsageError
from agent_magics.files import lesson_recordings
from agent_magics.magics.line import split
from agent_magics.recording.reading import read, recordings_in

_REPLAY_LINE = re.compile(r"^\s*%agent_replay[ \t]+(.+)", re.M)


def identity(log: ChatLog) -> Hashable:
    """The same in every copy of one run, and in no other run. Format 1 has no ids, but it has the seconds taken."""
    if not any(exchange.options is None for exchange in log.exchanges) and log.started % 60:
        return log.id
    return log.title, log.day, log.seconds, tuple((message.content, message.origin) for message in log.messages)


@functools.cache
def runs_in(path: Path) -> frozenset[Hashable]:
    return frozenset(identity(log) for recording in read(path) for log in recording.logs)


def lessons_runs(notebook: Any, path: Path) -> set[Hashable]:
    """Those in the recording that the notebook replays from its start, wherever that can be found."""
    found: set[Hashable] = set()
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code" and (line := _REPLAY_LINE.search(cell["source"])):
            folders = [*path.parents, Path.cwd(), lesson_recordings(1), lesson_recordings(2)]
            with contextlib.suppress(UsageError):
                name = " ".join(split(line[1].partition(" --")[0]))
                files = {(folder / name).resolve() for folder in folders if (folder / name).is_file()}
                for file in files - {path.resolve()}:
                    found |= runs_in(file)
        if found or recordings_in({"cells": [cell]}):
            break
    return found


def in_several(notebooks: Iterable[Sequence[ChatLog]]) -> set[Hashable]:
    """A run that stands in two notebooks was made in at most one of them."""
    uses: Mapping[Hashable, int] = Counter(run for logs in notebooks for run in {*map(identity, logs)})
    return {run for run, count in uses.items() if count > 1}
