"""One chat for each item of a list, or row of a table."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

from agent_magics.api.results import ChatResult, ChatResults, collecting
from agent_magics.engine.batch import Batch
from agent_magics.engine.conversation import Chat
from agent_magics.errors import UsageError
from agent_magics.recording.writing import as_json

MOST_ITEMS = 100_000


class Row(dict[str, Any]):
    """A table's row, whose columns win over attributes in `{{item.column}}`."""

    def __str__(self) -> str:
        return "\n".join(f"{column}: {value}" for column, value in self.items())


def items_of(source: Any) -> tuple[list[Any], Any]:
    """The items, and the table that they came from, if any."""
    if isinstance(source, str | bytes | Mapping) or not hasattr(source, "__iter__"):
        raise UsageError(f"--each takes a list or a DataFrame, not a {type(source).__name__}.")
    is_table = hasattr(source, "columns") and hasattr(source, "iloc")
    if is_table and not source.columns.is_unique:
        raise UsageError("--each: two of the table's columns have the same name. Rename one.")
    items = list(
        islice(map(Row, source.head(MOST_ITEMS + 1).to_dict("records")) if is_table else source, MOST_ITEMS + 1)
    )
    if len(items) > MOST_ITEMS:
        raise UsageError(f"--each takes up to {MOST_ITEMS:,} items. Split them into parts.")
    is_series = not is_table and hasattr(source, "to_frame")
    return items, source.copy() if is_table else source.to_frame(source.name or "item") if is_series else None


@contextlib.contextmanager
def _rarer_garbage_collection() -> Iterator[None]:
    """At the usual pace, requests in flight count as long-lived, and set off full collections that stall every row."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], 20_000))  # 0 means that the user turned collection off
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def run_each(
    items: list[Any], table: Any, chat_for: Callable[[Any], tuple[Chat, list[str]]], jobs: int, **run_options: Any
) -> ChatResults:
    described = [
        as_json({str(key): value for key, value in item.items()} if isinstance(item, Mapping) else {"item": item})
        for item in items
    ]
    batch = Batch(described, lambda row: chat_for(items[row]), jobs)
    with _rarer_garbage_collection(), collecting(many=True, **run_options) as collected:
        collected.results.table = table
        collected.build = lambda: map(ChatResult, batch.logs, batch.conversations)
        batch.run()
    return collected.results
