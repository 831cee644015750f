"""pandas' values, in the form of `values.py`. `inner` encodes or decodes any part."""

from __future__ import annotations

import datetime
import zoneinfo
from collections.abc import Callable
from typing import Any

Inner = Callable[[Any], Any]


def zone_name(zone: Any) -> str | None:
    """The name of a zoneinfo or pytz time zone. None for a fixed offset."""
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def encode(value: Any, inner: Inner) -> Any:
    import pandas

    if value is pandas.NA or value is pandas.NaT:
        return ["missing", "NA" if value is pandas.NA else "NaT"]
    if isinstance(value, pandas.DataFrame):
        columns = [_encode_column(column, inner) for _, column in value.items()]
        return ["table", inner(value.index), inner(value.columns), columns]
    if isinstance(value, pandas.Series):
        return ["series", inner(value.index), inner(value.name), _encode_column(value, inner)]
    if isinstance(value, pandas.RangeIndex):
        return ["range_index", value.start, value.stop, value.step, inner(value.name)]
    if isinstance(value, pandas.Index):
        levels = [_encode_column(value.get_level_values(level), inner) for level in range(value.nlevels)]
        index = ["index", inner(list(value.names)), levels]
        is_regular = isinstance(value, pandas.DatetimeIndex | pandas.TimedeltaIndex) and value.freq
        return ["regular", index, value.freqstr] if is_regular else index
    if isinstance(value, pandas.Interval):
        return ["interval", inner(value.left), inner(value.right), value.closed]
    if isinstance(value, pandas.Period):
        return ["period", str(value), value.freqstr]
    if isinstance(value, pandas.Timestamp | pandas.Timedelta):
        return ["only_item", _encode_column(pandas.Series([value]), inner)]
    if isinstance(value, pandas.api.extensions.ExtensionArray):
        return ["pandas_array", _encode_column(pandas.Series(value), inner)]
    raise TypeError("it is no table, column or single value")


def _encode_column(column: Any, inner: Inner) -> Any:
    import pandas

    dtype, array = column.dtype, column.array
    if isinstance(dtype, pandas.CategoricalDtype):
        return ["categories", inner(array.categories), inner(array.codes), array.ordered]
    if isinstance(dtype, pandas.DatetimeTZDtype):
        offset = dtype.tz.utcoffset(None)
        zone = offset.total_seconds() if offset is not None else zone_name(dtype.tz)
        return ["zoned", inner(array.tz_convert(None).to_numpy()), zone]
    if isinstance(dtype, pandas.ArrowDtype):
        return ["arrow_column", inner(array.__arrow_array__())]
    if isinstance(dtype, pandas.IntervalDtype):
        return ["intervals", inner(array.left), inner(array.right), array.closed]
    if isinstance(array, pandas.arrays.IntegerArray | pandas.arrays.FloatingArray | pandas.arrays.BooleanArray):
        return ["masked", str(dtype), inner(array.to_numpy(dtype.numpy_dtype, na_value=0)), inner(array.isna())]
    name = f"string[{dtype.storage}]" if str(dtype) == "string" else str(dtype)
    return ["column", name, inner(column.to_numpy(None if type(dtype).__module__.startswith("numpy") else object))]


def decode(data: list[Any], inner: Inner) -> Any:
    import pandas

    match data:
        case ["missing", "NA" | "NaT" as name]:
            return getattr(pandas, name)
        case ["table", index, labels, columns]:
            table = pandas.DataFrame(dict(enumerate(map(inner, columns))), pandas.RangeIndex(len(inner(index))))
            return table.set_axis(inner(index)).set_axis(inner(labels), axis=1)
        case ["series", index, name, column]:
            return pandas.Series(inner(column), name=inner(name)).set_axis(inner(index))
        case ["range_index", int(start), int(stop), int(step), name]:
            return pandas.RangeIndex(start, stop, step, name=inner(name))
        case ["index", names, [level]]:
            return pandas.Index(column := inner(level), column.dtype, tupleize_cols=False).set_names(inner(names))
        case ["index", names, levels]:
            return pandas.MultiIndex.from_arrays([inner(level) for level in levels], names=inner(names))
        case ["regular", index, str(frequency)]:
            return type(found := inner(index))(found, freq=frequency, name=found.name)
        case ["only_item", column]:
            return inner(column).iloc[0]
        case ["pandas_array", column]:
            return pandas.Series(inner(column)).array
        case ["interval", left, right, closed]:
            return pandas.Interval(inner(left), inner(right), closed)
        case ["period", text, frequency]:
            return pandas.Period(text, frequency)
        case ["Timestamp" | "Timedelta" as kind, text]:
            return getattr(pandas, kind)(text)
    return _decode_column(data, inner)


def _decode_column(data: list[Any], inner: Inner) -> Any:
    import pandas

    match data:
        case ["column", str(dtype), items]:
            return pandas.Series(inner(items), dtype=dtype)
        case ["categories", categories, codes, ordered]:
            return pandas.Categorical.from_codes(inner(codes), inner(categories), ordered)
        case ["zoned", in_utc, str() | float() | int() as zone]:
            # pandas would read a name such as "dateutil/PATH" as a file's, so zoneinfo checks it first.
            known = (
                zoneinfo.ZoneInfo(zone).key if isinstance(zone, str) else datetime.timezone(datetime.timedelta(0, zone))
            )
            return pandas.Series(inner(in_utc)).dt.tz_localize("UTC").dt.tz_convert(known)
        case ["arrow_column", array]:
            return pandas.Series(pandas.arrays.ArrowExtensionArray(inner(array)))
        case ["intervals", left, right, closed]:
            return pandas.Series(pandas.arrays.IntervalArray.from_arrays(inner(left), inner(right), closed))
        case ["masked", str(dtype), items, mask]:
            return pandas.Series(type(pandas.array([], dtype))(inner(items), inner(mask)))
    raise TypeError("it came back in an unknown form")


def check_same(value: Any, back: Any) -> None:
    import pandas

    if isinstance(value, pandas.DataFrame):
        pandas.testing.assert_frame_equal(value, back, check_exact=True, check_flags=False)
    elif isinstance(value, pandas.Index):
        pandas.testing.assert_index_equal(value, back, check_exact=True)
    else:
        is_whole = isinstance(value, pandas.Series | pandas.api.extensions.ExtensionArray)
        ours, theirs = (pandas.Series(one if is_whole else [one]) for one in (value, back))
        pandas.testing.assert_series_equal(ours, theirs, check_exact=True, check_flags=False)
