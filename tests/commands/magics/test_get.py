"""`--get` changes the notebook's variables only as code that succeeded changed them."""

import json

import pytest

from agent_magics import SandboxError
from agent_magics.storage.writing import checksum
from tests.support.chats import python

FILTER = "df = df[df.a > 1]"


@pytest.fixture(params=["", "--stateful"])
def column_after(cell, server, request):
    cell(f"import pandas\n%agent coder\n%agent runner --no-model --share df,n --get df,n {request.param}")

    def run(*replies):
        cell("df, n = pandas.DataFrame({'a': [1, 2, 3]}), 5")
        server.say(*replies, "TERMINATE")
        cell("%%initiate_chat runner coder\nGo.")
        return list(cell.ns["df"].a)

    return run


@pytest.mark.parametrize("failure", ["raise ValueError", "raise SystemExit(2)", "import os; os._exit(1)"])
def test_a_block_that_fails_gives_nothing(column_after, failure, capsys):
    assert column_after(python(f"{FILTER}\n{failure}"), python("print(len(df))")) == [1, 2, 3]
    assert "--get df brought nothing back: no block that succeeded" in capsys.readouterr().err


@pytest.mark.parametrize("change", [FILTER, "df.drop(0, inplace=True)", "def f():\n df.drop(0, inplace=True)\nf()"])
def test_a_block_that_only_reads_undoes_nothing(column_after, change):
    assert column_after(python(change), python("print(df.describe(), df.values)\nif not n: df = None")) == [2, 3]


def test_the_blocks_before_a_failure_count_however_much_they_print(column_after):
    blocks = python(f"{FILTER}\nn = 6\nprint('x' * 50_000)"), python("df = df[:0]\n1 / 0")
    assert column_after("\n".join(blocks)) == [2, 3]


def test_setting_a_variable_to_its_first_value_counts(column_after, cell):
    column_after(python("n = 6"), python("n = 5"))
    assert cell.ns["n"] == 5


def test_a_variable_that_no_block_touched_stays_the_same_object(cell, server):
    cell("rows = kept = [1]\n%agent coder\n%agent runner --no-model --share rows --get rows")
    server.say(python("print(rows)"), "TERMINATE")
    cell("%%initiate_chat runner coder\nGo.")
    assert cell.ns["rows"] is cell.ns["kept"]


def test_a_failed_blocks_values_in_an_older_recording_are_left_out(column_after, cell):
    column_after(python("1 / 0"), python("print(n)"))
    path = cell.ns["last_chat"].save("chat.json")
    recording = json.loads(path.read_text(encoding="utf-8"))
    next(record for record in recording["records"] if record["type"] == "code_run")["values"] = '{"n": 0}'
    path.write_text(json.dumps(recording | {"checksum": checksum(recording)}), encoding="utf-8")
    assert cell("%agent_replay chat.json") and cell("%%initiate_chat runner coder\nGo.").messages[2].replayed
    assert cell.ns["n"] == 5


class TestStale:
    ASK = "%%initiate_chat runner coder\n{}"

    @pytest.fixture(autouse=True)
    def first_answer(self, cell, server):
        cell("%agent coder\n%agent runner --no-model --get total")
        server.say(python("total = 10"), "TERMINATE")
        cell(self.ASK.format("Sum the sales."))

    @pytest.mark.parametrize("reply", [python("total = 1 / 0"), python("print(3)"), "It is about 3."])
    def test_the_cell_fails_and_the_variable_stays(self, cell, server, reply):
        server.say(reply, "TERMINATE")
        with pytest.raises(SandboxError, match=r"--get total brought nothing back.*stale"):
            cell(self.ASK.format("Sum the returns."))
        assert cell.ns["total"] == 10 and cell.ns["last_chat"].messages[0].content == "Sum the returns."

    def test_a_later_turn_need_not_set_it_again(self, cell, server):
        server.say("I added them up. TERMINATE")
        cell("%%initiate_chat runner coder --continue\nHow did you do that?")
        assert cell.ns["total"] == 10
