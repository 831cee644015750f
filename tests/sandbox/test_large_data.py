"""--share is prepared once, and --files tells how a file is laid out."""

import contextlib
import os
import sqlite3
from pathlib import Path

import numpy
import pandas
import polars
import pytest

from agent_magics import replay
from agent_magics.sandbox import sharing
from agent_magics.sandbox.inputs import Inputs
from agent_magics.sandbox.workdir import temporary_root
from tests.support.chats import python, said
from tests.support.sample_values import frames

TALK = f"%%initiate_chat me runner --max-turns 1\n{python('print(len(data))')}"
TABLE = pandas.DataFrame({"city": ["Oslo", "Rome"], "rain": [3, 1]})


class Counted(list):
    pickled = 0

    def __reduce__(self):
        Counted.pickled += 1
        return list, ([*self],)


def bytes_on_disk():
    return sum(file.stat().st_size for file in temporary_root().rglob("*") if file.is_file() and not file.is_symlink())


def test_a_hundred_rows_prepare_it_once_and_leave_nothing_behind(cell, monkeypatch):
    hashed, stable_text = [], sharing._stable_text
    monkeypatch.setattr(sharing, "_stable_text", lambda value: hashed.append(type(value)) or stable_text(value))
    Counted.pickled, cell.ns["data"] = 0, Counted([os.urandom(20_000_000)])
    cell("rows = range(100)\n%agent me --no-model\n%agent runner --no-model --share data")
    before = bytes_on_disk()
    results = cell(TALK.replace("runner", "runner --each rows"))
    assert {said(chat)[1].split()[-1] for chat in results} == {"1"} and Counted.pickled == hashed.count(Counted) == 1
    assert bytes_on_disk() - before < 20_000_000 and said(results[0].fork(1)) == said(results[0])


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_fingerprint_of_bytes_is_steady_and_sees_a_change(library, monkeypatch):
    monkeypatch.setattr(sharing, "MOST_CELLS_AS_TEXT", 0)
    one, same, shorter = frames(0)[library], frames(0)[library], frames(0)[library][:2]
    marks = [
        sharing.SharedValue("data", value).fingerprint
        for value in (one, same, shorter, one[[1, 0, 2]] if library == "polars" else one[1:])
    ]
    assert marks[0] == marks[1] and len(set(marks)) == 3 and marks[0].startswith("bytes:")


@pytest.mark.parametrize("make", [pandas.DataFrame, polars.DataFrame, numpy.array])
def test_one_changed_cell_of_a_large_table_is_seen(make):
    cells = numpy.zeros((300_000, 1))
    before = sharing.SharedValue("data", make(cells)).fingerprint
    cells[-1] = 1
    assert sharing.SharedValue("data", make(cells)).fingerprint != before


def test_a_recording_with_a_large_table_replays_until_the_table_changes(cell, monkeypatch):
    monkeypatch.setattr(sharing, "MOST_CELLS_AS_TEXT", 0)
    cell.ns["data"] = TABLE
    cell("%agent me --no-model\n%agent runner --no-model --share data")
    replay(cell(TALK).save("chat.json"))
    assert cell(TALK).messages[1].replayed
    cell.ns["data"] = TABLE.iloc[::-1]
    assert not cell(TALK).messages[1].replayed


def data_description(name):
    return Inputs([name], {}).data_description()


def test_a_workbook_parquet_and_sqlite():
    with pandas.ExcelWriter("book.xlsx", engine="openpyxl") as book:
        TABLE.to_excel(book, sheet_name="Plain", index=False)
        TABLE.to_excel(book, sheet_name="Titled", index=False, startrow=2)
        book.sheets["Titled"]["A1"] = "Weather"
    TABLE.to_parquet("table.parquet")
    with contextlib.closing(sqlite3.connect("a #1.data")) as database:
        database.execute("PRAGMA journal_mode = WAL")
        TABLE.to_sql("the weather", database, index=False)
    Path("cut.xlsx").write_text("no")
    files = os.listdir()
    assert "'Plain', with the columns 'city', 'rain'" in data_description("book.xlsx")
    assert "'Titled', to be read with skiprows=2, with the columns 'city', 'rain'" in data_description("book.xlsx")
    assert "city (String), rain (Int64)" in data_description("table.parquet")
    assert "the weather, with the columns city TEXT, rain INTEGER" in data_description("a #1.data")
    assert "layout can't be read" in data_description("cut.xlsx") and os.listdir() == files
    assert not any("Oslo" in data_description(name) for name in files)


@pytest.mark.parametrize(
    "above", ["Weather\n", "Weather, 2026\n\n", "Weather,,\n,,\n", "sep=,\r\n", '"Two\nlines"\n', "\n"]
)
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_csv_with_a_title(above, separator):
    Path("t.csv").write_text(above + TABLE.assign(sun=1).to_csv(index=False, sep=separator), newline="")
    assert data_description("t.csv").endswith(f"Its header is: {separator.join(['city', 'rain', 'sun'])}")
    exec(Inputs(["t.csv"], {}).previews()[0].code, read := {})
    assert read["df"].equals(TABLE.assign(sun=1))


@pytest.mark.parametrize(
    "text",
    [
        "id,name\n1,Ann,\n2,Bob,",
        '"x","y"\n"1",5,6\n"2",7,8',
        ",,v\na,x,1\na,y,2",
        "name,,,total\nAnn,1,2,3\nBob,4,5,6",
        "tags\na;b\nc;d",
        "comment\nGood, fast\nBad, slow",
        "preis\n1,5\n2,5",
        "city,rain\n\nOslo,3\n\nRome,1",
        "name,score\nAnn,3\n\nBob,NA\nCy,4",
    ],
)
def test_a_real_header_is_never_skipped(text):
    Path("t.csv").write_text(text)
    assert f"first line is: {text.splitlines()[0]}" in data_description("t.csv") and text.split()[
        -1
    ] not in data_description("t.csv")


def test_a_title_as_wide_as_the_table_and_one_that_may_be_a_header():
    Path("wide.csv").write_text("Sales, 2024\n\nregion,total\nNorth,5\nSouth,6")
    Path("words.csv").write_text("Pairs\nleft,right\nup,down")
    assert "skiprows=2" in data_description("wide.csv") and "may be a title" in data_description("words.csv")


def test_a_name_with_a_comma_and_a_database_that_is_open(cell):
    Path("a, b.csv").write_text("x")
    with contextlib.closing(sqlite3.connect("open.db")) as database:
        database.execute("PRAGMA journal_mode = WAL")
        TABLE.to_sql("weather", database, index=False)
        cell('%agent me --no-model\n%agent runner --no-model --files "a, b.csv,open.db"')
        rows = "sqlite3.connect('open.db').execute('select * from weather')"
        code = f"import sqlite3\nprint(open('a, b.csv').read(), *{rows})"
        chat = cell(f"%%initiate_chat me runner --max-turns 1\n{python(code)}")
    assert "x ('Oslo', 3) ('Rome', 1)" in said(chat)[1]
