"""The system-call filter. It closes what namespaces or Landlock leave open."""

from __future__ import annotations

import ctypes
import errno
import functools
import os
import socket
import struct
from collections.abc import Iterable

from agent_magics.sandbox.worker import syscalls

ALLOW, KILL, ASK_SUPERVISOR, PRETEND = 0x7FFF0000, 0x80000000, 0x7FC00000, 0x50000
DENY, ABSENT, UNSUPPORTED = (PRETEND | code for code in (errno.EPERM, errno.ENOSYS, errno.EOPNOTSUPP))
_LOAD, _AND, _IF_EQUAL, _IF_ABOVE, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_NEW_NAMESPACES = 0x7E020000
_TERMINAL_INPUT, _SET_FILE_FLAGS, _SET_FILE_ATTRIBUTES = 0x5412, 0x40086602, 0x401C5820
_SET_OWNER_IOCTLS, _SET_OWNER_FCNTLS = (0x8901, 0x8902), (8, 15)

_NEVER = """ptrace process_vm_readv process_vm_writev pidfd_getfd add_key request_key keyctl unshare setns mount
    umount2 pivot_root chroot bpf perf_event_open userfaultfd open_by_handle_at syslog fanotify_init
    migrate_pages move_pages"""
# Calls whose arguments lie in memory, where a filter can't look. Libraries fall back to the older calls.
_UNINSPECTABLE = "clone3 openat2 io_uring_setup"
_SHARED_WITH_HOST = """shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open
    mq_unlink inotify_add_watch ioprio_set truncate"""
# Calls that change file metadata, which Landlock doesn't guard. Made no-ops, since failing would break `cp` and pip.
_METADATA = """chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes futimesat utimensat
    setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr"""
SIGNALS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")


def _op(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value)


def _by_argument(index: int, values: Iterable[int], matched: int, other: int, mask: int = 0xFFFFFFFF) -> bytes:
    tests = b"".join(_op(_IF_EQUAL, value, 0, 1) + _op(_RETURN, matched) for value in values)
    return _op(_LOAD, 16 + 8 * index) + _op(_AND, mask) + tests + _op(_RETURN, other)


def _each(names: str, verdict: int) -> dict[str, bytes]:
    return dict.fromkeys(names.split(), _op(_RETURN, verdict))


@functools.cache
def program(*, namespaced: bool, network: bool, ask_supervisor: bool, machine: str = syscalls.MACHINE) -> bytes:
    families: list[int] = [socket.AF_INET, socket.AF_INET6] if network or namespaced else []
    if namespaced and not network:  # only then are all the unix sockets in reach its own
        families.append(socket.AF_UNIX)
    ioctls = [_TERMINAL_INPUT, _SET_FILE_FLAGS, _SET_FILE_ATTRIBUTES, *_SET_OWNER_IOCTLS]
    rules = _each(_NEVER, DENY) | _each(_UNINSPECTABLE, ABSENT) | _each("fallocate", UNSUPPORTED)
    rules["socket"] = _by_argument(0, families, ALLOW, DENY)
    rules["socketpair"] = _by_argument(1, [socket.SOCK_STREAM], ALLOW, DENY, mask=0xF)
    rules["clone"] = _by_argument(0, [0], ALLOW, DENY, mask=_NEW_NAMESPACES)
    rules["ioctl"] = _by_argument(1, ioctls, DENY, ALLOW)
    if not namespaced:
        # Staying in one process group lets the supervisor end everything with one signal.
        rules |= _each(_SHARED_WITH_HOST, DENY) | _each(f"{_METADATA} setsid setpgid", PRETEND)
        for name in ("prlimit64", "sched_setparam", "sched_setscheduler", "sched_setaffinity", "sched_setattr"):
            rules[name] = _by_argument(0, [0], ALLOW, DENY)
        rules |= _each("setpriority", PRETEND)
        for name, flags in (("open", 1), ("openat", 2)):  # older Landlock lets a reader truncate
            truncating = [os.O_TRUNC, os.O_TRUNC | os.O_ACCMODE]
            rules[name] = _by_argument(flags, truncating, DENY, ALLOW, mask=os.O_TRUNC | os.O_ACCMODE)
    if ask_supervisor:
        rules |= _each(" ".join(SIGNALS), ASK_SUPERVISOR) | _each("pidfd_send_signal", ABSENT)
        rules["fcntl"] = _by_argument(1, _SET_OWNER_FCNTLS, DENY, ALLOW)

    code = _op(_LOAD, 4) + _op(_IF_EQUAL, _ARCHITECTURES[machine], 1) + _op(_RETURN, KILL)
    code += _op(_LOAD, 0) + _op(_IF_ABOVE, syscalls.NEWEST_KNOWN, 0, 1) + _op(_RETURN, ABSENT)
    for name, body in rules.items():
        if (number := syscalls.number(name, machine)) is not None:
            code += _op(_IF_EQUAL, number, 0, len(body) // 8) + body
    return code + _op(_RETURN, ALLOW)


def install(code: bytes, *, ask_supervisor: bool) -> int:
    """Installs the filter. With `ask_supervisor`, returns the descriptor on which the supervisor gets requests."""
    instructions = ctypes.create_string_buffer(code)
    description = struct.pack("HP", len(code) // 8, ctypes.addressof(instructions))
    set_filter, new_listener = 1, 8
    return syscalls.call("seccomp", set_filter, new_listener if ask_supervisor else 0, description)


def judge_signal(listener: int, group: int) -> None:
    """Lets one waiting signal through if it goes to the sandbox's own process group."""
    receive, send, go_on = 0xC0502100, 0xC0182101, 1
    request = ctypes.create_string_buffer(80)
    try:
        syscalls.call("ioctl", listener, receive, request)
    except OSError:
        return  # the sender has gone
    identifier, target = struct.unpack_from("Q24xi", request)
    try:
        refusal = 0 if target in (0, -group) or (target > 0 and os.getpgid(target) == group) else errno.EPERM
    except OSError:
        refusal = errno.ESRCH
    answer = struct.pack("QqiI", identifier, 0, -refusal, 0 if refusal else go_on)
    try:
        syscalls.call("ioctl", listener, send, answer)
    except OSError:
        return
