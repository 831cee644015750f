"""Linux system calls that Python doesn't wrap, by name, on x86-64 and aarch64."""

from __future__ import annotations

import ctypes
import os

# Each is (x86-64, aarch64); None where aarch64 has only the newer form.
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "open": (2, None), "ioctl": (16, 29), "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195),
    "socket": (41, 198), "socketpair": (53, 199), "clone": (56, 220), "kill": (62, 129),
    "semget": (64, 190), "semop": (65, 193), "semctl": (66, 191), "msgget": (68, 186), "msgsnd": (69, 189),
    "msgrcv": (70, 188), "msgctl": (71, 187), "fcntl": (72, 25), "truncate": (76, 45), "chmod": (90, None),
    "fchmod": (91, 52), "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "ptrace": (101, 117),
    "syslog": (103, 116), "setpgid": (109, 154), "setsid": (112, 157), "capset": (126, 91),
    "rt_sigqueueinfo": (129, 138), "utime": (132, None), "setpriority": (141, 140),
    "sched_setparam": (142, 118), "sched_setscheduler": (144, 119), "pivot_root": (155, 41),
    "prctl": (157, 167), "chroot": (161, 51), "mount": (165, 40), "umount2": (166, 39),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "removexattr": (197, 14),
    "lremovexattr": (198, 15), "fremovexattr": (199, 16), "tkill": (200, 130),
    "sched_setaffinity": (203, 122), "semtimedop": (220, 192), "tgkill": (234, 131), "utimes": (235, None),
    "mq_open": (240, 180), "mq_unlink": (241, 181), "add_key": (248, 217), "request_key": (249, 218),
    "keyctl": (250, 219), "ioprio_set": (251, 30), "inotify_add_watch": (254, 27),
    "migrate_pages": (256, 238), "openat": (257, 56), "fchownat": (260, 54), "futimesat": (261, None),
    "fchmodat": (268, 53), "unshare": (272, 97), "move_pages": (279, 239), "utimensat": (280, 88),
    "fallocate": (285, 47), "rt_tgsigqueueinfo": (297, 240), "perf_event_open": (298, 241),
    "fanotify_init": (300, 262), "prlimit64": (302, 261), "open_by_handle_at": (304, 265),
    "setns": (308, 268), "process_vm_readv": (310, 270), "process_vm_writev": (311, 271),
    "sched_setattr": (314, 274), "seccomp": (317, 277), "bpf": (321, 280), "userfaultfd": (323, 282),
    "pidfd_send_signal": (424, 424), "io_uring_setup": (425, 425), "clone3": (435, 435),
    "openat2": (437, 437), "pidfd_getfd": (438, 438), "mount_setattr": (442, 442),
    "landlock_create_ruleset": (444, 444), "landlock_add_rule": (445, 445),
    "landlock_restrict_self": (446, 446), "fchmodat2": (452, 452),
}  # fmt: skip
NEWEST_KNOWN = 452
MACHINES = ("x86_64", "aarch64")
MACHINE = os.uname().machine
_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long


def number(name: str, machine: str = MACHINE) -> int | None:
    if machine not in MACHINES:
        raise OSError(f"{machine} processors are not supported")
    return _NUMBERS[name][MACHINES.index(machine)]


def call(name: str, *arguments: int | str | bytes | ctypes.Array[ctypes.c_char] | None) -> int:
    converted = [
        ctypes.c_long(value) if isinstance(value, int) else os.fsencode(value) if isinstance(value, str) else value
        for value in (number(name), *arguments)
    ]
    result: int = _libc.syscall(*converted)
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
    return result
