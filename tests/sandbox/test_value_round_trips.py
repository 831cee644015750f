"""A value arrives equal, or is refused by name."""

import collections
import csv
import io
import json
import pickle

import numpy
import pandas
import polars
import pyarrow
import pytest

from agent_magics import UsageError, load, replay
from agent_magics.core import limits
from agent_magics.sandbox.worker.values import decode, encode
from tests.support.chats import python, said
from tests.support.sample_values import assert_equal, frames, other_values, pandas_columns, polars_columns

EACH = "%%initiate_chat me bot --max-turns 1 --each rows\n"
SEEDS = range(3)


@pytest.fixture(autouse=True)
def agents(cell):
    cell("%agent me --no-model\n%agent bot")


@pytest.fixture
def inserted(cell):
    def insert(value):
        cell.ns["value"] = value
        return said(cell("%%initiate_chat me bot --max-turns 1\n{{value}}"))[0]

    return insert


@pytest.mark.parametrize("seed", SEEDS)
def test_every_type_crosses_the_wall(seed):
    columns = [*pandas_columns(seed).values(), *polars_columns(seed)]
    for value in (*columns, *frames(seed).values(), *other_values(seed)):
        assert_equal(value, decode(json.loads(json.dumps(encode(value)))))


def test_through_share_a_real_block_get_and_a_recording(cell):
    given = cell.ns["given"] = [*frames(0).values(), *other_values(0)]
    cell("%agent bot --no-model --share given --get back")
    chat = cell(f"%%initiate_chat me bot --max-turns 1\n{python('back = given')}")
    for back in (cell.ns["back"], load(chat.save("chat.json"))[0].variables["back"]):
        for pair in zip(given, back, strict=True):
            assert_equal(*pair)


@pytest.mark.parametrize(
    "made",
    [
        "numpy.ma.array([1], mask=[True])",
        "pandas.Series([range(2)])",
        "polars.Series([object()])",
        "polars.LazyFrame()",
        "polars.Series([[1]]).cast(polars.List(polars.Datetime('ns')))",
        "pandas.Series([{1: print}])",
    ],
)
def test_what_would_change_is_refused(made):
    with pytest.raises(TypeError):
        encode(eval(made))


def test_a_refusal_names_the_variable(cell, capsys):
    cell("%agent bot --no-model --get odd")
    cell(f"%%initiate_chat me bot --max-turns 1\n{python('import pandas; odd = pandas.Series([range(2)])')}")
    assert "--get odd brought nothing back: it is or holds a Series" in capsys.readouterr().err and "odd" not in cell.ns


@pytest.mark.parametrize(
    "data",
    [["zoned", encode(numpy.array([0], "M8[s]")), "dateutil//etc/passwd"], ["polars", "Series", [["", ["Object"], 1]]]],
)
def test_what_code_wrote_opens_no_file_and_makes_no_object(data):
    with pytest.raises((TypeError, LookupError, ValueError)):
        decode(data)


def test_a_value_too_large_for_a_recording_is_not_replayed_as_an_earlier_one(cell, server, monkeypatch, capsys):
    monkeypatch.setattr(limits, "EMBEDDED_BYTES_PER_RESULT", 1000)
    cell("%agent me --no-model --get text,n")
    server.say(python("text = 'early'"), python("text, n = 'x' * 2000, 1"), "TERMINATE")
    replay(cell(talk := "%%initiate_chat me bot\nGo.").save("chat.json"))
    cell("del text, n")
    cell(talk)
    assert "text" not in cell.ns and cell.ns["n"] == 1 and "too large" in capsys.readouterr().err


@pytest.mark.parametrize("seed", SEEDS)
def test_a_frame_of_any_type_comes_through_each_a_recording_and_to_dataframe(cell, seed):
    rows = cell.ns["rows"] = frames(seed)["pandas"]
    results = cell(EACH + "{{item}}")
    assert all(f"Int64: {2**63 - 1}" in said(results[0])[0] and "float32: 0.1\n" in said(one)[0] for one in results[:1])
    for chats in (results, load(results.save("all.json")), pickle.loads(pickle.dumps(results))):
        back = chats.to_dataframe()
        pandas.testing.assert_frame_equal(back[rows.columns], rows, check_exact=True, check_freq=False)


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_polars_and_pyarrow_give_a_chat_for_each_row(cell, library):
    cell.ns["rows"] = frames(0)[library]
    results, column = cell(EACH + "{{item}}"), {"polars": "Int64", "pyarrow": "id"}[library]
    for chats in (results, load(results.save("all.json"))):
        assert chats.to_dataframe()[column].tolist() == [2**53 + 1, pandas.NA, 1]
    assert str(2**53 + 1) in said(results[0])[0] and (library == "pyarrow" or "001+01:00" in said(results[0])[0])


def test_odd_cells_stop_no_row_and_one_that_a_recording_cant_hold_is_named(cell, capsys):
    odd = {"text": pandas.Series(["a\ud83d", "b"], dtype=object), "when": [pandas.NaT] * 2, "thing": [object(), 1]}
    rows = cell.ns["rows"] = pandas.DataFrame(odd)
    results = cell(EACH + "{{item.text}} {{item.when}}")
    assert [chat.stop_reason for chat in results] == ["max_turns"] * 2 and results.to_dataframe()[rows.columns].equals(
        rows
    )
    loaded = load(results.save("all.json")).to_dataframe()
    assert loaded.text[0] == "a\ud83d" and "the values of thing, so they are text" in capsys.readouterr().out


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_frame_of_any_type_is_inserted_whole(inserted, library):
    frame = frames(0)[library]
    header, *rows = csv.reader(io.StringIO(inserted(frame)))
    assert len(rows) == 3 and len(header) == frame.shape[1] + (library == "pandas") and str(2**53 + 1) in rows[0]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (pandas.DataFrame({"a": [1]}, [2026]), ",a\n2026,1"),
        (pandas.DataFrame({"a": [1]}), "a\n1"),
        (pandas.DataFrame({"a": [numpy.arange(2000)]}), f'a\n"{list(range(2000))}"'),
        (polars.DataFrame({"a": range(30)}), "\n".join(["a", *map(str, range(30))])),
        (numpy.datetime64("2026-01-02", "ns"), "2026-01-02"),
        ([numpy.datetime64("2026-01-02T03:04", "ns"), numpy.float32(0.1)], "['2026-01-02T03:04:00', 0.1]"),
        (numpy.timedelta64(5, "ns"), "5 nanoseconds"),
        (collections.defaultdict(list, a=numpy.arange(2000)), str({"a": list(range(2000))})),
        (collections.Counter("aab"), "Counter({'a': 2, 'b': 1})"),
        (pyarrow.table({"t": pyarrow.array([1], pyarrow.time64("ns"))}), "t\n00:00:00.000000001"),
    ],
    ids=range(10),
)
def test_inserted_text(inserted, value, text):
    assert inserted(value) == text


@pytest.mark.parametrize(
    "value", [{object()}, [1, {"a": object()}], len.__call__, iter([]), polars.LazyFrame()], ids=range(5)
)
def test_an_address_in_memory_is_never_inserted(inserted, value):
    with pytest.raises(UsageError, match=r"\{\{value\}\} is or holds a"):
        inserted(value)
