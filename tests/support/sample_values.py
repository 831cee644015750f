"""Seeded columns of every type that pandas, polars and numpy have, each with a missing or an extreme value."""

import datetime
import decimal
import random
import zoneinfo

import numpy
import pandas
import polars
import pyarrow

OSLO = zoneinfo.ZoneInfo("Europe/Oslo")
TEXTS = ["007", "", 'a,"b"\nc', "NA", "名前"]


def numpy_arrays(seed):
    draw = numpy.random.default_rng(seed)
    arrays = {"bool": draw.random(3) < 0.5, "str": numpy.array(TEXTS[:3]), "bytes": numpy.array([b"a", b"\xff", b""])}
    for name in (f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)):
        limits = numpy.iinfo(name)
        arrays[name] = numpy.array([limits.min, limits.max, draw.integers(100)], name)
    for name in ("float16", "float32", "float64", "complex64", "complex128"):
        arrays[name] = numpy.array([0.1, draw.normal(), numpy.nan], name)
    for name in (f"{kind}64[{unit}]" for kind in ("datetime", "timedelta") for unit in ("s", "ms", "us", "ns")):
        arrays[name] = numpy.array([draw.integers(10**9), -1, numpy.iinfo("int64").min]).view(name)
    return arrays


def pandas_columns(seed):
    draw = random.Random(seed)
    times = pandas.Series(numpy_arrays(seed)["datetime64[ns]"])
    columns = {name: pandas.Series(array) for name, array in numpy_arrays(seed).items() if name != "bytes"}
    for name in (f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)):
        columns[name] = pandas.Series([int(numpy.iinfo(name.lower()).max), None, draw.randrange(100)], dtype=name)
    given = {
        "Float32": [0.1, None, 2],
        "Float64": [draw.random(), None, float("inf")],
        "boolean": [True, None, False],
        "string[python]": [*draw.sample(TEXTS, 2), None],
        "string[pyarrow]": [*draw.sample(TEXTS, 2), None],
        "category": ["b", None, "a"],
        "period[M]": ["2026-01", None, "1999-12"],
        "int64[pyarrow]": [2**53 + 1, None, 1],
        "Sparse[float64]": [None, draw.random(), None],
        "object": [2**70, decimal.Decimal("0.10"), [datetime.date(2026, 1, 1)]],
    }
    columns |= {name: pandas.Series(cells, dtype=name) for name, cells in given.items()}
    columns["zoned"] = times.dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo")
    columns["offset"] = times.dt.tz_localize(datetime.timezone(datetime.timedelta(hours=5.5)))
    columns["bins"] = pandas.cut(pandas.Series([1, 5, None]), [0, 2, 9])
    columns["interval"] = pandas.Series(pandas.interval_range(0, 3))
    return columns


def polars_columns(seed):
    draw = random.Random(seed)
    columns = [
        polars.Series(name, array) for name, array in numpy_arrays(seed).items() if name[:3] in ("int", "uin", "boo")
    ]
    count, day = draw.randrange(10**9) * 1000 + 1, datetime.date(2026, 1, draw.randrange(1, 28))
    given = {
        polars.Int64: [2**53 + 1, None, 1],
        polars.Int128: [2**100, None, 1],
        polars.Float32: [0.1, None, float("nan")],
        polars.Float64: [draw.random(), None, float("nan")],
        polars.String: [*draw.sample(TEXTS, 2), None],
        polars.Binary: [b"\xff", b"", None],
        polars.Date: [day, None, day],
        polars.Decimal(30, 2): [decimal.Decimal("123456789012345678901.10"), None, decimal.Decimal(0)],
        polars.Categorical: ["b", None, "a"],
        polars.Enum(["low", "high"]): ["high", None, "low"],
        polars.List(polars.Int64): [[2**53 + 1, None], None, []],
        polars.Array(polars.Int8, 2): [[1, 2], [3, None], [5, 6]],
        polars.Struct({"a": polars.Int64, "b": polars.Date}): [{"a": 1, "b": day}, None, {"a": None, "b": None}],
        polars.Null: [None] * 3,
    }
    columns += [polars.Series(str(dtype), cells, dtype) for dtype, cells in given.items()]
    for dtype in (polars.Datetime("ns", "Europe/Oslo"), polars.Datetime("ms"), polars.Duration("ns"), polars.Time):
        columns.append(polars.Series(str(dtype), [count, None, 0]).cast(dtype))
    return columns


def frames(seed):
    """One of each library."""
    ids = {"id": pyarrow.array([2**53 + 1, None, 1]), "text": pyarrow.array(TEXTS[:3], pyarrow.large_string())}
    days = pandas.date_range("2026-03-28", periods=3, tz="Europe/Oslo", name="day")
    return {
        "pandas": pandas.DataFrame(pandas_columns(seed)).set_axis(days),
        "polars": polars.DataFrame(polars_columns(seed)),
        "pyarrow": pyarrow.table(ids),
    }


def other_values(seed):
    twice = datetime.datetime(2026, 10, 25, 2, 30, tzinfo=OSLO, fold=1)
    labels = pandas.MultiIndex.from_product([[2025, 2026], ["a"]], names=["year", None])
    return [
        *numpy_arrays(seed).values(),
        numpy.array([(1, 0.5)], [("a", "i8"), ("b", "f4")]),
        numpy.longdouble(1) / 3,
        numpy.datetime64("2026-01-02"),
        {"twice": twice, (1, 2): {pandas.Timestamp("2026-01-01 00:00:00.000000001", tz="Asia/Tokyo")}},
        [pandas.Timedelta(-1), pandas.Period("2026Q1"), 2**80],
        pandas.DataFrame([[1, 2], [3, 4]], labels, ["same", "same"]),
        pandas.Series([1, 2], pandas.period_range("2026-01", periods=2, freq="M")),
        pandas.timedelta_range(0, periods=2, freq="h"),
        pandas.DataFrame(),
        polars.Series("ids", [2**53 + 1, None]),
        pyarrow.array([1, None], pyarrow.time64("ns")),
    ]


def assert_equal(value, back):
    assert type(back) is type(value)
    if isinstance(value, pandas.DataFrame | pandas.Series | pandas.Index):
        same = {"DataFrame": "frame", "Series": "series"}.get(type(value).__name__, "index")
        getattr(pandas.testing, f"assert_{same}_equal")(back, value, check_exact=True)
        assert getattr(back, "freq", None) == getattr(value, "freq", None)
    elif isinstance(value, numpy.ndarray):
        assert (back.dtype, back.tobytes()) == (value.dtype, value.tobytes())
    elif isinstance(value, polars.DataFrame):
        assert back.schema == value.schema and back.equals(value)
    else:
        assert back.equals(value) if hasattr(value, "equals") else repr(back) == repr(value)
