"""No link that a block made or changed leads out of the work dir after it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from agent_magics.sandbox import links
from tests.sandbox.conftest import Box
from tests.support.chats import python


@pytest.fixture
def private():
    Path("private.txt").write_text("The secret is zebra.")
    return Path("private.txt").resolve()


@pytest.fixture
def kept(best_box):
    return Box(best_box.layer, folder="results")


def outward(folder):
    return [path.name for path in folder.rglob("*") if not path.resolve().is_relative_to(folder)]


@pytest.mark.parametrize(
    "code",
    [
        "os.symlink({private!r}, 'notes.txt')",
        "os.symlink('../private.txt', 'notes.txt'); 1 / 0",
        "os.symlink('..', 'up'); os.symlink('up/private.txt', 'notes.txt')",
        "os.makedirs('a/b'); os.symlink('../../private.txt', 'a/b/notes.txt'); os.rename('a/b', 'b')",
        "os.mkdir('shut'); os.symlink({private!r}, 'shut/notes.txt'); os.chmod('shut', 0)",
        "os.symlink('/proc/self/cwd/private.txt', 'notes.txt'); os._exit(3)",
    ],
)
def test_a_link_that_leads_out_is_removed_and_the_model_is_told(kept, private, code):
    run = kept.run("import os\n" + code.format(private=str(private)))
    assert outward(kept.path) == [] and "led out of the current folder" in run.output
    assert private.read_text() == "The secret is zebra."


def test_the_users_own_links_and_inner_ones_stay(kept, private):
    (kept.path / "mine.txt").symlink_to(private)
    (kept.path / "changed.txt").symlink_to(private.with_name("harmless.txt"))
    change = f"os.remove('changed.txt'); os.symlink({str(private)!r}, 'changed.txt')"
    kept.run(f"import os\nopen('a.txt', 'w').close(); os.symlink('a.txt', 'b.txt')\n{change}")
    assert sorted(os.listdir(kept.path)) == ["a.txt", "b.txt", "mine.txt"]


def test_the_next_kernel_clears_up_after_one_that_was_killed(private):
    (folder := Path("results").resolve()).mkdir()
    dying = f"""
import os, pathlib
from agent_magics.sandbox import links
with links.kept_inside(pathlib.Path({str(folder)!r}), outlives_kernel=True):
    os.symlink({str(private)!r}, 'results/notes.txt')
    os._exit(1)
"""
    subprocess.run([sys.executable, "-c", dying], check=False)
    assert outward(folder) == ["notes.txt"]
    links.clear_up_after_killed_kernels()
    assert outward(folder) == []


def test_a_later_search_of_the_work_dir_finds_no_private_file(cell, server, private):
    cell("%agent runner --no-model --work-dir results\n%agent coder")
    server.say(python(f"import os\nos.symlink({str(private)!r}, 'notes.txt')\nopen('a.txt', 'w').write('A horse.')"))
    cell("%%initiate_chat runner coder --max-turns 2\nGo.")
    assert os.listdir("results") == ["a.txt"]
