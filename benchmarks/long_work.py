"""Long tool loops under `--compact`, starting on a large repository, and asking beside a large table."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from agent_magics.agents import prompts
from agent_magics.models.prices import estimated_tokens
from benchmarks.figures import peak_bytes
from tests.support.kernel import Kernel
from tests.support.server import Server, call, text_of

LIMIT, FILES = 4000, 5000
_SET_UP = (
    "%load_ext agent_magics\n%agent_config cache=off max_calls=none budget=none\nimport os, time\n%agent me --no-model"
)
_READER = f"""
def read(page: int) -> str:
    return f"Page {{page}}: " + " ".join(f"word{{page * 7 + place}}" for place in range(100))
%agent reader --tools read --compact {LIMIT} --tool-rounds 400
"""
_TABLE = (
    "import numpy, pandas\ntable = pandas.DataFrame(numpy.random.default_rng(0).random((12_500_000, 10)), copy=False)"
)


def _kernel_for(server):
    os.environ.update(OPENAI_BASE_URL=server.url, AGENT_MAGICS_MODEL="gpt-4o-mini")
    return Kernel()


def _seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def compacting():
    waiting, sizes = [], []

    def reply(body):
        calls = [one["function"]["arguments"] for message in body["messages"] for one in message.get("tool_calls", ())]
        texts = [text_of(message["content"]) for message in body["messages"]]
        sizes.append(estimated_tokens([" ".join([*texts, *calls, json.dumps(body.get("tools", ""))])]))
        if prompts.COMPACT in texts[-1]:
            return f"Summary {len(sizes)}." + " note" * 100
        return waiting.pop() if waiting else "Done."

    def loop(count):
        waiting[:] = [call("read", page=page) for page in range(count)]
        before = kernel.value("time.process_time()")
        saved = len(json.dumps(kernel.run(f"%%initiate_chat me reader --max-turns 1\nRead {len(sizes)}.").outputs))
        used = kernel.value("time.process_time()") - before
        assert kernel.value("len(last_chat.tool_calls)") == count
        return used, saved

    with Server() as server, _kernel_for(server) as kernel:
        server.keeps_requests, server.otherwise = False, reply
        kernel.run(_SET_UP, _READER)
        loop(30)
        rounds = [(*loop(30), *loop(300)) for _ in range(3)]
    few_cpu, few_saved, cpu, saved = map(statistics.median, zip(*rounds, strict=True))
    largest = max(sizes)
    yield "The largest prompt under `--compact`", f"{largest:,} tokens", f"its limit {LIMIT:,}", largest / LIMIT, 1
    yield "CPU, 300 tool calls with `--compact`", f"{cpu:.2f} s", f"30 calls {few_cpu:.2f} s", cpu / few_cpu, 11
    yield (
        "Saved size, the same",
        f"{saved / 1000:,.0f} kB",
        f"30 calls {few_saved / 1000:,.0f} kB",
        saved / few_saved,
        11,
    )


def repository():
    """From running the cell until the model has the result of its first tool, by when the copy is made."""
    arrivals = []

    def reply(body):
        arrivals.append(time.perf_counter())
        return "Done." if body["messages"][-1]["role"] == "tool" else call("read_file", path="part0/file0.py")

    def start():
        started = time.perf_counter()
        kernel.run("%%initiate_chat me mender --max-turns 1\nLook.")
        assert "line 0" in kernel.value("last_chat.tool_calls[0].result")
        return arrivals[-1] - started

    with Server() as server, _kernel_for(server) as kernel, tempfile.TemporaryDirectory() as folder:
        for number in range(FILES):
            (file := Path(folder, "project", f"part{number % 100}", f"file{number}.py")).parent.mkdir(0o755, True, True)
            file.write_text(f"# line {number}\n" * 400)
        Path(folder, "project", ".gitignore").write_text("*.log\nbuild/\n")
        server.otherwise = reply
        kernel.run(_SET_UP, f"%agent mender --repo {folder}/project")
        start()
        copies = (["cp", "-r", f"{folder}/project", f"{folder}/copy{number}"] for number in range(7))
        rounds = [(start(), _seconds(lambda command=command: subprocess.check_call(command))) for command in copies]
    ours, bare = map(statistics.median, zip(*rounds, strict=True))
    yield f"Starting `--repo` on {FILES:,} files", f"{ours:.2f} s", f"`cp -r` {bare:.2f} s", ours / bare, 2


def asking():
    with Server() as server, _kernel_for(server) as kernel:
        server.otherwise = lambda body: "It has ten columns."
        kernel.run(_SET_UP, "%ask Are you there?", _TABLE)
        process = Path("/proc", str(kernel.value("os.getpid()")))
        (process / "clear_refs").write_text("5")  # resets the peak
        before = peak_bytes(process)
        kernel.run("%ask How wide is `table`?")
        grown, size = peak_bytes(process) - before, kernel.value("int(table.memory_usage().sum())")
        assert "12500000 rows" in server.seen()
    yield (
        "Further memory for `%%ask` about a table",
        f"{grown / 1e6:.1f} MB",
        f"the table {size / 1e6:,.0f} MB",
        grown / size,
        0.05,
    )


ALL = {figure.__name__: figure for figure in (compacting, repository, asking)}
