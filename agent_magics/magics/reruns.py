"""When the latest `--continue` cell runs again, its earlier turns are taken back first."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from agent_magics.api.session import ANSWERS_VARIABLE
from agent_magics.display import frontend
from agent_magics.engine.agent import Agent, History
from agent_magics.engine.floor import Floor


class _Continuation(NamedTuple):
    cell: str
    run: frontend.Cell | None
    starts: list[tuple[History, int]]
    last_entry: dict[str, Any]


_latest: dict[frozenset[Agent], _Continuation] = {}


@contextlib.contextmanager
def replacing_own_turns(floors: Sequence[Floor], source: str) -> Iterator[None]:
    """A cell is known by the front end's id or, failing that, by its text."""
    with contextlib.ExitStack() as stack:
        # `agent-magics run` runs no cell twice, so there the same text is another cell.
        for floor in floors if ANSWERS_VARIABLE not in os.environ else ():
            stack.enter_context(_continuing(floor, frontend.cell_id() or source))
        yield


@contextlib.contextmanager
def _continuing(floor: Floor, cell: str) -> Iterator[None]:
    key, histories, run = frozenset(floor.everyone), floor.histories(), frontend.current_cell()
    latest, whole = _latest.get(key), [list(history) for history in histories]
    if latest and not any(history[-1] is latest.last_entry for history in histories if history):
        latest = None  # something else has been said since
    if latest and latest.cell == cell and latest.run is not run:
        for history, length in latest.starts:
            del history[length:]
    starts = [(history, len(history)) for history in histories]
    try:
        yield
    finally:
        if all(len(history) == length for history, length in starts):  # it failed before a word was said
            for history, before in zip(histories, whole, strict=True):
                history[:] = before
        else:
            is_same_run = latest is not None and latest.run is run
            _latest[key] = _Continuation(
                cell, run, latest.starts if latest and is_same_run else starts, histories[0][-1]
            )
