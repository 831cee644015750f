"""Tables and columns of pandas, polars and pyarrow, as plain values that are equal to theirs."""

from __future__ import annotations

import contextlib
import functools
import math
import numbers
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import Any

_NARROW_FLOATS = {"float32": "<f", "float": "<f", "float16": "<e", "halffloat": "<e"}
"""The libraries' names for float32 and float16, each with its format for `struct`."""


def is_pandas(value: Any) -> bool:
    """Whether the value is a pandas DataFrame or Series."""
    return not isinstance(value, type) and hasattr(value, "to_csv") and hasattr(value, "iloc")


def as_narwhals(value: Any) -> Any:
    """A table or column of polars or pyarrow, in narwhals' common form. None for anything else."""
    if type(value).__module__.partition(".")[0] not in ("polars", "pyarrow"):
        return None
    import narwhals

    if type(value).__name__ == "RecordBatch" or type(value).__name__.endswith("Array"):
        import pyarrow

        wrap = {"RecordBatch": pyarrow.table, "ChunkedArray": lambda same: same}.get(type(value).__name__)
        value = wrap(value) if wrap else pyarrow.chunked_array([value])
    wrapped = narwhals.from_native(value, allow_series=True, pass_through=True)
    return wrapped if isinstance(wrapped, narwhals.DataFrame | narwhals.Series) else None


def is_table(value: Any) -> bool:
    return hasattr(value, "columns") and (is_pandas(value) or hasattr(as_narwhals(value), "iter_columns"))


def columns_of(table: Any) -> Iterator[tuple[Any, Any]]:
    """Each label with its column, which is pandas' own or else narwhals'. A lone column counts as a table."""
    if is_pandas(table):
        return iter(table.items() if table.ndim == 2 else [(table.name, table)])
    wrapped = as_narwhals(table)
    return ((one.name, one) for one in (wrapped.iter_columns() if hasattr(wrapped, "iter_columns") else [wrapped]))


def is_missing(value: Any) -> bool:
    """Whether the value marks an empty cell: None, NaN, NA or NaT."""
    is_nan = isinstance(value, numbers.Real) and value != value
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")


def plain_values(column: Any) -> list[Any]:
    """A column as Python values. Sub-microsecond times become text, and a float32 gains no spurious digits."""
    values = [*column.tolist()] if is_pandas(column) else _exact_times(column)
    dtype = column.dtype if is_pandas(column) else getattr(column.to_native(), "type", column.dtype)
    return [*map(narrow, values)] if (narrow := narrowing(dtype)) else values


def _exact_times(column: Any) -> list[Any]:
    import narwhals

    is_fine = column.dtype == narwhals.Time or getattr(column.dtype, "time_unit", "") == "ns"
    if is_fine and str(column.implementation) == "polars" and (column.cast(narwhals.Int64) % 1000 != 0).any():
        return [*column.to_native().dt.to_string("iso").to_list()]
    if str(getattr(column.to_native(), "type", "")) == "time64[ns]":
        return [*column.to_native().cast("string").to_pylist()]
    return [*column.to_list()]


def narrowing(dtype: Any) -> Callable[[Any], Any] | None:
    """A function that drops spurious digits from a dtype's float32 and float16 values. None if it has none."""
    if code := _NARROW_FLOATS.get(str(dtype).lower()):
        return functools.partial(_shortest, code)
    if fields := getattr(dtype, "fields", None):  # a struct
        by_name = {field.name: narrowing(getattr(field, "type", None) or field.dtype) for field in fields}
        return functools.partial(_in_fields, by_name) if any(by_name.values()) else None
    inner = (
        getattr(getattr(dtype, "categories", None), "dtype", None) if type(dtype).__module__[:6] == "pandas" else None
    )
    for name in ("pyarrow_dtype", "subtype", "value_type", "inner"):
        inner = getattr(dtype, name, None) if inner is None else inner
    narrow = None if inner is None else narrowing(inner)
    return narrow and functools.partial(_in_lists, narrow)


def _in_fields(by_name: Mapping[str, Any], value: Any) -> Any:
    return value and {name: by_name[name](one) if by_name[name] else one for name, one in value.items()}


def _in_lists(narrow: Callable[[Any], Any], value: Any) -> Any:
    return [_in_lists(narrow, one) for one in value] if isinstance(value, list) else narrow(value)


def _shortest(code: str, value: Any) -> Any:
    """The float with the fewest digits that is the same in the narrow type."""
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        return value
    exact = struct.pack(code, value)
    for digits in range(1, 10):
        with contextlib.suppress(OverflowError):
            if struct.pack(code, short := float(f"{float(value):.{digits}g}")) == exact:
                return short
    return value


def size_of(value: Any) -> int:
    """The number of cells or items in a value, or 0 if that isn't cheap to find."""
    if isinstance(value, str | list | tuple | set | frozenset | dict):
        return len(value)
    if (wrapped := as_narwhals(value)) is not None:
        return int(len(wrapped) * len(getattr(wrapped, "columns", "1")))
    return size if isinstance(size := getattr(value, "size", None), int) else 0


def bytes_of(value: Any) -> int:
    """A value's approximate size in bytes, or 0 if that isn't cheap to find."""
    if is_pandas(value):
        return int(sum(column.nbytes for _, column in columns_of(value)))
    return int(value.estimated_size() if hasattr(value, "estimated_size") else getattr(value, "nbytes", 0))
