"""How many jobs the limit on open files has room for. A kernel that reaches the limit aborts."""

from __future__ import annotations

import os
import sys

FOR_A_CALL, FOR_A_BLOCK = 2, 16
"""What one job may have open."""
_RESERVED = 48


def room_for(jobs: int, files_each: int) -> int:
    if sys.platform == "win32":
        return jobs
    import resource

    import psutil

    if (limit := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) == resource.RLIM_INFINITY:
        return jobs
    return max(1, min(jobs, (limit - psutil.Process(os.getpid()).num_fds() - _RESERVED) // files_each))
