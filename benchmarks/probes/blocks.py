"""Seconds to run a block through LocalCommandLineCodeExecutor: the mean of blocks run back to back, after one.

usage: blocks.py LIBRARY BLOCK
"""

import sys
import tempfile
import time

if sys.argv[1] == "ours":
    from agent_magics.coding import CodeBlock, LocalCommandLineCodeExecutor
else:
    from autogen.coding import CodeBlock, LocalCommandLineCodeExecutor

CHART = """
import pandas as pd
import matplotlib.pyplot as plt
table = pd.DataFrame({"month": list(range(12)) * 10, "revenue": range(120)})
table.groupby("month").revenue.sum().plot.bar()
plt.savefig("chart.png")
print(1)
"""
code, times = {"print": ("print(1)", 100), "chart": (CHART, 8)}[sys.argv[2]]

with tempfile.TemporaryDirectory() as folder:
    executor = LocalCommandLineCodeExecutor(work_dir=folder)

    def run():
        result = executor.execute_code_blocks([CodeBlock(code=code, language="python")])
        assert (result.exit_code, result.output[-2:]) == (0, "1\n"), result.output

    run()
    time.sleep(3)  # as while a model writes: ours is still loading libraries in the background
    started = time.perf_counter()
    for _ in range(times):
        run()
    print((time.perf_counter() - started) / times)
