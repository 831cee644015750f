"""`--repo`: the tools, the diff and Apply."""

import os
import sys
import types

import pytest

from agent_magics import Agent, Blocked, ModelError, ScriptedModel, UsageError, load, replay
from tests.support.chats import everything_stored
from tests.support.projects import BROKEN, MENDED, calculator, contents, write
from tests.support.server import call, error

MEND = call("edit_file", path="calc.py", old="a - b", new="a + b")
CHAT = "%%initiate_chat me coder --max-turns 1\nMend it."
KEY = "sk-live-0123456789abcdefghij"


@pytest.fixture
def work(cell, server):
    def run(*calls, options="", chat=CHAT):
        cell(f"%agent me --no-model\n%agent coder --repo project {options}")
        server.say(*calls, "Done.")
        return cell(chat)

    return run


def answers(chat):
    return [one.result for one in chat.tool_calls]


def test_an_edit_changes_only_the_copy_until_it_is_applied(work):
    folder = calculator()
    chat = work(MEND, call("run", command="python test_calc.py && echo good"))
    assert answers(chat) == ["calc.py is changed.", "exit code 0\ngood"]
    assert "-    return a - b\n+    return a + b\n" in chat.diff
    assert (folder / "calc.py").read_text() == BROKEN
    assert chat.apply() == ["calc.py"]
    assert (folder / "calc.py").read_text() == MENDED
    assert chat.apply() == []


def test_listing_reading_and_searching(work):
    write({"a.py": "One\ntwo\n", "src/b.py": "three ONE\n", "long.txt": "a line\n" * 3000})
    reads = [call("read_file", path="a.py"), call("read_file", path="b.py"), call("read_file", path="long.txt")]
    chat = work(call("list_files"), call("list_files", folder="src"), call("search_files", text="one"), *reads)
    *short, long = answers(chat)
    assert short == [
        "a.py\nlong.txt\nsrc/b.py",
        "src/b.py",
        "a.py:1: One\nsrc/b.py:1: three ONE",
        "One\ntwo\n",
        "Error: there is no file b.py. Did you mean 'a.py'?",
    ]
    assert long.endswith("(Lines 1 to 1714 of 3000. For more, give first_line=1715.)")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"one\r\ntwo\r\nend\r\n", "one\r\ndéjà\r\nvu\r\nend\r\n".encode()),
        (b"one\ntwo\r\nend", "one\ndéjà\r\nvu\r\nend".encode()),
        (b"\xe9 one\ntwo\n", b"\xe9 one\nd\xe9j\xe0\nvu\n"),
        (b"\xef\xbb\xbfone\ntwo", "\ufeffone\ndéjà\nvu".encode()),
        ("one\r\ntwo\r\n".encode("utf-16"), "one\r\ndéjà\r\nvu\r\n".encode("utf-16")),
    ],
)
def test_an_edit_keeps_line_ends_encoding_and_mode(work, before, after):
    (folder := write({"f": before})).joinpath("f").chmod(0o750)
    work(call("edit_file", path="f", old="two", new="déjà\nvu")).apply()
    assert contents(folder) == {"f": (after, 0o750)}


def test_an_edit_of_several_lines_and_a_new_text_keep_windows_line_ends(work):
    folder = write({"f": "a\r\nb\r\nc\r\n", "g": "a\r\n"})
    work(call("edit_file", path="f", old="a\nb", new="x\ny"), call("write_file", path="g", text="x\ny\n")).apply()
    assert [data for data, _ in map(contents(folder).get, "fg")] == [b"x\r\ny\r\nc\r\n", b"x\r\ny\r\n"]


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        ({"old": "x = 1", "new": "y"}, "more than once (lines 1, 2)"),
        ({"old": "aa", "new": "y"}, "more than once (lines 3, 3)"),
        ({"old": "x = 2", "new": "y"}, "The nearest line is: x = 1"),
        ({"old": "", "new": "y"}, "old is empty"),
        ({"old": "aaa", "new": "中"}, "is in cp1252"),
        ({"old": "aaa", "new": "[key hidden]"}, "a key that you can't see"),
        ({"old": "aaa"}, "new: Field required"),
    ],
)
def test_an_edit_that_is_not_clear_is_refused_to_the_model(work, edit, why):
    write({"f": b"x = 1\nx = 1\naaa \xe9\n"})
    chat = work(call("edit_file", path="f", **edit))
    assert why in answers(chat)[0]
    assert chat.diff == ""


