"""Users' values as text for a model: whole and exact, where `str` would abridge a table or widen a number."""

from __future__ import annotations

import csv
import dataclasses
import io
import json
import re
from collections import deque
from collections.abc import Mapping
from typing import Any

from agent_magics.core import tables

_COLLECTIONS = (list, tuple, set, frozenset, deque)
_ADDRESS = re.compile(r"<.* at 0x[0-9a-fA-F]+\b.*>", re.S)


class HasNoText(ValueError):
    """Raised for a value whose `str` shows no content, such as a bare address. The message is its type's name."""


def as_text(value: Any, *, in_json: bool = False) -> str:
    """The value as text. With `in_json`, lists, dicts and dataclasses are written as JSON instead of as Python."""
    is_json = in_json and (isinstance(value, Mapping | list | tuple) or _is_record(value))
    try:
        return json.dumps(_plain(value, True), ensure_ascii=False) if is_json else str(_plain(value, False))
    except RecursionError:  # the value contains itself
        return str(value)


def _plain(value: Any, for_json: bool) -> Any:
    if isinstance(value, str | int | float | None) and type(value).__module__ != "numpy":
        return value
    if for_json:
        value = _as_fields(value)
    if type(value) is dict or (for_json and isinstance(value, Mapping)):
        return {as_text(key) if for_json else key: _plain(item, for_json) for key, item in value.items()}
    if type(value) in (list, tuple) or (for_json and isinstance(value, list | tuple)):
        return (tuple if type(value) is tuple else list)(_plain(item, for_json) for item in value)
    if for_json and isinstance(value, set | frozenset):
        return sorted((_plain(item, True) for item in value), key=str)
    if (unpacked := _unpacked(value)) is not value:
        return _plain(unpacked, for_json)
    parts = _as_fields(value)
    parts = dict(parts) if isinstance(parts, Mapping) else list(parts) if isinstance(parts, _COLLECTIONS) else None
    if parts is not None and str(whole := _plain(parts, for_json)) != str(parts):  # else its own text is whole
        return whole
    if _ADDRESS.fullmatch(text := str(value)) or type(value).__name__ == "LazyFrame":  # its str is only a query plan
        raise HasNoText(type(value).__name__)
    return text if for_json else value


def _is_record(value: Any) -> bool:
    """Whether to write the value field by field: it is a dataclass with no `__str__` of its own."""
    return dataclasses.is_dataclass(value) and not isinstance(value, type) and type(value).__str__ is object.__str__


def _as_fields(value: Any) -> Any:
    if _is_record(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump()
    return value._asdict() if isinstance(value, tuple) and hasattr(value, "_asdict") else value


def _unpacked(value: Any) -> Any:
    """A table as CSV, and an array as lists."""
    if tables.is_pandas(value):
        is_numbered = value.index.names == [None] and value.index.dtype.kind == "i"
        return pandas_csv(value, with_index=not (is_numbered and list(value.index) == list(range(len(value)))))
    if tables.as_narwhals(value) is not None:
        labels, columns = zip(*found, strict=True) if (found := list(tables.columns_of(value))) else ((), ())
        rows = zip(*map(tables.plain_values, columns), strict=True)
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows([labels, *rows])
        return text.getvalue().removesuffix("\n")
    if isinstance(value, type) or not hasattr(value, "tolist"):
        return value
    value = value.to_numpy() if type(value).__name__ == "Index" and value.dtype.kind == "f" else value
    dtype = value.dtype if type(value).__module__.startswith("numpy") else None
    if dtype is None or hasattr(value, "mask"):
        return value.tolist()
    if dtype.names:
        return [*value] if value.ndim else tuple(value[name] for name in dtype.names)
    if dtype.kind in "Mm" or dtype.char in "gGF":  # as plain values, these would be bare counts, or have other digits
        return _without_midnight(value).astype(str).tolist()
    return (value.astype(str).astype(float) if dtype.kind == "f" and dtype.itemsize < 8 else value).tolist()


def _without_midnight(value: Any) -> Any:
    """Converts datetimes to the coarsest unit that loses nothing, so that midnights print as dates."""
    for unit in ("D", "s") if value.dtype.kind == "M" and value.dtype.str.endswith("s]") else ():
        if (((coarse := value.astype(f"datetime64[{unit}]")) == value) | (value != value)).all():
            return coarse
    return value


def pandas_csv(table: Any, *, with_index: bool) -> str:
    """A pandas table as exact CSV. pandas alone would abridge an array in a cell, and widen a non-numpy float32."""
    is_frame = table.ndim == 2
    if any(map(_needs_own_cells, table.dtypes if is_frame else [table.dtype])):
        table = table.copy()
        for place, (_, column) in enumerate(tables.columns_of(table)):
            if _needs_own_cells(column.dtype):
                cells = type(column)([*map(_cell, tables.plain_values(column))], column.index, object, column.name)
                if is_frame:
                    table.isetitem(place, cells)
                else:
                    table = cells
    return str(table.to_csv(index=with_index, lineterminator="\n")).removesuffix("\n")


def _needs_own_cells(dtype: Any) -> bool:
    return bool(dtype == "object" or (type(dtype).__module__.startswith("pandas") and tables.narrowing(dtype)))


def _cell(item: Any) -> Any:
    plain = _plain(item, False)
    return str(plain) if isinstance(plain, list | tuple | dict) else plain
