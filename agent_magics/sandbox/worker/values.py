"""Plain data, arrays and tables as JSON: how variables leave the sandbox without pickle.

`save` runs inside the sandbox. `decode` runs in the kernel, on whatever the code chose to write.
"""

from __future__ import annotations

import base64
import datetime
import decimal
import io
import json
from collections.abc import Callable
from typing import Any

MOST_BYTES = 64 << 20
_SEQUENCES = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "datetime": datetime.datetime.fromisoformat,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "decimal": decimal.Decimal,
    "complex": complex,
    "bytes": base64.b64decode,
}


def fingerprint(value: Any) -> int | None:
    """Differs once the value has been changed in place. None for what can't leave the sandbox anyway."""
    try:
        return hash(json.dumps(encode(value)))
    except Exception:
        return None


def save(variables: dict[str, Any], path: str) -> None:
    members, room = [], MOST_BYTES - 10_000
    for name, value in variables.items():
        try:
            text = json.dumps(encode(value))
            if len(text) > room:
                raise ValueError(f"it is over the limit of {MOST_BYTES >> 20} MiB; save it to a file instead")
        except Exception as error:
            text = json.dumps(["refused", str(error)[:200]])
        room -= len(text)
        members.append(f"{json.dumps(name)}: {text}")
    with open(path, "w") as file:
        file.write("{" + ", ".join(members) + "}")


def encode(value: Any) -> Any:
    """A JSON scalar, or a list that starts with the name of a kind."""
    library = type(value).__module__.partition(".")[0]
    if library == "pandas":
        return _encode_pandas(value)
    if library == "numpy":
        return _encode_numpy(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, dict):
        return ["dict", [[encode(key), encode(item)] for key, item in value.items()]]
    for kind, sequence in _SEQUENCES.items():
        if isinstance(value, sequence):
            return [kind, [encode(item) for item in value]]
    if isinstance(value, datetime.date | datetime.time):
        return [type(value).__name__, value.isoformat()]
    if isinstance(value, datetime.timedelta):
        return ["timedelta", value.days, value.seconds, value.microseconds]
    if isinstance(value, decimal.Decimal | complex):
        return [type(value).__name__.lower(), str(value)]
    if isinstance(value, bytes):
        return ["bytes", base64.b64encode(value).decode()]
    raise TypeError(f"it is or holds a {type(value).__name__}, not plain data, an array or a table")


def _encode_numpy(value: Any) -> Any:
    import numpy

    if isinstance(value, numpy.datetime64 | numpy.timedelta64):  # as an item, it may be a bare number
        return ["scalar", _encode_numpy(numpy.array(value))]
    if not isinstance(value, numpy.ndarray):
        return encode(value.item())
    if hasattr(value, "mask"):
        raise TypeError("it is a masked array; use its filled() instead")
    if value.dtype.hasobject:
        return ["objects", list(value.shape), [encode(item) for item in value.ravel()]]
    buffer = io.BytesIO()
    numpy.save(buffer, value, allow_pickle=False)
    return ["array", base64.b64encode(buffer.getvalue()).decode()]


def _encode_pandas(value: Any) -> Any:
    import pandas

    if value is pandas.NA or value is pandas.NaT:
        return None
    if isinstance(value, pandas.DataFrame):
        columns = [_encode_column(value.iloc[:, place]) for place in range(value.shape[1])]
        return ["table", encode(value.index), encode(value.columns), columns]
    if isinstance(value, pandas.Series):
        return ["series", encode(value.index), encode(value.name), _encode_column(value)]
    if isinstance(value, pandas.Index):
        levels = [_encode_column(value.get_level_values(level)) for level in range(value.nlevels)]
        return ["index", encode(list(value.names)), levels]
    if isinstance(value, pandas.Interval):
        return ["interval", encode(value.left), encode(value.right), value.closed]
    if isinstance(value, pandas.Period):
        return ["period", str(value), value.freqstr]
    if isinstance(value, pandas.Timestamp | pandas.Timedelta):
        return [type(value).__name__, value.isoformat()]
    return _encode_numpy(value.to_numpy())


def _encode_column(column: Any) -> Any:
    if str(column.dtype) == "category":
        categorical = column.array
        return ["categories", encode(categorical.categories), encode(categorical.codes), categorical.ordered]
    is_numpy = type(column.dtype).__module__.startswith("numpy")
    return ["column", str(column.dtype), encode(column.to_numpy(None if is_numpy else object))]


def decode(data: Any) -> Any:
    if not isinstance(data, list):
        return data
    kind, *parts = data
    if kind == "refused":
        raise TypeError(parts[0])
    if kind == "dict":
        return {decode(key): decode(item) for key, item in parts[0]}
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](decode(item) for item in parts[0])
    if kind in _FROM_TEXT:
        return _FROM_TEXT[kind](parts[0])
    if kind == "scalar":
        return decode(parts[0])[()]
    if kind == "timedelta":
        return datetime.timedelta(*parts)
    return _decode_numpy(kind, parts) if kind in ("array", "objects") else _decode_pandas(kind, parts)


def _decode_numpy(kind: str, parts: list[Any]) -> Any:
    import numpy

    if kind == "array":
        return numpy.lib.format.read_array(io.BytesIO(base64.b64decode(parts[0])), allow_pickle=False)
    return numpy.fromiter(map(decode, parts[1]), object).reshape(parts[0])


def _decode_pandas(kind: str, parts: list[Any]) -> Any:
    import pandas

    match kind, parts:
        case "table", [index, labels, columns]:
            table = pandas.DataFrame(dict(enumerate(map(decode, columns))), pandas.RangeIndex(len(decode(index))))
            return table.set_axis(decode(index)).set_axis(decode(labels), axis=1)
        case "series", [index, name, column]:
            return pandas.Series(decode(column), name=decode(name)).set_axis(decode(index))
        case "index", [names, [level]]:
            return pandas.Index(decode(level), tupleize_cols=False).set_names(decode(names))
        case "index", [names, levels]:
            return pandas.MultiIndex.from_arrays([decode(level) for level in levels], names=decode(names))
        case "column", [str(dtype), items]:
            return pandas.Series(decode(items), dtype=dtype)
        case "categories", [categories, codes, ordered]:
            return pandas.Categorical.from_codes(decode(codes), decode(categories), ordered)
        case "interval", [left, right, closed]:
            return pandas.Interval(decode(left), decode(right), closed)
        case "period", [text, frequency]:
            return pandas.Period(text, frequency)
        case (("Timestamp" | "Timedelta"), [text]):
            return getattr(pandas, kind)(text)
    raise TypeError("it came back in an unknown form")
