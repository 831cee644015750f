"""The hash of a table or array, made a column at a time. It is part of the formats of recordings and of the cache."""

from __future__ import annotations

import hashlib
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

from agent_magics.core import tables

_ROWS_AT_ONCE = 1 << 17


def hash_in_columns(value: Any, cell_text: Callable[[Any], str]) -> str:
    """Hashes a table or array. Numbers and times are hashed as raw bytes, which is fast, and all else as text."""
    digest = hashlib.sha256()
    for label, column in _columns(value):
        digest.update(repr((label, len(column))).encode(errors="replace"))
        for start in range(0, len(column), _ROWS_AT_ONCE):
            cells = getattr(column, "iloc", column)[start : start + _ROWS_AT_ONCE]
            for array in map(_steadied, arrays := _as_arrays(cells)):
                digest.update(array.dtype.str.encode())
                digest.update(array.view("u1"))
            if not arrays:
                digest.update(_as_text(cells, cell_text).encode(errors="replace"))
    return digest.hexdigest()[:16]


def _columns(value: Any) -> Iterator[tuple[Any, Any]]:
    if tables.is_pandas(value):
        index = value.index
        levels = [] if hasattr(index, "step") else [index.get_level_values(level) for level in range(index.nlevels)]
        yield index.names if levels else repr(index), ()
        for label, column in (*enumerate(levels), *tables.columns_of(value)):
            if column.dtype == "category":
                yield from ((label, column.array.categories), (label, column.array.codes))
            else:
                yield (label, str(getattr(column.dtype, "tz", ""))), column
    elif tables.as_narwhals(value) is not None:
        yield from (((label, str(column.dtype)), column) for label, column in tables.columns_of(value))
    else:
        yield value.shape, value.reshape(-1)


def _as_arrays(cells: Any) -> list[Any]:
    """A column's numbers or times as a numpy array, plus its null mask if it has one. Empty for other types."""
    dtype = cells.dtype
    if hasattr(cells, "null_count"):
        return _narwhals_arrays(cells) if importlib.util.find_spec("numpy") else []  # polars works without numpy
    if getattr(dtype, "kind", "O") not in "biufcmM" or getattr(dtype, "char", "d") in "gG":  # long doubles have padding
        return []
    import numpy

    if isinstance(cells, numpy.ma.MaskedArray):
        return [cells.filled(0), numpy.ma.getmaskarray(cells)]
    if isinstance(dtype, numpy.dtype):
        return [numpy.asarray(cells)]
    if getattr(dtype, "tz", None):
        return [cells.array.tz_convert(None).to_numpy()]
    if hasattr(dtype, "numpy_dtype") and dtype.kind in "biuf":
        return [cells.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0)), numpy.asarray(cells.isna())]
    return []


def _narwhals_arrays(cells: Any) -> list[Any]:
    import narwhals

    if cells.dtype in (narwhals.Datetime, narwhals.Duration, narwhals.Date, narwhals.Boolean):
        cells = cells.cast(narwhals.Int32 if cells.dtype == narwhals.Date else narwhals.Int64)
    if not cells.dtype.is_numeric() or cells.dtype in (narwhals.Decimal, narwhals.Int128, narwhals.UInt128):
        return []
    return [cells.fill_null(0).to_numpy(), cells.is_null().to_numpy()]


def _steadied(array: Any) -> Any:
    """Normalises what differs between machines: the unit that pandas chose for times, and the sign of a NaN."""
    import numpy

    if array.dtype.kind in "mM" and array.dtype.str.endswith("s]"):
        common = array.astype(f"{array.dtype.kind}8[us]")
        array = common if common.astype(array.dtype).tobytes() == array.tobytes() else array
    array = numpy.ascontiguousarray(array)
    if array.dtype.kind == "f" and (is_nan := numpy.isnan(array)).any():
        return numpy.where(is_nan, array.dtype.type("nan"), array)
    return array


def _as_text(cells: Any, cell_text: Callable[[Any], str]) -> str:
    items = tables.plain_values(cells) if hasattr(cells, "null_count") else cells.tolist()
    kinds = {*map(type, items)}
    if kinds == {str} and (joined := "\0".join(items)).count("\0") < len(items):  # far faster than repr
        return f"\0{joined}"
    return repr(items if kinds <= {str, int, float, bool, type(None)} else [*map(cell_text, items)])
