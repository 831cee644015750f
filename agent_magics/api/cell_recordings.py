"""The recordings that go into a cell's outputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agent_magics.api.reports.sent_columns import with_sent_columns
from agent_magics.core.chat_log import ChatLog
from agent_magics.display import frontend
from agent_magics.runtime.run import Run
from agent_magics.storage.content_writer import Stored
from agent_magics.storage.writing import dump


def standing_alone(logs: Sequence[ChatLog]) -> dict[str, Any]:
    return dump(with_sent_columns(logs))


def at_end_of(run: Run) -> dict[str, Any]:
    """The run's recording. It refers to the recordings of earlier cells, unless those have been run again."""
    session, cell = run.session, run.cell.token
    if not isinstance(cell, frontend.Cell):
        return standing_alone(run.logs)
    stored = session.in_outputs = session.in_outputs or Stored()
    runs = session.recorded_cells
    is_rerun = cell.key in runs and runs[cell.key][0] is not cell and not session.is_batch_run
    if is_rerun:  # its outputs are gone, and the recordings of later cells may need them
        later = list(runs)[list(runs).index(cell.key) :]
        stored.forget([recording for key in later for recording in runs.pop(key)[1]])
    recording = dump(with_sent_columns(run.logs), earlier=stored)
    runs.setdefault(cell.key, (cell, []))[1].append(recording["id"])
    return recording
