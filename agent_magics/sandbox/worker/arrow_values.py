"""Tables and columns of polars and pyarrow, in the form of `values.py`. `inner` encodes or decodes any part.

pyarrow's go in its own stream format, which it can check. polars trusts such a stream, so its own go as plain values.
"""

from __future__ import annotations

import base64
from collections.abc import Callable
from typing import Any

Inner = Callable[[Any], Any]
_TYPE_ARGUMENTS = {
    "Datetime": ("time_unit", "time_zone"),
    "Duration": ("time_unit",),
    "Decimal": ("precision", "scale"),
}


def encode(value: Any, inner: Inner) -> Any:
    kind = type(value).__name__
    if type(value).__module__.startswith("pyarrow"):
        return _encode_pyarrow(value)
    if kind not in ("DataFrame", "Series"):
        raise TypeError("call its collect() first" if kind == "LazyFrame" else "it is no table or column")
    columns = value.get_columns() if kind == "DataFrame" else [value]
    cells = [(one.to_physical() if one.dtype.is_temporal() else one).to_list() for one in columns]
    return [
        "polars",
        kind,
        [[one.name, _type_of(one.dtype), inner(own)] for one, own in zip(columns, cells, strict=True)],
    ]


def _type_of(dtype: Any) -> list[Any]:
    match name := dtype.base_type().__name__:
        case "List":
            return [name, _type_of(dtype.inner)]
        case "Array":
            return [name, _type_of(dtype.inner), dtype.size]
        case "Struct":
            return [name, {field.name: _type_of(field.dtype) for field in dtype.fields}]
        case "Enum":
            return [name, dtype.categories.to_list()]
    return [name, *(getattr(dtype, argument) for argument in _TYPE_ARGUMENTS.get(name, ()))]


def _as_type(data: list[Any]) -> Any:
    import polars

    match data:
        case ["List" | "Array" as name, inner, *size]:
            return getattr(polars, name)(_as_type(inner), *size)
        case ["Struct", dict(fields)]:
            return polars.Struct({name: _as_type(field) for name, field in fields.items()})
        case [name, *arguments] if name != "Object" and isinstance(kind := getattr(polars, name), type):
            if issubclass(kind, polars.DataType):
                return kind(*arguments)
    raise TypeError("a column holds Python objects")


def _encode_pyarrow(value: Any) -> Any:
    import pyarrow

    kinds = ("Table", "RecordBatch", "ChunkedArray", "Array")
    if not (kind := next((name for name in kinds if isinstance(value, getattr(pyarrow, name))), None)):
        raise TypeError("it is no table or column")
    table = pyarrow.table({"": value} if kind.endswith("Array") else value)
    with pyarrow.ipc.new_stream(sink := pyarrow.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return ["pyarrow", kind, base64.b64encode(sink.getvalue()).decode()]


def decode(data: list[Any], inner: Inner) -> Any:
    library, kind, content = data
    if library == "pyarrow":
        return _decode_pyarrow(kind, base64.b64decode(content))
    import polars

    try:
        columns = []
        for name, stored_type, cells in content:
            is_counted = (dtype := _as_type(stored_type)).is_temporal()
            columns.append(polars.Series(name, inner(cells), polars.Int64 if is_counted else dtype).cast(dtype))
    except polars.exceptions.PanicException as error:  # it derives from BaseException
        raise TypeError(str(error)) from None
    return polars.DataFrame(columns) if kind == "DataFrame" else columns[0]


def _decode_pyarrow(kind: str, stream: bytes) -> Any:
    import pyarrow

    if int(pyarrow.__version__.partition(".")[0]) < 15:
        raise TypeError("pyarrow before version 15 may unpickle what it reads; upgrade it")
    table = pyarrow.ipc.open_stream(stream).read_all()
    table.validate(full=True)
    if kind == "RecordBatch":
        return pyarrow.record_batch([column.combine_chunks() for column in table.columns], schema=table.schema)
    return table if kind == "Table" else table[0].combine_chunks() if kind == "Array" else table[0]


def check_same(value: Any, back: Any) -> None:
    if type(value).__module__.startswith("polars"):
        from polars import testing

        same = testing.assert_frame_equal if hasattr(value, "get_columns") else testing.assert_series_equal
        same(value, back, check_exact=True)
