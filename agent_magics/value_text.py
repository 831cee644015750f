"""Users' values as text for a model: whole, where `str` would leave out the middle of a table or an array."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

_DEEPEST = 4


def as_text(value: Any) -> str:
    """As `{{name}}` inserts it."""
    return str(_unabridged(value))


def as_result(value: Any) -> str:
    """As a tool returns it: the same, but with dicts, lists and dataclasses as JSON, and no label or date lost."""
    if not (isinstance(value, Mapping | list | tuple) or _is_record(value)):
        return str(_exact(value))
    try:
        return json.dumps(_as_json(value), ensure_ascii=False)
    except RecursionError:  # it holds itself
        return str(value)


def _is_pandas(value: Any) -> bool:
    return not isinstance(value, type) and hasattr(value, "to_csv") and hasattr(value, "index")


def _exact(value: Any) -> Any:
    if _is_pandas(value) and list(value.index[:1000]) != list(range(min(len(value), 1000))):
        return value.to_csv(lineterminator="\n").removesuffix("\n")
    dtype = getattr(value, "dtype", None) if type(value).__module__ == "numpy" else None
    if dtype is not None and dtype.kind in "Mm":  # as plain values, some would be counts of nanoseconds
        return value.astype(str).tolist()
    if dtype is not None and dtype.kind == "f" and dtype.itemsize < 8:  # widened, 0.1 would grow eight more digits
        return value.astype(str).astype(float).tolist()
    return _unabridged(value)


def _table_text(value: Any) -> str | None:
    if isinstance(value, type):
        return None
    if _is_pandas(value):
        is_numbered = value.index.names == [None] and value.index.dtype.kind == "i"
        return str(value.to_csv(index=not is_numbered, lineterminator="\n")).removesuffix("\n")
    return str(value.write_csv()).removesuffix("\n") if hasattr(value, "write_csv") else None


def _unabridged(value: Any, depth: int = 0) -> Any:
    if depth < _DEEPEST and type(value) in (list, tuple):
        return type(value)(_unabridged(item, depth + 1) for item in value)
    if depth < _DEEPEST and type(value) is dict:
        return {key: _unabridged(item, depth + 1) for key, item in value.items()}
    if (table := _table_text(value)) is not None:
        return table
    return value.tolist() if hasattr(value, "tolist") and not isinstance(value, type) else value


def _is_record(value: Any) -> bool:
    """A dataclass with a `__str__` of its own has said how it wants to be read."""
    return dataclasses.is_dataclass(value) and not isinstance(value, type) and type(value).__str__ is object.__str__


def _as_json(value: Any) -> Any:
    if _is_record(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    elif hasattr(value, "model_dump") and not isinstance(value, type):
        value = value.model_dump()
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(_exact(key)): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_as_json, value), key=str)
    if (plain := _exact(value)) is not value:
        return _as_json(plain)
    return value if isinstance(value, str | int | float | None) else str(value)
