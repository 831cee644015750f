import os
import threading

import pytest

from agent_magics.sandbox import processes
from agent_magics.sandbox.policy import MIB, OUTPUT_CHARS, Limits

SMALL = Limits(memory=300 * MIB, processes=16, disk=20 * MIB, output=MIB)
EXCESSES = {
    "memory limit": [
        "kept = []\nfor _ in range(100): kept.append(b'x' * 20_000_000)",
        "import mmap, time\nm = mmap.mmap(-1, 500_000_000)\nfor i in range(0, len(m), 4096): m[i] = 1\ntime.sleep(30)",
    ],
    "16 processes": ["import os, time\nfor _ in range(60):\n    if not os.fork(): break\ntime.sleep(30)"],
    "output limit": ["while True: print('x' * 1000)"],
    "disk limit": [
        "open('big', 'wb').write(bytes(30_000_000))",
        "for i in range(12): open(f'part{i}', 'wb').write(bytes(5_000_000))",
        "import tempfile, time\nkept = [tempfile.TemporaryFile(buffering=0) for _ in range(8)]\n"
        "for f in kept: f.write(bytes(5_000_000))\ntime.sleep(30)",
    ],
}


@pytest.mark.parametrize(("limit", "code"), [(limit, code) for limit, codes in EXCESSES.items() for code in codes])
def test_an_excess_ends_with_a_clear_result_and_the_next_block_runs(box, limit, code):
    result = box.run(code, limits=SMALL)
    assert result.exit_code and limit in result.output
    assert box.run("rm -f *; echo fine", language="sh", limits=SMALL).output == "fine\n"


def test_a_timeout_keeps_the_output_so_far(box):
    result = box.run("print('so far')\nwhile True: pass", timeout=1)
    assert result.exit_code == 124 and result.output.startswith("so far\n[sandbox] Timeout")
    assert "--timeout" in result.hints[0]


def test_cancelling_ends_a_block(box):
    threading.Timer(0.3, box.cancelled.set).start()
    assert box.run("import time; time.sleep(1000)", timeout=1000).exit_code == 137


def test_the_model_gets_head_and_tail_of_all_blocks_together(best_box):
    result = best_box.run("print('head' + 'é' * 500_000)", "print('x' * 15_000 + 'tail')")
    assert len(result.output) < OUTPUT_CHARS
    assert result.output.startswith("headé") and result.output.endswith("tail\n") and "left out" in result.output


def test_a_dead_fork_server_is_replaced(best_box):
    best_box.run("print(1)")
    server = processes._server(os.getpid(), False)._running[0]
    server.kill()
    server.wait()
    assert best_box.run("print(2)").output == "2\n"
