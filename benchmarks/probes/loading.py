"""Seconds to import a peer's agents or, for ours, to load the extension and define one in a running shell.

usage: loading.py LIBRARY
"""

import importlib
import sys
import time

MODULES = {
    "autogen": ["autogen"],
    "autogen-agentchat": ["autogen_agentchat.agents"],
    "agentscope": ["agentscope.agent"],
}

if sys.argv[1] == "ours":
    import IPython

    shell = IPython.InteractiveShell.instance()
    shell.run_cell("pass")
    started = time.perf_counter()
    for cell in ("%load_ext agent_magics", "%%agent poet\nYou write poems."):
        shell.run_cell(cell).raise_error()
else:
    started = time.perf_counter()
    for module in MODULES[sys.argv[1]]:
        importlib.import_module(module)
print(time.perf_counter() - started)
