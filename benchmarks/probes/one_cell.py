"""Runs the cells that standard input lists. Prints the last one's seconds and error, and the process's peak memory."""

import json
import re
import sys
import time
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

SET_UP = """
%load_ext agent_magics
%agent_config cache=cache journal=off
import agent_magics
%agent me --no-model
script = agent_magics.ScriptedModel(["Done."])
%agent bot --llm-config script
"""

shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
*earlier, last = json.load(sys.stdin)
for cell in (SET_UP, *earlier):
    shell.run_cell(cell).raise_error()
began = time.perf_counter()
error = shell.run_cell(last).error_in_exec
seconds = time.perf_counter() - began
# Linux only. getrusage would give the peak of the parent, which made the large files.
peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
print("\n" + json.dumps([seconds, peak, str(error or "")]))
