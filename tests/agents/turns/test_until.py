"""`--until`: saying that the tests pass doesn't end a turn."""

from pathlib import Path

import pytest

from agent_magics import replay
from tests.support.projects import calculator
from tests.support.server import call

MEND = call("edit_file", path="calc.py", old="a - b", new="a + b")
CHAT = "%%initiate_chat me coder --max-turns 1\nMend it."


@pytest.fixture(autouse=True)
def agents(cell):
    calculator()
    cell(
        '%agent me --no-model\n%agent coder --repo project --until "python test_calc.py; s=$?; date > report; exit $s"'
    )


def test_a_failure_goes_back_to_the_model(cell, server):
    server.say("All tests pass. TERMINATE", MEND, "Now they do.")
    chat = cell(CHAT)
    assert "AssertionError: wrong sum" in server.seen(1)
    assert (chat.stop_reason, chat.summary) == ("max_turns", "Now they do.")
    assert [call.name for call in chat.tool_calls] == ["edit_file"]


def test_what_the_command_writes_is_no_part_of_the_diff(cell, server):
    server.say("Done.", MEND, call("run", command="ls"), "Done.")
    chat = cell(CHAT)
    assert chat.tool_calls[-1].result == "exit code 0\ncalc.py\ntest_calc.py"
    assert chat.apply() == ["calc.py"]


def test_after_five_failures_it_is_unmet(cell, server):
    server.otherwise = "All tests pass."
    chat = cell(CHAT)
    assert (chat.stop_reason, len(server.requests)) == ("unmet", 5)
    assert "has failed 5 times" in chat.error
    server.say(MEND, "Done.")
    assert cell("%%initiate_chat me coder --continue --max-turns 1").apply() == ["calc.py"]


@pytest.mark.parametrize(("only_call", "reason"), [(call("list_files"), "unmet"), (MEND, "max_turns")])
def test_at_the_last_tool_round_the_command_decides(cell, server, only_call, reason):
    cell('%agent coder --repo project --until "python test_calc.py" --tool-rounds 1')
    server.say(only_call)
    assert cell(CHAT).stop_reason == reason


@pytest.mark.parametrize("path", ["test_calc.py", "conftest.py", "tests/data.txt"])
def test_changed_tests_are_flagged(cell, server, capsys, path):
    server.say(MEND, call("write_file", path=path, text="pass\n"), "Done.")
    assert cell(CHAT).changed_tests == [path]
    assert f"Tests were changed, so passing them may prove little: {path}" in capsys.readouterr().out


def test_a_file_that_the_command_names_counts_as_a_test(cell, server):
    cell('%agent coder --repo project --until "sh ./verify.sh"')
    server.say(call("write_file", path="verify.sh", text="true"), "Done.")
    assert cell(CHAT).changed_tests == ["verify.sh"]


def test_a_handoff_does_not_escape_it(cell, server):
    cell('%agent other\n%agent coder --repo project --until "python test_calc.py" --handoff other')
    server.say(call("transfer_to_other"))
    assert cell(CHAT).stop_reason == "unmet"


def test_a_replay_runs_nothing_and_ends_alike(cell, server, unisolated, person):
    server.say("Done.", MEND, "Really done.")
    person += ["", ""]
    replay((recorded := cell(CHAT)).save("chat.json"))
    replayed = cell(CHAT)
    assert [message.content for message in replayed.messages] == [message.content for message in recorded.messages]
    assert len(person.prompts) == 2


def test_an_unmet_row_is_a_failure_with_no_summary(cell, server):
    cell("rows = ['mend', 'boast']")
    server.otherwise = lambda body: MEND if body["messages"][-1]["content"] == "mend" else "Done."
    results = cell("%%initiate_chat me coder --max-turns 1 --each rows\n{{item}}")
    assert [chat.item for chat in results.failures] == ["boast"]
    assert results.to_dataframe().summary.isna().tolist() == [False, True]
    assert results.report().table.unmet.tolist() == [1]


def test_the_budget_stops_it_and_the_cell_resumes(cell, server):
    server.say("Done.", MEND, "Done.")
    cell("%agent_config max_calls=2")
    assert cell(CHAT).stop_reason == "budget"
    assert cell(CHAT).stop_reason == "max_turns"
    assert len(server.requests) == 3


def test_it_cannot_pass_by_a_file_that_apply_would_leave_out(cell, server):
    Path("project/.gitignore").write_text("lib/")
    cell('%agent coder --repo project --until "test -f lib/h.py"')
    server.say(call("run", command="mkdir lib; touch lib/h.py"))
    assert cell(CHAT).stop_reason == "unmet"
    assert "were deleted first: lib" in server.seen(2)
