"""Isolation on macOS: the runner starts afresh under `sandbox-exec`, which denies whatever isn't listed."""

from __future__ import annotations

import os
import select
import sys

from agent_magics.sandbox.policy import Policy
from agent_magics.sandbox.worker import command

# libomp, which PyTorch and scikit-learn load, aborts unless it can register itself in shared memory.
_ALWAYS = """(version 1)
(deny default)
(allow process-fork process-exec ipc-posix-sem file-read-metadata)
(allow ipc-posix-shm* (ipc-posix-name-prefix "/__KMP_REGISTERED_LIB_"))
(allow signal process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.version" "kern.hostname" "kern.argmax" "kern.maxfilesperproc" "kern.usrstack64"
    "kern.secure_kernel" "kern.sysv.semmns" "vm.loadavg"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/" "/dev/random" "/dev/urandom") (subpath "/private/var/db/timezone"))
(allow file-read* file-write-data (literal "/dev/null" "/dev/zero") (subpath "/dev/fd"))
"""
_NETWORK = """(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd" "com.apple.trustd.agent"))
"""


def sandbox_command(policy: Policy) -> list[str]:
    """The `sandbox-exec` command line. Paths go in as parameters, so that none can be read as part of the profile."""
    package = os.path.abspath(os.path.join(__file__, *[os.pardir] * 3))
    grants = [("file-read* file-map-executable", "subpath", path) for path in [*policy.readable, package]]
    grants += [("file-read* file-map-executable file-write*", "subpath", path) for path in policy.writable]
    grants += [("file-read*", "literal", os.path.dirname(package))]
    profile, parameters = _ALWAYS + (_NETWORK if policy.network else ""), []
    for index, (rights, extent, path) in enumerate(grants):
        profile += f'(allow {rights} ({extent} (param "P{index}")))\n'
        parameters += ["-D", f"P{index}={os.path.realpath(path)}"]
    return ["/usr/bin/sandbox-exec", "-p", profile, *parameters, *command("runner")]


class Confinement:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.requests: list[int] = []

    def started(self, child: int) -> int:
        """Returns a descriptor that becomes readable when the child has exited."""
        if sys.platform != "darwin":
            raise OSError("this system isn't macOS")
        self._exits = select.kqueue()
        exit_event = select.kevent(child, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT)
        self._exits.control([exit_event], 0)
        return self._exits.fileno()

    def has_exited(self) -> bool:
        """Always true: it is called only once the descriptor from `started` is readable, which means an exit."""
        return True

    def answer_request(self, child: int) -> None:
        """Does nothing: the profile decides everything, so the supervisor is never asked."""

    def enter(self) -> None:
        # System libraries aren't safe after a fork without exec, so `off` starts afresh too.
        arguments = command("runner") if self._policy.layer == "off" else sandbox_command(self._policy)
        os.execv(arguments[0], arguments)
