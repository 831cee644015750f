"""Builds a file system that holds only what the policy grants, and moves into it."""

from __future__ import annotations

import errno
import os
import struct

from agent_magics.sandbox.policy import Policy
from agent_magics.sandbox.worker.syscalls import call

DEVICES = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"]
PRIVATE = ["/tmp", "/dev/shm"]
STDERR = "/dev/stderr"
"""A named pipe in a sandbox that has no /proc, through which the name normally leads.

/dev/stdout can't be made so, since what is written there must follow each program's own pipe.
"""
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC, _REMOUNT = 1, 2, 4, 8, 32
_BIND, _RECURSIVE, _UNSHARED = 0x1000, 0x4000, 0x40000


def enter_new_root(policy: Policy) -> bool:
    """Returns whether /dev/stderr is a named pipe, which needs a relay."""
    root = policy.new_root
    call("mount", None, "/", None, _RECURSIVE | _UNSHARED, None)
    call("mount", "none", root, "tmpfs", _NO_SUID, "size=1m,mode=755")
    for path in PRIVATE:
        os.makedirs(root + path)
        call("mount", "none", root + path, "tmpfs", _NO_SUID | _NO_DEVICES, "size=256m,mode=1777")
    made = {root, root + "/dev", *(root + path for path in PRIVATE)}
    ready = set(made)
    # Outer folders first, so that a Python environment inside the work dir stays read-only.
    for path in sorted({*policy.readable, *DEVICES, *policy.writable}):
        _bind(path, root + path, ready, read_only=path not in policy.writable)
    for folder in ready - made:
        if folder.startswith(root + "/tmp/") and not folder.removeprefix(root).startswith(tuple(policy.writable)):
            os.chmod(folder, 0o555)  # a write beside the work dir should fail, not vanish
    has_proc = policy.layer == "A" and _mount_proc(root)
    has_pipe = not has_proc and _make_pipe(root + STDERR)
    call("mount", None, root, None, _REMOUNT | _BIND | _READ_ONLY | _NO_SUID, None)
    os.chdir(root)
    if policy.layer == "A":
        call("pivot_root", ".", ".")
        call("umount2", ".", 2)
    else:
        os.chroot(".")
    os.chdir(policy.work_dir)
    return has_pipe


def _make_pipe(path: str) -> bool:
    try:
        os.mkfifo(path, 0o600)
    except OSError:
        return False  # little code needs it
    return True


def _make_folder(path: str, ready: set[str]) -> None:
    if path not in ready and not os.path.isdir(path):
        _make_folder(os.path.dirname(path), ready)
        os.mkdir(path)
        ready.add(path)


def _bind(source: str, target: str, ready: set[str], *, read_only: bool) -> None:
    if not os.path.lexists(target):
        if not os.path.exists(source):
            return
        _make_folder(os.path.dirname(target), ready)
        if os.path.isdir(source):
            os.mkdir(target)
        else:
            os.close(os.open(target, os.O_CREAT | os.O_EXCL, 0o600))
    elif os.path.realpath(target) != target:
        return  # a link inside a folder that is already there; it may be one that code planted
    call("mount", source, target, None, _BIND | _RECURSIVE, None)
    if read_only:
        try:
            call("mount_setattr", -100, target, 0x8000, struct.pack("4Q", _READ_ONLY | _NO_SUID, 0, 0, 0), 32)
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.EPERM):
                raise
            remount_read_only(target)


def remount_read_only(target: str) -> None:
    """Makes mounts read-only before Linux 5.12: one at a time, repeating the flags that may not be cleared."""
    with open("/proc/self/mounts") as table:
        points = [line.split()[1].replace("\\040", " ") for line in table]
    for point in points:
        if point == target or point.startswith(target + "/"):
            locked = os.statvfs(point).f_flag & (_NO_DEVICES | _NO_EXEC)
            call("mount", None, point, None, _REMOUNT | _BIND | _READ_ONLY | _NO_SUID | locked, None)


def _mount_proc(root: str) -> bool:
    os.mkdir(root + "/proc")
    try:
        call("mount", "proc", root + "/proc", "proc", _READ_ONLY | _NO_SUID | _NO_DEVICES | _NO_EXEC, None)
    except PermissionError:
        return False  # containers that mask parts of /proc allow no new one; little code needs it
    for name, target in (("fd", "fd"), ("stdin", "fd/0"), ("stdout", "fd/1"), ("stderr", "fd/2")):
        os.symlink(f"/proc/self/{target}", f"{root}/dev/{name}")
    return True