@pytest.mark.parametrize("path", ["../x", "/tmp/x", ".env", ".git/hooks/pre-commit", "a.log", "calc.py/x", ""])
def test_no_tool_writes_what_is_no_part_of_the_project(work, path):
    write({".gitignore": "*.log", "calc.py": ""})
    chat = work(call("write_file", path=path, text="x"))
    assert chat.tool_calls[0].is_error
    assert chat.diff == ""


def test_a_command_sees_neither_the_folder_nor_what_is_left_out(work):
    folder = write({"a.py": "", ".env": "K=1", ".git/config": "", "x.log": "", ".gitignore": "*.log"})
    chat = work(call("run", command="ls -A"), call("run", command=f"echo x > {folder}/a.py"))
    assert answers(chat)[0] == "exit code 0\n.gitignore\na.py"
    assert (folder / "a.py").read_text() == ""


def test_what_a_command_changes_is_in_the_diff(work):
    folder = write({"a": "1\n", "b": "2\n", ".gitignore": "*.log\n"})
    command = "mv a c; chmod +x b; ln -s b d; ln -s /etc/passwd e; echo x > f.log; printf '\\0' > g; : > .gitignore"
    assert work(call("run", command=command)).apply() == [".gitignore", "a", "b", "c", "d", "g"]
    assert sorted(contents(folder)) == [".gitignore", "b", "c", "d", "g"]
    assert os.access(folder / "b", os.X_OK)


def test_a_file_that_changed_meanwhile_stops_all_of_apply(work):
    folder = calculator()
    chat = work(call("write_file", path="a.txt", text="new"), MEND)
    before = contents(write({"calc.py": "mine"}))
    with pytest.raises(UsageError, match=r"Nothing was applied, since calc\.py changed"):
        chat.apply()
    assert contents(folder) == before


def test_a_key_in_a_file_stays_there_and_is_stored_nowhere(work, tmp_path):
    folder = write({"conf.py": f'API_KEY = "{KEY}"; debug = 1\n'}, tmp_path.with_name(f"{tmp_path.name}-project"))
    os.symlink(folder, "project")
    edits = [call("edit_file", path="conf.py", old="debug = 1", new="debug = 0"), call("run", command="cp conf.py x")]
    chat = work(call("read_file", path="conf.py"), *edits)
    chat.save("chat.json")
    assert "was undone: it holds a key" in answers(chat)[2]
    assert KEY.encode() not in everything_stored()
    assert KEY.encode() not in b"".join(one.data for change in chat.log.changes for one in change.splices)
    chat.apply()
    assert (folder / "conf.py").read_text() == f'API_KEY = "{KEY}"; debug = 0\n'


def test_a_replay_shows_the_same_diff_and_can_apply_it(work, cell, server):
    folder = calculator()
    recorded = work(MEND, call("run", command="date +%N > stamp"))
    replay(recorded.save("chat.json"))
    server.requests.clear()
    replayed = cell(CHAT)
    assert (replayed.diff, server.requests) == (recorded.diff, [])
    replayed.apply()
    assert (folder / "calc.py").read_text() == MENDED


def test_a_replay_ends_if_the_repository_differs(work, cell, capsys):
    calculator()
    replay(work(MEND).save("chat.json"))
    write({"other.py": ""})
    cell(CHAT)
    assert "you changed coder's --repo" in capsys.readouterr().err


def test_a_loaded_chat_is_told_its_folder(work):
    folder = calculator()
    [loaded] = load(work(MEND).save("chat.json"))
    with pytest.raises(UsageError, match="Name that"):
        loaded.apply()
    assert loaded.apply(folder) == ["calc.py"]


def test_a_chat_resumes_in_a_new_kernel_with_its_edits(work, cell, server, new_kernel):
    calculator()
    with pytest.raises(ModelError):
        work(MEND, error(401))
    server.script.clear()
    server.say(call("run", command="python test_calc.py"), "Done.")
    new_kernel("%agent me --no-model\n%agent coder --repo project")
    assert answers(cell(CHAT)) == ["calc.py is changed.", "exit code 0"]


