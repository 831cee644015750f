"""The embedded model: beside other servers on the same file, on a busy computer, and against the 8-bit release."""

import contextlib
import itertools
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import psutil

from benchmarks.figures import ROOT
from benchmarks.tasks import PAUSE
from tests.support.programs import free_port, serving

ROUNDS, PROMPT_CHARS, REPLY_TOKENS = 3, 1600, 32
EIGHT_BIT_RELEASE = "b9c49fa"
_START_OURS = """
import json, sys, types
from agent_magics.core.events import Activity
from agent_magics.models.local import catalogue, servers, weights
caller = types.SimpleNamespace(wait=lambda future: future.result(), confirm=lambda *_: True, notice=print)
serving = servers.running_server("", Activity("", ""), caller)
file = weights.on_disk(catalogue.MODELS[""])
print(json.dumps([serving.address, serving.key, str(file)]), flush=True)
sys.stdin.read()
"""


@contextlib.contextmanager
def ours():
    """The address, the key and the model's file."""
    command = [sys.executable, "-c", _START_OURS]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as kernel:
        yield json.loads(kernel.stdout.readline())


def program(name):
    return shutil.which(name) or sys.exit(f"This benchmark needs {name} on PATH. conda-forge has it.")


@contextlib.contextmanager
def llama_server(file, threads):
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} -c 8192 -t {threads}".split()
    with serving([program("llama-server"), "-m", file, *options], f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}/v1", "none"


@contextlib.contextmanager
def ollama(file, threads):
    port = free_port()
    with tempfile.TemporaryDirectory() as home:
        own = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1", "HOME": home, "OLLAMA_KEEP_ALIVE": "1h"}
        with serving([program("ollama"), "serve"], f"http://127.0.0.1:{port}", os.environ | own):
            lines = [f"FROM {file}", "TEMPLATE {{ .Prompt }}", "PARAMETER num_ctx 8192"]
            Path(home, "Modelfile").write_text("\n".join([*lines, f"PARAMETER num_thread {threads}"]))
            subprocess.run(
                ["ollama", "create", "same"], cwd=home, env=os.environ | own, check=True, capture_output=True
            )
            yield f"http://127.0.0.1:{port}/v1", "none"


def seconds_a_token(server, prompt):
    """For reading, which lasts until the first piece of the reply, and for writing."""
    address, key = server
    body = {"model": "same", "prompt": prompt, "max_tokens": REPLY_TOKENS, "temperature": 0, "stream": True}
    body["stream_options"] = {"include_usage": True}
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
    request = urllib.request.Request(f"{address}/completions", json.dumps(body).encode(), headers)
    started, arrivals, usage = time.perf_counter(), [], {}
    with urllib.request.urlopen(request) as response:
        for event in (json.loads(line[6:]) for line in response if line.startswith(b"data: {")):
            usage = event.get("usage") or usage
            arrivals += [time.perf_counter() for choice in event["choices"] if choice["text"]]
    writing = (arrivals[-1] - arrivals[0]) / max(usage["completion_tokens"] - 1, 1)
    return (arrivals[0] - started) / usage["prompt_tokens"], writing


def prompts():
    """Pieces of the manual. No two start alike, so no server can skip a part."""
    text = " ".join((ROOT / "docs" / "sandbox.md").read_text(encoding="utf-8").split())
    return (text[start : start + PROMPT_CHARS].rpartition(" ")[0] for start in range(0, len(text), PROMPT_CHARS))


def _rate(seconds):
    return f"{1 / seconds:.1f} a second"


def _rounds(server):
    seconds_a_token(server, "One, two, three,")
    return [seconds_a_token(server, text) for text in itertools.islice(prompts(), ROUNDS)]


def embedded_speed():
    """One server runs at a time, since each needs 3 GB."""
    threads = min(psutil.cpu_count(logical=False), 8)
    with ours() as (address, key, file):
        servers = {"ours": _rounds((address, key))}
    for name, start in {"llama-server": llama_server, "Ollama": ollama}.items():
        with start(file, threads) as server:
            servers[name] = _rounds(server)
    for place, work in enumerate(["Reading", "Writing"]):
        own, *peers = (statistics.median(one[place] for one in same) for same in servers.values())
        listed = ", ".join(f"{name} {_rate(seconds)}" for name, seconds in zip([*servers][1:], peers, strict=True))
        yield f"{work} tokens, on `local`", _rate(own), listed, own / min(peers), 1.1


def embedded_when_busy():
    """One other program keeps a core busy. A fair share of two cores would take 1.5 times as long."""
    with ours() as (address, key, _):
        server, texts = (address, key), (text[:400] for text in prompts())
        seconds_a_token(server, "One, two, three,")
        idle = seconds_a_token(server, next(texts))
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
            try:
                busy = seconds_a_token(server, next(texts))
            finally:
                other.kill()
    for work, own, alone in zip(["Reading", "Writing"], busy, idle, strict=True):
        yield f"{work} tokens beside a busy program", _rate(own), f"alone {_rate(alone)}", own / alone, 2.5


@contextlib.contextmanager
def eight_bit_release():
    """A folder with that release's package, the readers that only it needs, and today's suite."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", EIGHT_BIT_RELEASE, "agent_magics", "tests"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        install = [sys.executable, "-m", "uv", "-q", "pip", "install", "--python", sys.executable, "--target", folder]
        subprocess.run([*install, "mammoth", "markdownify"], check=True)
        shutil.copytree(ROOT / "benchmarks", Path(folder, "benchmarks"))
        yield folder


def require_model(process, gigabytes):
    """Checks the size of the file that is loaded, since `local` falls back on another where room is short."""
    with contextlib.suppress(psutil.NoSuchProcess):
        mapped = {one.path for child in psutil.Process(process.pid).children() for one in child.memory_maps()}
        sizes = (round(os.path.getsize(path) / 1e9, 1) for path in mapped if "SmolLM" in path)
        if others := set(sizes) - {gigabytes}:
            process.kill()
            sys.exit(f"The suite needs SmolLM3's file of {gigabytes} GB, but `local` loaded one of {max(others)} GB.")


def suite(folder, gigabytes):
    """Pauses before each held-out plain request on `local`, and at last gives the score and the median time."""
    command = [sys.executable, "-m", "benchmarks.tasks", "held_out", "--pause"]
    environment = os.environ | {"PYTHONPATH": str(folder)}  # for the model's process
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as process:
        for line in process.stdout:
            if line.strip() == PAUSE:
                require_model(process, gigabytes)
                yield None
                print(file=process.stdin, flush=True)
            else:
                print(line, end="", file=sys.stderr, flush=True)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    found = re.search(r"(\d+) of \d+ right.*median ([\d.]+) s", line)
    yield int(found[1]), float(found[2])


def embedded_suite():
    """The two take turns at each request, since a shared computer's speed drifts within half an hour."""
    with eight_bit_release() as folder:
        turns = zip(suite(ROOT, 1.9), suite(folder, 3.3), strict=True)
        *_, ((right, seconds), (old_right, old_seconds)) = turns
    yield "The suite's median request", f"{seconds:.1f} s", f"8 bits {old_seconds:.1f} s", seconds / old_seconds, 0.6
    yield "The suite's right answers", str(right), f"8 bits {old_right}", old_right / right, 1


ALL = {function.__name__: function for function in (embedded_speed, embedded_when_busy, embedded_suite)}
