"""The other side of the sandbox: what runs in the fork server and its children. Imports stay few and light."""

from __future__ import annotations

import os
import sys

# The package's parent may be a project folder, so it is on the path only while the worker loads.
_BOOT = (
    "import sys; sys.path.insert(0, sys.argv.pop(1));"
    "from agent_magics.sandbox.worker.{part} import main; del sys.path[0]; main()"
)


def command(part: str) -> list[str]:
    """The command line that starts a part of the worker."""
    package_parent = os.path.abspath(os.path.join(__file__, *[os.pardir] * 4))
    return [sys.executable, "-I", "-u", "-B", "-X", "utf8", "-c", _BOOT.format(part=part), package_parent]
