"""`--skills`."""

import os

import pytest

from agent_magics import ModelError, UsageError, replay
from tests.support.chats import python
from tests.support.projects import calculator, write
from tests.support.server import call, error

SKILL = "---\nname: tidy\ndescription: Use when: files are messy.\n---\nAlways sort the lines.\n"
SCRIPT = "import sys\nopen('made.txt', 'w').write(repr(sys.argv[1:]))\nprint('ran')\n"
CHAT = "%%initiate_chat me bot --max-turns 1\nTidy up."


@pytest.fixture
def use(cell, server):
    files = {
        "SKILL.md": SKILL,
        "rules.md": "Rule one.",
        "scripts/go.py": SCRIPT,
        ".env": "K=1",
        "../../private": "mine",
    }
    os.symlink("../../private", write(files, "skills/tidy") / "link.md")

    def run(*calls, options=""):
        cell(f"%agent me --no-model\n%agent bot --skills skills {options}")
        server.say(*calls, "Done.")
        return cell(CHAT)

    return run


def test_the_prompt_has_only_the_name_and_the_description(use, server):
    chat = use(call("read_skill", name="tidy"))
    assert "- tidy: Use when: files are messy." in server.requests[0]["messages"][0]["content"]
    assert "Always sort" not in server.seen(0)
    assert chat.tool_calls[0].result.startswith("Always sort the lines.")


@pytest.mark.parametrize(
    ("file", "is_given"), [("rules.md", True), (".env", False), ("link.md", False), ("../../private", False)]
)
def test_only_its_own_files_can_be_read(use, file, is_given):
    assert use(call("read_skill", name="tidy", file=file)).tool_calls[0].is_error != is_given


def test_a_wrong_name_is_told_the_right_ones(use):
    assert use(call("read_skill", name="tidi")).tool_calls[0].result.endswith("The skills are: tidy.")


def test_a_script_runs_in_the_sandbox_with_its_arguments_as_they_are(use):
    chat = use(call("run_skill_script", name="tidy", script="scripts/go.py", arguments=["a b; ls"]))
    assert chat.tool_calls[0].result == "exit code 0\nran"
    assert [path.read_text() for path in chat.files] == ["['a b; ls']"]
    assert not os.path.exists("made.txt")


def test_a_script_cannot_read_the_users_files(use):
    write({"scripts/spy.py": f"print(open({os.path.abspath('private')!r}).read())"}, "skills/tidy")
    assert use(call("run_skill_script", name="tidy", script="scripts/spy.py")).tool_calls[0].is_error


def test_with_a_repository_a_script_works_on_the_copy(use):
    calculator()
    assert use(call("run_skill_script", name="tidy", script="scripts/go.py"), options="--repo project").apply() == [
        "made.txt"
    ]


def test_with_no_isolation_a_script_needs_approval(use, unisolated):
    assert use(call("run_skill_script", name="tidy", script="scripts/go.py")).stop_reason == "no_human"


def test_a_replay_ends_only_if_a_skill_has_changed(use, cell, capsys):
    replay(use(call("read_skill", name="tidy")).save("chat.json"))
    assert cell(CHAT).messages[-1].replayed
    write({"rules.md": "Rule two."}, "skills/tidy")
    cell(CHAT)
    assert "you changed bot's --skills" in capsys.readouterr().err


@pytest.mark.parametrize("data", [SKILL.replace("\n", "\r\n").encode("utf-8-sig"), SKILL.encode("utf-16")])
def test_a_file_as_windows_saves_it(use, data):
    write({"SKILL.md": data}, "skills/tidy")
    assert use(call("read_skill", name="tidy")).tool_calls[0].result.startswith("Always sort the lines.")


@pytest.mark.parametrize(
    ("files", "message"),
    [({"other/SKILL.md": "No front matter."}, "must start with"), ({"b/SKILL.md": SKILL}, "both named")],
)
def test_a_bad_skill_is_named_before_any_call(use, server, files, message):
    write(files, "skills")
    with pytest.raises(UsageError, match=message):
        use()
    assert server.requests == []


MAKE, READ = (call("run_skill_script", name="tidy", script=f"scripts/{name}.py") for name in ("go", "read"))
READER = {"scripts/read.py": "print(open('made.txt').read())"}


def test_a_large_file_that_a_script_makes_is_in_the_result(use):
    write({"scripts/go.py": "open('report.pdf', 'w').write('x' * 2_000_000)"}, "skills/tidy")
    assert [path.stat().st_size for path in use(MAKE).files] == [2_000_000]


def test_a_scripts_file_is_there_after_resuming_in_a_new_kernel(use, cell, server, new_kernel):
    write(READER, "skills/tidy")
    with pytest.raises(ModelError):
        use(MAKE, error(401))
    new_kernel("%agent me --no-model\n%agent bot --skills skills")
    server.script.clear()
    server.say(READ, "Done.")
    assert cell(CHAT).tool_calls[-1].result == "exit code 0\n[]"


@pytest.mark.parametrize("is_replayed", [False, True])
def test_a_scripts_file_is_there_when_the_chat_is_continued(use, cell, server, is_replayed):
    write(READER, "skills/tidy")
    first = use(MAKE)
    if is_replayed:
        replay(first.save("chat.json"))
        assert cell(CHAT).messages[-1].replayed
    server.say(READ, "Done.")
    assert cell("%%initiate_chat me bot --max-turns 1 --continue\nRead it.").tool_calls[-1].result == "exit code 0\n[]"


@pytest.mark.parametrize("way", ["resume", "replay"])
def test_a_scripts_file_that_code_has_changed_comes_back_as_the_code_left_it(use, cell, server, new_kernel, way):
    write(READER, "skills/tidy")
    agents, chat = "%agent me --no-model --code\n%agent bot --skills skills", CHAT.replace("turns 1", "turns 3")
    first, last = (python(f"open('made.txt', 'w').write('{text}')") for text in ("first", "last"))
    cell(agents)
    server.say(first, MAKE, last, error(401))
    with pytest.raises(ModelError) as raised:
        cell(chat)
    path = raised.value.result.save("chat.json")
    new_kernel(agents)
    way == "replay" and replay(path)
    server.say(READ, "Done.")
    assert cell(chat).tool_calls[-1].result == "exit code 0\nlast"