def test_a_fork_has_the_copy_as_it_was_there(work, server):
    calculator()
    chat = work(MEND, call("write_file", path="later.txt", text="x"))
    server.say(call("run", command="ls; cat calc.py"), "Done.")
    fork = chat.fork(3)
    assert answers(fork)[-1] == f"exit code 0\ncalc.py\ntest_calc.py\n{MENDED}".rstrip()
    assert [change.path for change in fork.log.changes] == ["calc.py"]
    assert [change.path for change in chat.log.changes] == ["calc.py", "later.txt"]


def test_each_row_has_its_own_copy(cell, server):
    calculator()
    cell("%agent me --no-model\n%agent coder --repo project\nrows = ['a', 'b', 'c']")

    def reply(body):
        row, done = body["messages"][1]["content"], len(body["messages"]) // 2 - 1
        return [call("write_file", path=row, text=row), call("list_files"), "Done."][done]

    server.otherwise = reply
    results = cell("%%initiate_chat me coder --max-turns 1 --each rows\n{{item}}")
    assert [sorted(answers(chat)[1].split()) for chat in results] == [
        sorted([row, "calc.py", "test_calc.py"]) for row in "abc"
    ]


@pytest.mark.parametrize("is_applied", [False, True])
def test_a_continued_chat_goes_on_with_the_edits_whether_or_not_they_were_applied(work, cell, server, is_applied):
    folder, first = calculator(), work(MEND)
    is_applied and first.apply()
    server.say(call("edit_file", path="calc.py", old="a + b", new="b + a"), "Done.")
    second = cell("%%initiate_chat me coder --max-turns 1 --continue\nSwap them.")
    assert f"-    return a {'+' if is_applied else '-'} b\n+    return b + a\n" in second.diff
    second.apply()
    assert (folder / "calc.py").read_text().endswith("b + a\n")


def test_a_helpers_edits_are_in_the_diff_and_last_from_call_to_call(cell, server):
    calculator()
    cell("%agent me --no-model\n%agent coder --repo project\n%agent boss --tools coder")
    server.say(call("coder", task="Mend."), MEND, "Mended.", call("coder", task="Read."))
    server.say(call("read_file", path="calc.py"), "Read.", "Done.")
    chat = cell("%%initiate_chat me boss --max-turns 1\nGo.")
    assert answers(chat)[-1] == MENDED
    assert chat.apply() == ["calc.py"]


def test_guards_and_confirm_hold_for_its_tools(work, cell, person):
    def no_writing(name, arguments):
        if name == "edit_file":
            raise Blocked("Only read.")

    calculator()
    cell.ns["no_writing"] = no_writing
    person += ["no"]
    chat = work(MEND, call("run", command="rm calc.py"), options="--guard-tool no_writing --confirm run")
    assert [one.is_error for one in chat.tool_calls] == [True, True]
    assert chat.diff == ""


def test_with_no_isolation_each_command_needs_the_person(work, person, unisolated):
    calculator()
    person += ["", "no"]
    chat = work(MEND, *(call("run", command=f"echo {word}") for word in ("one", "two", "three")))
    assert answers(chat)[1:] == ["exit code 0\none", "The user declined this call, so it was not run.", None]
    assert "would run as you" in person.prompts[0]
    assert chat.stop_reason == "no_human"


def test_timeout_is_for_its_commands_and_makes_it_run_no_blocks(work, cell):
    calculator()
    assert "Timeout" in answers(work(call("run", command="sleep 30"), options="--timeout 0.3"))[0]
    assert cell.ns["coder"].code is None


def test_from_python():
    edit = {"tool": "edit_file", "arguments": {"path": "calc.py", "old": "-", "new": "+"}}
    coder = Agent("coder", llm_config=ScriptedModel([edit, "Done."]), repo=calculator(), until="python test_calc.py")
    assert Agent("me", no_model=True).initiate_chat(coder, message="Go.", max_turns=1).apply() == ["calc.py"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--repo nowhere", "there is no folder"),
        ("--repo ~", "whole home folder"),
        ("--until pytest", "goes with --repo"),
    ],
)
def test_mistakes_are_named_before_any_call(cell, server, options, message):
    with pytest.raises(UsageError, match=message):
        cell(f"%agent coder {options}\n%agent me --no-model")
        cell(CHAT)
    assert server.requests == []


