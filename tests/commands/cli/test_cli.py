import csv
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from agent_magics import load
from tests.support.browser import write_notebook

pytestmark = pytest.mark.kernel
AGENTS = "%load_ext agent_magics\n%agent bot --model retired"
CHAT = "%%initiate_chat bot\n=1+1"


def command(*arguments):
    return subprocess.run([Path(sys.executable).with_name("agent-magics"), *arguments], capture_output=True, text=True)


def table(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_class_of_notebooks(server, tmp_path):
    for folder, last in (("ann", "print('fine')"), ("bob", "1 / 0")):
        (tmp_path / folder).mkdir()
        write_notebook(tmp_path / folder / "work.ipynb", AGENTS, CHAT, last)
    (tmp_path / "broken.ipynb").write_text("{")
    before = (tmp_path / "ann/work.ipynb").read_bytes()
    done = command("run", "ann", "bob/work.ipynb", "broken.ipynb", "--jobs=2", "--model=m", "--answer=@me", "--out=out")
    assert done.returncode == 1 and "[ann/work.ipynb] @me" in done.stdout and "ZeroDivisionError" in done.stderr
    assert (tmp_path / "ann/work.ipynb").read_bytes() == before and {r["model"] for r in server.requests} == {"m"}
    rows = table("out/chats.csv")
    assert [(row["notebook"], bool(row["error"])) for row in rows] == [
        *(("ann/work.ipynb", False), ("bob/work.ipynb", True), ("broken.ipynb", True))
    ]
    assert (rows[0]["opening"], rows[0]["human_input"], rows[0]["stop_reason"]) == ("'=1+1", "'@me", "no_human")

    calls = server.count
    assert command("collect", "out/ann", "--out=again").returncode == 0
    assert table("again/chats.csv")[0]["summary"] == rows[0]["summary"]
    assert "[replayed]" in command("run", "bob", "--replay=out/ann/work.ipynb").stdout and server.count == calls


@pytest.mark.parametrize(("length", "transport"), [(1, "ipc"), (120, "tcp")])
def test_kernels_take_no_port_unless_the_temp_folder_is_too_long_for_a_socket(length, transport, monkeypatch):
    write_notebook("a.ipynb", "import ipykernel\nprint(ipykernel.get_connection_info(unpack=True)['transport'])")
    with tempfile.TemporaryDirectory("x" * length) as folder:
        monkeypatch.setenv("TMPDIR", folder)
        assert command("run", "a.ipynb").stdout.strip() == transport


def test_a_timeout_keeps_what_was_said(server):
    server.say("One.", {"text": "Half", "then": "stall"})
    write_notebook("slow.ipynb", AGENTS, CHAT)
    done = command("run", "slow.ipynb", "--timeout=20", "--answer=More.", "--out=out")
    assert done.returncode == 1 and "Raise --timeout" in done.stderr and len(load("out/slow.ipynb")[0].messages) == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("run a.ipynb --out .", "would overwrite"), ("run b.ipynb", "no notebook"), ("run a.ipynb --jobs 0", "above 0")],
)
def test_mistakes(arguments, cause):
    write_notebook("a.ipynb", "")
    done = command(*arguments.split())
    assert done.returncode == 2 and cause in done.stderr and "Traceback" not in done.stderr


def test_help_and_doctor():
    assert "not sandboxed" in " ".join(command("run", "--help").stdout.split())
    assert "Its self-test saw it stop" in command("doctor").stdout


def test_copying_lessons_overwrites_nothing(tmp_path):
    assert command("lessons", "course").returncode == 0
    lessons = sorted((tmp_path / "course").glob("*.ipynb"))
    assert len(lessons) == 18 and all(lesson.with_suffix(".json").exists() for lesson in lessons)
    lessons[0].write_text("my work")
    assert "Kept your" in command("lessons", "course").stdout and lessons[0].read_text() == "my work"
