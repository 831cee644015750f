"""What is measured. Each function yields rows of: figure, ours, what it is set against, ratio, goal."""

import contextlib
import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.environments import PEERS, python_for
from tests.support.chats import python
from tests.support.kernel import Kernel
from tests.support.server import Server

ROOT = Path(__file__).parent.parent
SET_UP = "%load_ext agent_magics\n%agent_config cache=off max_calls=none budget=none\n%agent ann\n%agent bob"


def probe(name, library, *arguments):
    interpreter = python_for(library)
    environment = {**os.environ, "PATH": os.pathsep.join([os.path.dirname(interpreter), os.defpath])}
    command = [interpreter, ROOT / "benchmarks" / "probes" / f"{name}.py", library, *map(str, arguments)]
    return float(subprocess.check_output(command, env=environment, cwd=tempfile.gettempdir()).split()[-1])


def medians(name, libraries, *arguments, times=3):
    """The libraries take turns, so that a busy moment falls on all of them."""
    rounds = [[probe(name, library, *arguments) for library in libraries] for _ in range(times)]
    return dict(zip(libraries, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def against(figure, seconds, others, goal):
    other = min(others, key=seconds.get)
    listed = ", ".join(f"{name} {seconds[name] * 1000:.1f} ms" for name in sorted(others, key=seconds.get))
    return figure, f"{seconds['ours'] * 1000:.1f} ms", listed, seconds["ours"] / seconds[other], goal


@contextlib.contextmanager
def model_server(delay=0.0):
    command = [sys.executable, "-m", "benchmarks.probes.server", str(delay)]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        url = server.stdout.readline().strip()
        os.environ.update(OPENAI_BASE_URL=url, AGENT_MAGICS_MODEL="gpt-4o-mini")
        yield url


@contextlib.contextmanager
def warm_kernel(delay=0.0):
    with model_server(delay), Kernel() as kernel:
        kernel.run(SET_UP, "%%initiate_chat ann bob --max-turns 1\nGo.")
        yield kernel


def turns():
    with model_server() as url:
        short = medians("turns", ["ours", "bare", *PEERS], url, 200, times=9)  # single runs differ by half
        yield against("CPU per turn, 200 messages", short, PEERS, 0.4)
        yield against("CPU per turn, 200 messages", short, ["bare"], 2.0)
        yield against("CPU per turn, 2,000 messages", medians("turns", ["ours", "bare"], url, 2000), ["bare"], 2.0)


def loading():
    yield against("Load and define an agent", medians("loading", ["ours", *PEERS], times=7), PEERS, 0.25)


def sandbox():
    for figure, block, goal in (("`print(1)`", "print", 1.0), ("A pandas and matplotlib block", "chart", 0.12)):
        yield against(figure, medians("blocks", ["ours", "autogen"], block), ["autogen"], goal)
    yield against(
        "A chat's very first `print(1)`", medians("first_block", ["ours", "autogen"], times=7), ["autogen"], 1.0
    )


def traffic():
    with warm_kernel(0.03) as kernel:
        short, long = (kernel.run(f"%%initiate_chat ann bob --max-turns {turns}\nGo.") for turns in (25, 250))
    sent, saved = [chat.bytes_sent for chat in (short, long)], [len(json.dumps(chat.outputs)) for chat in (short, long)]
    for figure, (few, many) in (("Bytes to the browser", sent), ("Saved size", saved)):
        yield f"{figure}, 500 messages", f"{many / 1000:,.0f} kB", f"50 messages {few / 1000:,.0f} kB", many / few, 11


def cells():
    with warm_kernel() as kernel:
        runs = [kernel.run(f"%%initiate_chat ann bob --continue --max-turns 1\nMessage {n}.") for n in range(200)]
    few, many = (len(json.dumps([run.outputs for run in some])) for some in (runs[:20], runs))
    yield (
        "Saved size, 200 `--continue` cells",
        f"{many / 1000:,.0f} kB",
        f"20 cells {few / 1000:,.0f} kB",
        many / few,
        11,
    )


def first_request():
    """Both clocks are this process's: the wait ends when the server has read the request."""
    arrivals = []
    with Server() as server:
        server.otherwise = lambda body: arrivals.append(time.perf_counter()) or "Hello."
        os.environ.update(OPENAI_BASE_URL=server.url, AGENT_MAGICS_MODEL="gpt-4o-mini")
        with Kernel() as kernel, tempfile.TemporaryDirectory() as cache:
            kernel.run(SET_UP.replace("cache=off", f"cache={cache}"))
            time.sleep(4)
            started = time.perf_counter()
            kernel.run("%%initiate_chat ann bob --max-turns 1\nGo.")
    return arrivals[0] - started


def importing_openai():
    with Kernel() as kernel:
        kernel.run("import time; started = time.perf_counter(); import openai; took = time.perf_counter() - started")
        return kernel.value("took")


def first_chat():
    rounds = [(first_request(), importing_openai()) for _ in range(5)]
    seconds = dict(zip(("ours", "`import openai`"), map(statistics.median, zip(*rounds, strict=True)), strict=True))
    yield against("A kernel's first chat, until its request arrives", seconds, ["`import openai`"], 0.25)


def clicks():
    with warm_kernel() as kernel:
        chat, waits = kernel.start("%%initiate_chat bob\nGo."), []
        for sent in range(2, 32):
            kernel.widget(description="Continue")
            started = time.perf_counter()
            kernel.click("Continue")
            kernel.until(lambda sent=sent: chat.text.count("you → bob") == sent)
            waits.append(time.perf_counter() - started)
    yield (
        "Click to the next card",
        f"{statistics.median(waits) * 1000:.1f} ms",
        "50 ms",
        statistics.median(waits) / 0.05,
        1,
    )


def stopping():
    worst = 0.0
    with model_server(600), Kernel() as kernel:
        kernel.run(SET_UP + "\n%agent runner --no-model --code")
        busy = python("import os\nos.fork(); os.fork()\nwhile True: pass")
        for cell, status in (("ann bob\nGo.", "is writing"), (f"ann runner\n{busy}", "is running code")):
            for stop in (lambda: kernel.click("Stop"), kernel.manager.interrupt_kernel):
                chat = kernel.start(f"%%initiate_chat --fresh {cell}")
                kernel.until(lambda status=status: status in str(kernel.shown()))
                time.sleep(3)
                started, process = time.perf_counter(), psutil.Process(kernel.manager.provisioner.pid)
                stop()
                kernel.until(lambda chat=chat, process=process: chat.is_done and len(process.children(True)) <= 2)
                worst = max(worst, time.perf_counter() - started)
                time.sleep(0.3)  # the kernel drops cells that arrive just after a failure
    yield "Stop or interrupt, in a model call or a block; worst", f"{worst * 1000:.0f} ms", "1 s", worst, 1


def run_rows(kernel, count):
    kernel.run(f"rows = range({count})")
    done = kernel.run("%%initiate_chat ann bob --max-turns 1 --each rows --jobs 32\nRow {{item}}")
    assert f"{count:,} model calls" in done.text


def rows():
    with warm_kernel(0.2) as kernel:
        started = time.perf_counter()
        run_rows(kernel, 1000)
        seconds = time.perf_counter() - started
    ideal = math.ceil(1000 / 32) * 0.2
    yield "1,000 rows at 200 ms, 32 jobs", f"{seconds:.2f} s", f"ideal {ideal:.2f} s", seconds / ideal, 1.25


def memory():
    """Traced, because the process's size hides what a small batch puts in memory that start-up had freed."""
    peak = {}
    for count in (1000, 4000):
        with warm_kernel(0.2) as kernel:
            kernel.run("import tracemalloc; tracemalloc.start()")
            run_rows(kernel, count)
            peak[count] = int(kernel.run("print(tracemalloc.get_traced_memory()[1])").text) / 1e6
    yield (
        "Peak memory, 4,000 rows",
        f"{peak[4000]:.0f} MB",
        f"1,000 rows {peak[1000]:.0f} MB",
        peak[4000] / peak[1000],
        4,
    )


FRAME = """
import hashlib, numpy, os, pandas, pickle
count = 7_700_000
frame = pandas.DataFrame(numpy.random.default_rng(0).random((count, 7)), copy=False)
frame["code"] = pandas.Series(["a", "b"]).sample(count, replace=True).to_numpy()
%agent me --no-model
%agent runner --no-model --share frame
"""
BARE_COPY = "data = pickle.dumps(frame, 5); hashlib.sha256(data).digest(); pickle.loads(data); del data"


def sharing():
    def seconds_of(source):
        started = time.perf_counter()
        kernel.run(source)
        return time.perf_counter() - started

    chat = f"%%initiate_chat me runner --max-turns 1\n{python('print(len(frame))')}"
    with warm_kernel() as kernel:
        kernel.run(FRAME, "whole, frame = frame, frame.head()", chat, "frame = whole")
        size = kernel.value("int(frame.memory_usage(deep=True).sum())")
        status = Path("/proc", str(kernel.value("os.getpid()")))
        (status / "clear_refs").write_text("5")  # resets the peak
        before = peak_bytes(status)
        seconds_of(chat)
        grown = peak_bytes(status) - before
        assert "7700000" in kernel.value("last_chat.summary")
        rounds = [(seconds_of(chat), seconds_of(BARE_COPY)) for _ in range(3)]
    ours, bare = map(statistics.median, zip(*rounds, strict=True))
    yield (
        f"`--share` of a {size / 1e6:.0f} MB frame",
        f"{ours:.2f} s",
        f"pickle, hash and load {bare:.2f} s",
        ours / bare,
        3,
    )
    yield (
        "The kernel's further memory for that",
        f"{grown / 1e6:.0f} MB",
        f"the frame {size / 1e6:.0f} MB",
        grown / size,
        1,
    )


def peak_bytes(process):
    return int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1]) * 1024


_FIGURES = (turns, loading, first_chat, sandbox, traffic, cells, clicks, stopping, rows, memory, sharing)
ALL = {figure.__name__: figure for figure in _FIGURES}