@pytest.mark.kernel
def test_the_apply_button_works_after_its_cell_has_ended(kernel, server):
    folder = calculator()
    server.say(MEND, "Done.")
    shown = kernel.run("%agent me --no-model\n%agent coder --repo project", CHAT)
    assert "1 file changed in the copy" in shown.html
    assert (folder / "calc.py").read_text() == BROKEN
    kernel.click("Apply")
    kernel.until(lambda: (folder / "calc.py").read_text() == MENDED)


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("mkdir data; mv big.csv data/", "it has over 5,000,000 bytes"),
        ("mv big.csv tmp; mv util.py big.csv; mv tmp util.py", "it has over 5,000,000 bytes"),
        ("mv conf.py settings.py", "it holds a key"),
        ("mkdir lib; mv util.py lib/", "it was moved to lib/util.py"),
        ("mkdir lib; mv util.py lib/; echo y = 2 >> lib/util.py", "it was moved to lib/util.py"),
        ("mv util.py util.log", "it was moved to util.log"),
    ],
)
def test_a_move_that_no_diff_can_hold_deletes_nothing(work, command, why):
    files = {"big.csv": "1,2\n" * 1_500_000, "conf.py": f'API_KEY = "{KEY}"\n', "util.py": "x = 1\n"}
    before = contents(folder := write(files | {".gitignore": "lib/\n*.log\n"}))
    chat = work(call("run", command=command), call("read_file", path="util.py"))
    assert (why in answers(chat)[0], answers(chat)[1]) == (True, "x = 1\n")
    assert (chat.apply(), contents(folder)) == ([], before)


def test_after_a_refused_move_the_file_can_be_moved_elsewhere(work):
    write({"util.py": "x = 1\n", ".gitignore": "lib/\n"})
    moves = [call("run", command=f"mkdir -p {folder}; mv util.py {folder}/") for folder in ("lib", "lib", "helpers")]
    chat = work(*moves)
    assert (["undone" in text for text in answers(chat)], chat.apply()) == (
        [True, True, False],
        ["helpers/util.py", "util.py"],
    )


def test_a_file_can_be_deleted_beside_ignored_ones(work):
    write({"util.py": "x = 1\n", ".gitignore": "*.log\n"})
    assert work(call("run", command="echo x = 2 > a.log; rm util.py")).apply() == ["util.py"]


@pytest.mark.parametrize("python", ["python", sys.executable], ids=["ours", "the one that pytest starts"])
@pytest.mark.parametrize("way", ["path", "finder"])
def test_a_project_that_is_installed_for_editing_is_imported_from_the_copy(work, monkeypatch, way, python):
    folder = write({"src/pkg/__init__.py": "x = 1\n", "lone/single.py": "y = 1\n"}).resolve()
    if way == "path":
        monkeypatch.syspath_prepend(folder / "src")
        monkeypatch.syspath_prepend(folder / "lone")
    else:
        mapping = {"renamed": str(folder / "src/pkg"), "single": str(folder / "lone/single")}
        monkeypatch.setitem(sys.modules, "__editable___pkg_finder", types.SimpleNamespace(MAPPING=mapping))
    edits = [call("edit_file", path=path, old="1", new="2") for path in ("src/pkg/__init__.py", "lone/single.py")]
    program = f"from {'pkg' if way == 'path' else 'renamed'} import x; from single import y; print(x, y)"
    assert answers(work(*edits, call("run", command=f"{python} -c '{program}'")))[-1] == "exit code 0\n2 2"


def test_a_continued_chat_keeps_the_edits_of_a_helper_that_was_cut_short(cell, server):
    calculator()
    cell("%agent me --no-model\n%agent coder --repo project\n%agent boss --tools coder\n%agent_config max_calls=2")
    server.say(call("coder", task="Mend."), MEND, "Done.")
    first = cell("%%initiate_chat me boss --max-turns 1\nGo.")
    assert first.stop_reason == "budget"
    assert cell("%%initiate_chat me boss --max-turns 1 --continue\nSum up.").diff == first.diff != ""
