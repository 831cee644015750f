"""What the sandbox makes lasts as long as it is needed, and no longer."""

import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from agent_magics.coding import CodeBlock, LocalCommandLineCodeExecutor
from agent_magics.sandbox.workdir import temporary_root

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="Needs fork")
RUN = """
import multiprocessing, os, signal, time
from agent_magics import ConversableAgent
runner = ConversableAgent("runner", human_input_mode="NEVER", code_execution_config={})
def run(code):
    sender = ConversableAgent("sender", human_input_mode="NEVER")
    return sender.initiate_chat(runner, message=f"```python\\n{code}\\n```", max_turns=1, silent=True)
"""
IN_A_POOL = """
own = run("open('own', 'w').write('kept')").files[0]
def work(number):
    return run(f"open('own', 'w').write('lost'); print({number} * 2)").summary.split()[-1]
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(work, [1, 2, 3]))
time.sleep(1.5)  # for the children's servers to clean up
print(own.read_text(), run("print(open('own').read())").summary.split()[-1])
"""


def output_of(program):
    return subprocess.run([sys.executable, "-c", RUN + textwrap.dedent(program)], capture_output=True, text=True)


def test_chats_in_a_pool_leave_the_parent_alone():
    done = output_of(IN_A_POOL)
    assert (done.stdout, done.stderr) == ("['2', '4', '6']\nkept kept\n", "")


@pytest.mark.kernel
def test_chats_in_a_kernels_pool_leave_the_kernel_alone(kernel):
    assert kernel.run(RUN, IN_A_POOL).text.split() == ["['2',", "'4',", "'6']", "kept", "kept"]


def test_a_temporary_root_that_was_removed_is_made_again():
    def run(executor):
        return executor.execute_code_blocks([CodeBlock("open('a', 'w'); print(1)", "python")]).output

    earlier = LocalCommandLineCodeExecutor()
    assert [run(earlier) for _ in range(3)] == ["1\n"] * 3
    shutil.rmtree(temporary_root())
    assert [run(earlier), run(LocalCommandLineCodeExecutor())] == ["1\n"] * 2
    assert temporary_root().stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("ending", ["", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_deeply_nested_folders_do_not_outlive_the_process(ending):
    done = output_of(f"""
        from agent_magics.sandbox.workdir import temporary_root
        run("import os\\nfor _ in range(1200): os.mkdir('d'); os.chdir('d')\\nos.chmod('.', 0)")
        print(temporary_root(), flush=True)
        {ending}
    """)
    root, deadline = Path(done.stdout.strip()), time.monotonic() + 30
    while root.exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert root.name.startswith("agent-magics-") and not root.exists() and done.stderr == ""
