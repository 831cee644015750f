"""Limits a process to the listed files and, from Landlock 6 on, to signalling processes in its own sandbox."""

from __future__ import annotations

import os
import stat
import struct

from agent_magics.sandbox.worker.syscalls import call

MOVES_ACROSS_FOLDERS, SCOPES_SIGNALS = 2, 6
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER = 1, 2, 4, 8
_MAKE_DEVICES = 1 << 6 | 1 << 11
_TRUNCATE = 1 << 14
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE


def version() -> int:
    try:
        return call("landlock_create_ruleset", None, 0, 1)
    except OSError:
        return 0


def restrict(abi: int, readable: list[str], writable: list[str]) -> None:
    everything = (1 << {1: 13, 2: 14, 3: 15, 4: 15}.get(abi, 16)) - 1
    attributes = struct.pack("3Q", everything, 0, 3 if abi >= SCOPES_SIGNALS else 0)
    ruleset = call("landlock_create_ruleset", attributes, len(attributes), 0)
    for paths, rights in ((readable, _EXECUTE | _READ_FILE | _READ_FOLDER), (writable, everything & ~_MAKE_DEVICES)):
        for path in paths:
            try:
                descriptor = os.open(path, os.O_PATH)
            except OSError:
                continue
            granted = rights if stat.S_ISDIR(os.fstat(descriptor).st_mode) else rights & _FOR_FILES
            call("landlock_add_rule", ruleset, 1, struct.pack("=Qi", granted, descriptor), 0)
            os.close(descriptor)
    call("landlock_restrict_self", ruleset, 0)
    os.close(ruleset)
