"""Imported by every Python that generated code starts."""

import os
import sys

if "AGENT_MAGICS_SEMAPHORES" in os.environ:
    import agent_magics_semaphores  # noqa: F401

if any("loky" in argument for argument in sys.orig_argv):
    # joblib's workers watch their own memory if psutil imports, and die where /proc is closed.
    sys.modules["psutil"] = None  # type: ignore[assignment]
