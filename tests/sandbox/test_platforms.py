"""What can be checked here of platforms that these tests don't run on."""

import re
import struct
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
    code, arm = seccomp.program(namespaced=False, network=False, ask_warden=False, machine="aarch64"), 0xC00000B7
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
