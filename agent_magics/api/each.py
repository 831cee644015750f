"""The items that `--each` goes through: those of a list, or the rows of a table."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice
from typing import Any

from agent_magics.errors import UsageError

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
