"""Lets a model see the figures that code drew."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace

from agent_magics.core import pictures
from agent_magics.core.errors import UsageError
from agent_magics.core.history import HistoryItem
from agent_magics.core.messages import CodeRun
from agent_magics.core.parts import Picture


def with_figures(history: Sequence[HistoryItem]) -> list[HistoryItem]:
    """Adds the figures to a copy of the history, for one model call. Other agents' models may not see pictures."""
    return [
        replace(item, message=item.message.with_added(figures))
        if item.message.code and (figures := _figures(item.message.code))
        else item
        for item in history
    ]


@functools.lru_cache(maxsize=32)
def _figures(run: CodeRun) -> tuple[Picture, ...]:
    made = [file.data for file in run.files if file.data and file.name.lower().endswith(pictures.SUFFIXES)]
    figures = []
    for data in dict.fromkeys([*made, *(shown.data for shown in run.shown if shown.media_type.startswith("image/"))]):
        with contextlib.suppress(UsageError):  # code can write anything under such a name
            figures.append(pictures.from_bytes(data, "A figure"))
    return tuple(figures)
