"""Plain data, arrays and tables as JSON: how values leave the sandbox, and are stored, without pickle.

`save` runs inside the sandbox. `decode` runs in the kernel, on whatever the code chose to write.
A value is a JSON scalar, or a list that starts with the name of a kind. Released kinds must keep their meaning.
"""

from __future__ import annotations

import base64
import datetime
import decimal
import io
import json
import zoneinfo
from collections.abc import Callable
from typing import Any

from agent_magics.sandbox.worker import arrow_values, pandas_values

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
    """A hash that detects changes made in place. None for a value that can't leave the sandbox anyway."""
    try:
        return hash(json.dumps(_encode(value)))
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
            text = json.dumps(refusal(str(error)[:200]))
        room -= len(text)
        members.append(f"{json.dumps(name)}: {text}")
    with open(path, "w") as file:
        file.write("{" + ", ".join(members) + "}")


def refusal(why: str) -> list[str]:
    return ["refused", why]


def encode(value: Any) -> Any:
    """Encodes a value, or raises TypeError if it wouldn't decode equal. Tables and pandas values are round-tripped."""
    return _encode(value, is_checked=True)


def _encode(value: Any, is_checked: bool = False) -> Any:
    def inner(item: Any) -> Any:
        return _encode(item, is_checked)

    library = type(value).__module__.partition(".")[0]
    if codec := {"pandas": pandas_values, "polars": arrow_values, "pyarrow": arrow_values}.get(library):
        try:
            data = codec.encode(value, _encode)
            if is_checked:
                codec.check_same(value, decode(data))
        except Exception as error:
            why = " ".join(str(error).split())[:120] or type(error).__name__
            raise TypeError(f"it is or holds a {type(value).__name__} that wouldn't come back equal ({why})") from None
        return data
    if library == "numpy":
        return _encode_numpy(value, inner)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, dict):
        return ["dict", [[inner(key), inner(item)] for key, item in value.items()]]
    for kind, sequence in _SEQUENCES.items():
        if isinstance(value, sequence):
            return [kind, [inner(item) for item in value]]
    if isinstance(value, datetime.datetime) and (zone := pandas_values.zone_name(value.tzinfo)):
        return ["in_zone", value.isoformat(), zone]
    if isinstance(value, datetime.time) and value.tzinfo and value.utcoffset() is None:
        raise TypeError("it is or holds a time of day in a named zone; give it a date")
    if isinstance(value, datetime.date | datetime.time):
        kind = next(name for name in ("datetime", "date", "time") if isinstance(value, getattr(datetime, name)))
        return [kind, value.isoformat()]
    if isinstance(value, datetime.timedelta):
        return ["timedelta", value.days, value.seconds, value.microseconds]
    if isinstance(value, decimal.Decimal | complex):
        return ["complex" if isinstance(value, complex) else "decimal", str(value)]
    if isinstance(value, bytes):
        return ["bytes", base64.b64encode(value).decode()]
    raise TypeError(f"it is or holds a {type(value).__name__}, not plain data, an array or a table")


def _encode_numpy(value: Any, inner: Callable[[Any], Any]) -> Any:
    import numpy

    if isinstance(value, numpy.generic):
        is_plain = value.dtype.kind in "biuSU" or value.dtype.char in "efdFD"
        return inner(value.item()) if is_plain else ["scalar", inner(numpy.array(value))]
    if hasattr(value, "mask"):
        raise TypeError("it is a masked array; use its filled() instead")
    if not isinstance(value, numpy.ndarray) or (value.dtype.hasobject and value.dtype != object):
        raise TypeError(f"it is or holds numpy's {getattr(value, 'dtype', type(value).__name__)}; use astype(object)")
    if value.dtype.hasobject:
        return ["objects", list(value.shape), [inner(item) for item in value.ravel()]]
    buffer = io.BytesIO()
    numpy.save(buffer, value, allow_pickle=False)
    return ["array", base64.b64encode(buffer.getvalue()).decode()]


def decode(data: Any) -> Any:
    if not isinstance(data, list):
        return data
    match data:
        case ["refused", why]:
            raise TypeError(why)
        case ["dict", pairs]:
            return {decode(key): decode(item) for key, item in pairs}
        case [kind, items] if kind in _SEQUENCES:
            return _SEQUENCES[kind](decode(item) for item in items)
        case [kind, text] if kind in _FROM_TEXT:
            return _FROM_TEXT[kind](text)
        case ["in_zone", text, zone]:
            return datetime.datetime.fromisoformat(text).astimezone(zoneinfo.ZoneInfo(zone))
        case ["scalar", array]:
            return decode(array)[()]
        case ["timedelta", *parts]:
            return datetime.timedelta(*parts)
        case ["array" | "objects", *_]:
            return _decode_numpy(data)
        case ["polars" | "pyarrow", *_]:
            return arrow_values.decode(data, decode)
    return pandas_values.decode(data, decode)


def _decode_numpy(data: list[Any]) -> Any:
    import numpy

    if data[0] == "array":
        return numpy.lib.format.read_array(io.BytesIO(base64.b64decode(data[1])), allow_pickle=False)
    return numpy.fromiter(map(decode, data[2]), object).reshape(data[1])
