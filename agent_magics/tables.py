"""Tables and columns of pandas, polars and pyarrow, as plain values that are equal to theirs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any


def is_pandas(value: Any) -> bool:
    """A DataFrame or a Series."""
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


def plain_values(column: Any) -> list[Any]:
    """A time finer than Python's own comes as text. A float32 keeps the digits that it shows, and gains no more."""
    is_narrow = str(column.dtype).lower().startswith(("float32", "float16"))
    if is_pandas(column):
        values = [*column.tolist()]
        return [_narrowed(value, str(column.dtype)) for value in values] if is_narrow else values
    import narwhals

    if is_narrow:
        return [*column.cast(narwhals.Float32).cast(narwhals.String).cast(narwhals.Float64).to_list()]
    is_fine = column.dtype == narwhals.Time or getattr(column.dtype, "time_unit", "") == "ns"
    if is_fine and str(column.implementation) == "polars" and (column.cast(narwhals.Int64) % 1000 != 0).any():
        return [*column.to_native().dt.to_string("iso").to_list()]
    if str(getattr(column.to_native(), "type", "")) == "time64[ns]":
        return [*column.to_native().cast("string").to_pylist()]
    return [*column.to_list()]


def _narrowed(value: Any, dtype: str) -> Any:
    import numpy

    return float(str(numpy.dtype(dtype.lower()[:7]).type(value))) if isinstance(value, float) else value


def size_of(value: Any) -> int:
    """How many cells or items it has, as far as that can be told at once."""
    if isinstance(value, str | list | tuple | set | frozenset | dict):
        return len(value)
    if (wrapped := as_narwhals(value)) is not None:
        return int(len(wrapped) * len(getattr(wrapped, "columns", "1")))
    return size if isinstance(size := getattr(value, "size", None), int) else 0


def bytes_of(value: Any) -> int:
    """Roughly, and 0 if that can't be told at once."""
    if is_pandas(value):
        return int(sum(column.nbytes for _, column in columns_of(value)))
    return int(value.estimated_size() if hasattr(value, "estimated_size") else getattr(value, "nbytes", 0))
