"""What can be checked here of platforms that these tests don't run on."""

import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from agent_magics.sandbox import selftest
from agent_magics.sandbox.executor import Rules
from agent_magics.sandbox.worker import macos, seccomp, syscalls

HEADERS = {"x86_64": "x86_64-linux-gnu/asm/unistd_64.h", "aarch64": "asm-generic/unistd.h"}


@pytest.mark.parametrize("machine", HEADERS)
def test_system_call_numbers_match_the_kernels_headers(machine):
    header = Path("/usr/include", HEADERS[machine])
    if not header.exists():
        pytest.skip("Needs the kernel's headers: apt-get install linux-libc-dev")
    known = {
        name: int(number) for name, number in re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", header.read_text())
    }
    for name in syscalls._NUMBERS.keys() - {"fchmodat2"}:  # newer than some headers
        assert syscalls.number(name, machine) == known.get(name), name


def verdict(code, architecture, number, first_argument=0):
    data, instructions = {0: number, 4: architecture, 16: first_argument}, list(struct.iter_unpack("HBBI", code))
    place = value = 0
    while (instruction := instructions[place])[0] != 0x06:
        operation, if_true, if_false, constant = instruction
        place += 1
        if operation in (0x20, 0x54):
            value = data.get(constant, 0) if operation == 0x20 else value & constant
        else:
            place += if_true if (value == constant if operation == 0x15 else value > constant) else if_false
    return instruction[3]


def test_the_filter_for_aarch64():
    code, arm = seccomp.program(namespaced=False, network=False, ask_supervisor=False, machine="aarch64"), 0xC00000B7
    assert verdict(code, arm, 63) == seccomp.ALLOW  # read
    assert verdict(code, arm, 198, 2) == verdict(code, arm, 117) == seccomp.DENY  # socket, ptrace
    assert verdict(code, 0x40000028, 63) == seccomp.KILL  # a 32-bit call


def test_the_macos_profile_denies_by_default_and_holds_no_path(open_box, tmp_path):
    policy = open_box.executor._policy(Rules("macOS"))._replace(writable=[str(tmp_path / 'odd") (allow default')])
    command = macos.sandbox_command(policy)
    assert "(deny default)" in command[2] and "odd" not in command[2] and "network" not in command[2]
    assert any(word.endswith('odd") (allow default') for word in command)
    assert "network-outbound" in macos.sandbox_command(policy._replace(network=True))[2]


def test_the_self_test_sees_through_no_isolation():
    assert "reading your files" in selftest.probe("off") and "signals" in selftest.probe("off")


def test_the_sandbox_uses_nothing_that_some_builds_of_python_lack():
    """conda's and uv's are compiled against old system headers, which leaves these out."""
    optional = r"(os|signal|fcntl)\.(pidfd_\w+|P_PIDFD|memfd_create|eventfd\w*|unshare|setns|getrandom|splice|"
    optional += r"copy_file_range|timerfd_\w+|CLONE_\w+|F_\w*SEALS?\w*)\("
    sources = Path(selftest.__file__).parents[1].rglob("*.py")
    assert [path.name for path in sources if re.search(optional, path.read_text(encoding="utf-8"))] == []


# A filter that every later process inherits makes this kernel answer as an older one does.
ON_AN_OLDER_KERNEL = """
import os, sys, threading
from agent_magics.sandbox.blocks import CodeBlock
from agent_magics.sandbox.executor import Executor, Rules
from agent_magics.sandbox.workdir import WorkDir
from agent_magics.sandbox.worker import seccomp as s, syscalls
layer, missing = sys.argv[1:]
number, rule = {
    "pidfd_open": (434, s._op(s._RETURN, s.ABSENT)),
    "subreaper": (syscalls.number("prctl"), s._by_argument(0, [36], s.ABSENT, s.ALLOW)),
}[missing]
syscalls.call("prctl", 38, 1, 0, 0, 0)
test = s._op(s._LOAD, 0) + s._op(s._IF_EQUAL, number, 0, len(rule) // 8)
s.install(test + rule + s._op(s._RETURN, s.ALLOW), ask_supervisor=False)
result = Executor(WorkDir()).run([CodeBlock("print(6 * 7); exit(3)", "python")], Rules(layer), threading.Event())
print(result.exit_code, result.output.strip())
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="Needs Linux")


def without(missing, layer):
    command = [sys.executable, "-c", ON_AN_OLDER_KERNEL, layer, missing]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@linux_only
def test_a_block_runs_on_a_kernel_with_no_pidfd_open(box):
    assert without("pidfd_open", box.layer) == "3 42\n"


@linux_only
@pytest.mark.parametrize("missing", ["pidfd_open", "subreaper"])
def test_an_unisolated_block_runs_on_an_older_kernel(missing):
    assert without(missing, "off") == "3 42\n"


@linux_only
def test_layer_b_does_not_run_where_it_would_lose_sight_of_orphans():
    assert "The sandbox could not start" in without("subreaper", "B")


def test_the_end_of_an_orphan_is_not_taken_for_the_blocks(box):
    assert box.run("(true &); sleep 0.3; echo done", language="sh").output == "done\n"


MOVE = "import os, shutil\nos.makedirs('d', exist_ok=True)\nopen('a', 'w').close()\n{}('a', 'd/a')"


def test_a_file_is_renamed_into_another_folder(box):
    box.run(MOVE.format("os.rename"))
    assert (box.path / "d" / "a").exists()


@pytest.mark.parametrize("box", ["B"], indirect=True)
def test_with_only_landlock_1_the_model_is_told_a_way_to_move_that_works(box):
    box.landlock_abi = 1
    assert "Use shutil.move" in box.run(MOVE.format("os.rename")).output
    assert box.run(MOVE.format("shutil.move")).exit_code == 0


def test_a_shell_writes_to_dev_stderr_in_order(box):
    assert box.run("echo 1; echo 2 > /dev/stderr; echo 3", language="sh").output == "1\n2\n3\n"


def test_python_writes_to_dev_stderr(box):
    assert box.run("with open('/dev/stderr', 'w') as file: print('hi', file=file)").output == "hi\n"


def test_the_last_line_of_a_long_output_arrives_though_a_child_still_runs(box):
    assert box.run("sleep 600 & seq 200000", language="sh").output.endswith("199999\n200000\n")


def test_the_macos_profile_opens_only_libomps_shared_memory(open_box):
    profile = macos.sandbox_command(open_box.executor._policy(Rules("macOS")))[2]
    assert re.findall(r"ipc-posix-shm\S* (.*)\)", profile) == ['(ipc-posix-name-prefix "/__KMP_REGISTERED_LIB_")']
