"""A table's hash sees every change, is the same for the same data, and makes no text of numbers."""

import subprocess
import sys

import numpy
import pandas
import polars
import pyarrow
import pytest

from agent_magics.sandbox import sharing
from tests.support.sample_values import numpy_arrays, pandas_columns, polars_columns


def hashed(value):
    return sharing._hash_in_columns(value)


def columns():
    return {
        **{f"numpy {name}": array for name, array in numpy_arrays(0).items()},
        **{f"pandas {name}": column for name, column in pandas_columns(0).items()},
        **{f"polars {column.name}": column for column in polars_columns(0) if column.dtype != polars.Null},
        "pyarrow times": pyarrow.array([1, None, 0], pyarrow.timestamp("ns", "Europe/Oslo")),
        "pyarrow days": pyarrow.array([1, None, 0], pyarrow.date32()),
        "pyarrow days in milliseconds": pyarrow.array([86_400_000, None, 0], pyarrow.date64()),
        "pyarrow flags": pyarrow.array([True, None, False]),
        "masked": numpy.ma.array([1, 0, 0], mask=[0, 1, 0]),
        "long": numpy.arange(3, dtype=numpy.longdouble),
    }


def picked(column, rows):
    if isinstance(column, pandas.Series):
        return column.take(rows).reset_index(drop=True)
    return column.take(rows) if isinstance(column, pyarrow.Array) else column[rows]


@pytest.mark.filterwarnings("ignore:overflow")  # as pandas prints float16
@pytest.mark.parametrize("name", columns())
def test_two_columns_have_one_hash_only_if_their_cells_are_the_same(name):
    one, other = columns()[name], columns()[name]
    for row, other_row in numpy.ndindex(3, 3):
        cell, other_cell = picked(one, [row]), picked(other, [other_row])
        assert (hashed(cell) == hashed(other_cell)) == (str(cell) == str(other_cell))


@pytest.mark.parametrize(
    "name",
    [
        *(f"pandas {name}" for name in ("bool", "int64", "float64", "datetime64[ns]", "zoned", "Int64", "boolean")),
        *(f"polars {name}" for name in ("bool", "Int64", "Float64", "Date")),
        *("pandas int64[pyarrow]", "pyarrow times", "numpy float32", "masked"),
    ],
)
def test_numbers_and_times_are_not_made_into_text(name, monkeypatch):
    expected = hashed(columns()[name])
    monkeypatch.delattr(sharing, "_as_text")
    assert hashed(columns()[name]) == expected


def test_what_differs_between_machines_does_not_count():
    days = pandas.Series(pandas.to_datetime(["2026-01-01", None]))
    assert len({hashed(days.dt.as_unit(unit)) for unit in ("s", "us", "ns")}) == 1
    assert hashed(pandas.Series([numpy.nan])) == hashed(pandas.Series([-numpy.nan]))


def test_the_same_bytes_with_another_meaning_count():
    zeros = pandas.Series([0])
    times = zeros.astype("datetime64[us]")
    in_utc = times.dt.tz_localize("UTC")
    values = [zeros, zeros.astype(float), times, in_utc, in_utc.dt.tz_convert("Europe/Oslo")]
    values += [pandas.Series([letter], dtype="category") for letter in "ab"]
    values += [pandas.Series(cells, dtype=object) for cells in (["a\0", "b"], ["a", "\0b"], ["[1]"], [1])]
    assert len({*map(hashed, values)}) == len(values)


def test_polars_without_numpy():
    script = """
import sys
sys.modules["numpy"] = None
import polars
from agent_magics.sandbox.sharing import SharedValue
print(len({SharedValue("data", polars.DataFrame({"a": [number]})).fingerprint for number in (1, 1, 2)}))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2\n"
