"""What `%%ask` tells the model."""

import tracemalloc

import pytest

from agent_magics import ModelError
from tests.support.server import error

WHY = "%%ask\nWhy did the last cell fail?"


@pytest.fixture
def fail(cell):
    return lambda source: cell.shell.run_cell(source, store_history=True)


def test_it_is_told_the_last_cells_and_the_traceback(cell, server, fail):
    cell("def half(number):\n    return number / zero")
    fail("zero = 0\nhalf(4)")
    chat = cell(WHY)
    told = "failed:\nline 2: half(4)\nline 2, in half: return number / zero\nZeroDivisionError: division by zero"
    assert told in server.seen()
    assert "zero = 0\nhalf(4)" in server.seen()
    assert server.seen().endswith("Why did the last cell fail?")
    assert (chat.stop_reason, chat.summary) == ("answered", "reply 1")


@pytest.mark.parametrize(
    ("source", "told"),
    [
        ("print('a'", "SyntaxError"),
        ("import json\njson.loads('x')", "and then decoder.py"),
        ("%time 1 / 0", "ZeroDivision"),
    ],
)
def test_other_kinds_of_error(cell, server, fail, source, told):
    fail(source)
    cell(WHY)
    assert told in server.seen()


def test_an_older_error_is_called_so(cell, server, fail):
    fail("1 / 0")
    cell("x = 1")
    cell(WHY)
    assert "failed, before those that followed it" in server.seen()


def test_a_failed_question_does_not_hide_the_notebooks_error(cell, server, fail):
    fail("1 / 0")
    server.say(error(401))
    with pytest.raises(ModelError):
        cell(WHY)
    cell(WHY)
    assert server.seen(0) == server.seen(1)


def test_it_is_told_shapes_and_no_values_or_outputs(cell, server):
    import numpy
    import pandas
    import polars

    cell.ns.update(
        table=pandas.DataFrame(
            {"who": pandas.Categorical(["SECRET"]), "pay": [1.5]}, index=pandas.Index(["SECRET"], name="id")
        ),
        other=polars.DataFrame({"kind": polars.Series(["SECRET"], dtype=polars.Enum(["SECRET"]))}),
        by_name={"SECRET": "SECRET"},
        text="SECRET",
        grid=numpy.zeros((2, 3)),
    )
    cell("print(text)\ntable")
    chat = cell("%%ask --with by_name\nWhat is in `table`?")
    assert "SECRET" not in str(server.requests)
    assert (
        "- table: pandas DataFrame, 1 rows, 2 columns: 'who' (category), 'pay' (float64); its index is 'id'"
        in server.seen()
    )
    assert "- grid: numpy ndarray (float64), shape [2, 3]" in server.seen()
    assert chat.messages[0].carried[0].text in server.seen()


def test_no_object_of_the_users_is_asked_anything(cell):
    class Lazy:
        def __getattr__(self, name):
            asked.append(name)

    asked, cell.ns["query"] = [], Lazy()
    cell("%ask What is query?")
    assert [name for name in asked if not name.startswith("_")] == []


@pytest.mark.parametrize(
    "source",
    [
        "client = dict(api_key='{}')",
        "password = '{}'",
        "settings = {{'db_password': '{}'}}",
        "address = 'postgresql://ada:{}@db/shop'",
        "url = 'https://a.test/?apikey={}&q=1'",
        "headers = {{'Authorization': 'Bearer {}'}}",
        "def connect(token: str = '{}'): pass",
        "name = 'sk-{}'",
        "# %env MY_TOKEN={}\nx = 1",
        "raise ValueError('bad key hf_{}')",
    ],
)
def test_keys_are_masked(cell, server, fail, source):
    secret = f"Zq{abs(hash(source))}abcdefghijklmnop"
    fail(source.format(secret))
    cell(WHY)
    assert secret not in server.seen()
    assert "[key hidden]" in server.seen()


def test_a_later_question_is_told_only_what_is_new(cell, server):
    cell("first = 1")
    cell("%ask One?")
    assert cell("%ask Two?").messages[0].content == "Two?"
    cell("second = 2")
    cell("%ask Three?")
    assert [server.seen().count(text) for text in ("first = 1", "second = 2", "One?", "- second: int")] == [1, 1, 1, 1]


def test_a_large_notebook_gives_a_short_description(cell, server):
    for number in range(30):
        cell(f"v{number} = {'1 + ' * 200}1")
    cell.ns.update({f"w{number}": number for number in range(500)})
    cell("%ask What is v3?")
    assert len(server.seen()) < 8000
    assert "- v3: int" in server.seen()


def test_a_table_is_described_without_a_copy(cell):
    cell("import numpy, pandas\nbig = pandas.DataFrame(numpy.zeros((2_000_000, 5)))\n%ask Hello?")
    tracemalloc.start()
    try:
        cell("%ask --new How large is `big`?")
        assert tracemalloc.get_traced_memory()[1] < 8_000_000
    finally:
        tracemalloc.stop()
