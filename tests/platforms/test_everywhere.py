"""The main job, in tests that use nothing of one platform's. CI also runs them on conda's Python and under Wine."""

import os
import shutil
import subprocess
import sys

import pytest

from agent_magics import configure
from agent_magics.core.files import lessons_folder
from agent_magics.sandbox.selftest import isolation
from tests.support.chats import ask, python, said
from tests.support.provider_checks import agent
from tests.support.server import call

CHART = "import matplotlib.pyplot as plt\nplt.bar(sales.city, sales.n)\nplt.show()\n"


def command(*arguments, **environment):
    started = [sys.executable, "-m", "agent_magics", *map(str, arguments)]
    return subprocess.run(started, capture_output=True, stdin=subprocess.DEVNULL, env=os.environ | environment)


def test_a_chat_with_a_block_on_shared_data(cell, server, person, tmp_path):
    (tmp_path / "notes.txt").write_text("café", encoding="utf-8")
    server.say(python(f"{CHART}total = sales.n.sum()\nprint(total, '→')\nprint(open('notes.txt').read())"), "TERMINATE")
    person += [""]  # where nothing isolates, the block needs approval
    cell("import pandas\nsales = pandas.DataFrame({'city': ['Łódź', 'Oslo'], 'n': [1, 2]})")
    cell("%agent coder --assistant\n%agent runner --no-model --share sales --files notes.txt --get total")
    result = cell("%%initiate_chat runner coder\nGo.")
    assert result.messages[2].code.output == "[The user sees a figure.]\n3 →\ncafé\n" and cell.ns["total"] == 3
    assert [path.name for path in result.files] == ["figure-1.png"]
    assert result.messages[2].code.isolated == (sys.platform != "win32") != bool(person.prompts)


def test_blocks_that_keep_variables_fail_and_time_out(cell, server):
    configure(sandbox="off")
    server.say(python("x = 41"), python("print(x + 1)\n1 / 0"), python("while True: pass"), "TERMINATE")
    cell("%agent coder\n%agent runner --no-model --stateful --timeout 8")
    runs = [message.code for message in cell("%%initiate_chat runner coder\nGo.").messages if message.code]
    assert [run.exit_code for run in runs] == [0, 1, 124] and runs[1].output.startswith("42\nTraceback")
    assert "agent-magics-" not in runs[1].output, "a temporary path would differ on every run"


@pytest.mark.skipif(sys.platform != "linux" or not os.environ.get("CI"), reason="CI's Linux allows every layer")
def test_linux_gets_the_strongest_layer():
    assert isolation().layer == "A"


def test_async_tools_and_a_batch(cell, server):
    server.otherwise = lambda body: "Done." if body["messages"][-1]["role"] == "tool" else call("double", n=2)
    cell("import asyncio\nasync def double(n: int) -> 'Unimported':\n await asyncio.sleep(0)\n return 2 * n")
    cell("%agent me --no-model\n%agent maths --tools double\nrows = [1, 2, 3]")
    assert [said(row)[2] for row in cell("%%initiate_chat me maths --max-turns 1 --each rows\n{{item}}")] == ["4"] * 3


def test_the_cache(bot, server, tmp_path):
    configure(cache=tmp_path / "cäche")
    assert ask(bot("a")) == ask(bot("a")) and server.count == 1


@pytest.mark.kernel
def test_a_lesson_replays_in_a_real_kernel_into_a_pipe(tmp_path):
    for ending in (".ipynb", ".json"):
        shutil.copy(lessons_folder() / f"01_first_agents{ending}", tmp_path)
    ran = command("run", "01_first_agents.ipynb", "--out", "out", AGENT_MAGICS_MAX_CALLS="0", PYTHONIOENCODING="cp1252")
    assert ran.returncode == 0, ran.stderr
    assert "baker → tourist [replayed]:\n" in ran.stdout.decode() and b"\r" not in ran.stdout
    assert b"figure-1.png" in ran.stdout and b"(budget)" not in ran.stdout and (tmp_path / "out/chats.csv").exists()


def test_doctor():
    ran = command("doctor")
    assert (ran.returncode, ran.stderr) == (0, b"") and b"isolation" in ran.stdout


@pytest.mark.model
@pytest.mark.timeout(900)
def test_the_tiny_model():
    pytest.importorskip("xllamacpp")
    assert "Paris" in ask(agent("bot", {"model": "local:tiny"}, max_tokens=10), "What is the capital of France?")
