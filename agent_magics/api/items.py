"""The items that `--each` goes through: those of a list, or the rows of a table."""

from __future__ import annotations

import contextlib
import copy
import json
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from agent_magics.api.session import notify
from agent_magics.core import limits, tables, value_text
from agent_magics.core.errors import UsageError, one_line
from agent_magics.core.json_text import users_json
from agent_magics.core.pictures import is_picture
from agent_magics.core.redaction import clean, holds_key_in_base64
from agent_magics.core.text_deltas import TextDelta
from agent_magics.core.trials import ITEM, ItemTable
from agent_magics.runtime.context import current_context
from agent_magics.sandbox.worker.values import decode, encode

MOST_ITEMS = 100_000


class Row(dict[Any, Any]):
    """A table's row, whose columns win over attributes in `{{item.column}}`."""

    def __str__(self) -> str:
        return "\n".join(f"{column}: {cell_text(value)}" for column, value in self.items())


def current_item() -> Any:
    """Inside a tool, a guard or a check, the item of its chat. None outside a batch with `--each`.

    Example:
        >>> def read_mail():
        ...     return current_item()["mail"]
    """
    context = current_context()
    return own_copy(context.branch.trial.values.get(ITEM)) if context else None


def own_copy(item: Any) -> Any:
    """Several chats share an item, so none may change it."""
    return copy.copy(item) if isinstance(item, dict | list) else item


def cell_text(value: Any) -> str:
    return "" if tables.is_missing(value) else value_text.as_text(value)


class Items(NamedTuple):
    values: Sequence[Any]
    labels: Sequence[Any]
    table: ItemTable


def items_of(source: Any, limit: int | None) -> Items:
    most, is_table = min(limit or MOST_ITEMS + 1, MOST_ITEMS + 1), tables.is_table(source)
    if type(source).__name__ == "LazyFrame":
        raise UsageError("--each can't go through a LazyFrame. Call its collect() first.")
    if not is_table and (isinstance(source, str | bytes | Mapping) or not hasattr(source, "__iter__")):
        raise UsageError(f"--each takes a list or a table, not a {type(source).__name__}.")
    if is_table and len(set(labels := list(getattr(source, "column_names", None) or source.columns))) < len(labels):
        raise UsageError("--each: two of the table's columns have the same name. Rename one.")
    if tables.is_pandas(source) or tables.as_narwhals(source) is not None:
        source = source.iloc[:most].copy() if tables.is_pandas(source) else source[:most]
        columns = {label: tables.plain_values(column) for label, column in tables.columns_of(source)}
        cells = zip(*columns.values(), strict=True) if columns else [()] * len(source)
        values = [Row(zip(columns, row, strict=True)) if is_table else row[0] for row in cells]
        columns = columns if is_table else {label or ITEM: values for label in columns}
    else:
        values = list(islice(source, most))
        rows = [one if isinstance(one, Mapping) else {ITEM: one} for one in values]
        columns = {label: [row.get(label) for row in rows] for label in {label: 0 for row in rows for label in row}}
    if len(values) > MOST_ITEMS:
        raise UsageError(f"--each takes up to {MOST_ITEMS:,} items. Split them into parts.")
    if not tables.is_pandas(source):
        return Items(values, range(len(values)), item_table(columns))
    return Items(values, source.index, item_table(source if is_table else source.to_frame(next(iter(columns)))))


def stand_in(value: Any) -> str:
    """A value's text, or words for one whose own text would differ from run to run."""
    with contextlib.suppress(value_text.HasNoText):
        if not is_picture(value):
            return value_text.as_text(value)
    return f"(a {'picture' if is_picture(value) else type(value).__name__})"


def as_json(item: Any) -> str:
    """What a row is known by."""
    columns = item.items() if isinstance(item, Mapping) else [(ITEM, item)]
    is_plain = str | int | float | None
    return users_json({str(key): value if isinstance(value, is_plain) else stand_in(value) for key, value in columns})


def item_table(live: Any) -> ItemTable:
    """A column that can't be stored equal is stored as text, and named when it is read."""
    is_frame, columns, as_text = tables.is_pandas(live), [], []
    for label, column in live.items():
        try:
            columns.append(encode(column.reset_index(drop=True) if is_frame else column))
        except (TypeError, RecursionError):
            columns.append(encode([*map(stand_in, column)]))
            as_text.append(str(label))
    text = ""
    with contextlib.suppress(TypeError, ValueError):
        axes = encode([live.columns, live.index] if is_frame else [list(live), None])
        text = clean(json.dumps({"axes": axes, "columns": columns, "as_text": as_text}))
    is_fit = len(text) <= limits.STORED_TABLE_CHARS and not holds_key_in_base64(text)
    return ItemTable(TextDelta(None, 0, text if is_fit else ""), live)


def live_table(table: ItemTable) -> Any:
    """None if the recording doesn't hold it."""
    if table.live is None:
        try:
            table.live = _read(json.loads(table.stored.text()))
        except Exception as error:  # a recording may hold anything
            why = one_line(error, 100) if table.stored.length else "it was too large, or held a key"
            notify(f"The recording has the items only as plain numbers and text, and not their own table ({why}).")
            table.live = {}
    return table.live if len(table.live) else None


def _read(stored: dict[str, Any]) -> Any:
    (labels, index), columns = decode(stored["axes"]), [*map(decode, stored["columns"])]
    if stored["as_text"]:
        notify(f"A recording can't hold the values of {one_line(', '.join(stored['as_text']))}, so they are text here.")
    if index is None:
        return dict(zip(labels, columns, strict=True))
    import pandas

    return pandas.DataFrame(dict(enumerate(columns)), range(len(index))).set_axis(index).set_axis(labels, axis=1)
