"""For a chat's first block, and from the third in a row, the process was confined ahead of time."""

import contextlib
import os
import shutil
import sys
import time

import psutil
import pytest

from agent_magics.sandbox import executor, processes
from agent_magics.sandbox.policy import MIB, Limits
from tests.sandbox.conftest import Box
from tests.support.chats import python


def warm(box, **rules):
    for _ in range(3):
        assert box.run("import builtins; builtins.left = 1", **rules).exit_code == 0


def test_it_is_as_fresh_and_as_confined_as_any(box, tmp_path):
    (tmp_path / "canary").write_text("secret")
    warm(box)
    assert "NameError" in box.run("left").output
    assert "hides your files" in box.run(f"print(open({str(tmp_path / 'canary')!r}).read())").hints[0]


def test_it_is_held_to_the_limits(box):
    limits = Limits(memory=100 * MIB, processes=4)
    warm(box, limits=limits)
    storm = "import os, time\nfor _ in range(10):\n    if not os.fork(): break\ntime.sleep(30)"
    assert "4 processes" in box.run(storm, limits=limits).output


def test_it_is_not_used_under_other_rules(best_box):
    warm(best_box, network=True)
    assert best_box.run("import os; print(os.environ.get('PIP_RETRIES'))").output == "0\n"


def test_it_is_not_used_in_a_work_dir_that_was_made_anew(best_box, tmp_path):
    box = Box(best_box.layer, folder=tmp_path / "work")
    warm(box)
    shutil.rmtree(box.path)
    box.run("open('new', 'w').write('here')")
    assert (box.path / "new").read_text() == "here"


def kill_the_warm_worker():
    server = psutil.Process(processes._server(os.getpid(), False)._running[0].pid)
    while len(waiting := server.children(recursive=True)) < 2:
        pass
    for process in waiting:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(waiting, timeout=1)


def test_one_that_was_killed_is_replaced(best_box):
    warm(best_box)
    kill_the_warm_worker()
    assert best_box.run("print(2)").output == "2\n"


@pytest.mark.skipif(sys.platform != "linux", reason="It reopens a pipe through /proc")
def test_one_whose_warden_was_killed_is_replaced_though_its_output_is_open(best_box):
    warm(best_box)
    warm_worker = executor.warm_worker_of(os.getpid())._process
    assert warm_worker.has_started(30)
    with open(f"/proc/self/fd/{warm_worker.output.fileno()}", "wb"):  # as a child that outlived the warden would
        kill_the_warm_worker()
        assert best_box.run("print(2)").output == "2\n"


def test_a_chats_first_block_finds_its_process_waiting_and_none_is_left(cell, server, monkeypatch):
    def write_code(request):
        while not waiting:
            time.sleep(0.01)
            waiting.extend(filter(None, [executor.warm_worker_of(os.getpid())._process]))
        return python("print(1)")

    waiting, used, start = [], [], executor.Session
    monkeypatch.setattr(executor, "Session", lambda process, *rest: used.append(process) or start(process, *rest))
    cell("%agent coder\n%agent runner --no-model --code\n%agent idle --no-model")
    executor.warm_worker_of(os.getpid()).discard()
    server.otherwise = write_code
    chat = cell("%%initiate_chat runner coder --max-turns 2\nGo.")
    assert chat.messages[2].content.endswith("1\n") and used[-1] is waiting[0]
    cell("%%initiate_chat runner idle --max-turns 1\nNo code.")
    assert executor.warm_worker_of(os.getpid())._process is None
