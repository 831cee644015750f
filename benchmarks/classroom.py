"""The class's server: the delay that it adds, beside LiteLLM's proxy, and 200 students at once."""

import asyncio
import contextlib
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

import aiohttp

import agent_magics
from benchmarks.environments import python_for
from benchmarks.figures import model_server, peak_bytes
from tests.support.classroom import KEY, Class, asking
from tests.support.programs import free_port, serving
from tests.support.server import Server

MODEL, STUDENTS, CALLS = "gpt-4o-mini", 200, 200


@contextlib.contextmanager
def ours(count):
    os.environ["OPENAI_API_KEY"] = KEY
    students = [f"s{number}@school.example" for number in range(count)]
    with (
        tempfile.TemporaryDirectory(dir=".") as folder,  # /tmp may be no real disk
        contextlib.chdir(folder),
        Class(model=MODEL, students=students, price=None) as served,
    ):
        yield served
    del os.environ["OPENAI_API_KEY"]


@contextlib.contextmanager
def litellm(provider):
    """With no database, so it keeps no budgets."""
    port, program = free_port(), Path(python_for("litellm")).with_name("litellm")
    model = {"model_name": MODEL, "litellm_params": {"model": f"openai/{MODEL}", "api_base": provider, "api_key": KEY}}
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "config.yaml")).write_text(json.dumps({"model_list": [model]}))
        own = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": KEY, "LITELLM_LOG": "ERROR"}
        command = [program, "--config", config, "--host", "127.0.0.1", "--port", str(port)]
        with serving(command, f"http://127.0.0.1:{port}/health/liveliness", os.environ | own):
            yield f"http://127.0.0.1:{port}/v1"


async def streamed(session, address, key):
    """The seconds until the stream's end, and its text."""
    body, started = asking(model=MODEL, stream=True), time.perf_counter()
    async with session.post(
        f"{address}/chat/completions", json=body, headers={"authorization": f"Bearer {key}"}
    ) as got:
        lines = (await got.text()).splitlines()
    seconds = time.perf_counter() - started
    assert "data: [DONE]" in lines, lines
    choices = (one for line in lines if line.startswith("data: {") for one in json.loads(line[6:])["choices"])
    return seconds, "".join(one["delta"].get("content") or "" for one in choices)


def class_delay():
    async def medians(*servers):
        async with aiohttp.ClientSession() as session:
            rounds = [[(await streamed(session, *one))[0] for one in servers] for _ in range(CALLS)]
        return map(statistics.median, zip(*rounds, strict=True))

    with model_server() as provider, ours(1) as served, litellm(provider) as proxy:
        agent = agent_magics.Agent("bot", llm_config={"model": MODEL, "base_url": proxy, "api_key": KEY})
        me = agent_magics.Agent("me", no_model=True)
        with contextlib.redirect_stdout(None):
            assert "word" in me.initiate_chat(agent, message="Hello.", max_turns=1, fresh=True).summary
        (token,) = served.tokens.values()
        direct, own, other = asyncio.run(medians((provider, KEY), (f"{served.url}/v1", token), (proxy, KEY)))
    own, other = (own - direct) * 1000, (other - direct) * 1000
    yield "The delay that the class's server adds", f"{own:.1f} ms", f"LiteLLM {other:.1f} ms", own / other, 0.5


def class_at_once():
    async def everybody():
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            return await asyncio.gather(*(streamed(session, f"{served.url}/v1", one) for one in served.tokens.values()))

    text = "word " * 199 + "end"
    with Server() as provider:
        provider.socket.listen(1024)
        provider.otherwise, os.environ["OPENAI_BASE_URL"] = {"text": text, "pause": 0.03}, provider.url
        with ours(STUDENTS) as served:
            whole = sum(said == text for _, said in asyncio.run(everybody()))
            peak = peak_bytes(Path("/proc", str(served.process.pid))) / 1e6
    yield "Whole replies, all students streaming at once", str(whole), f"{STUDENTS} students", STUDENTS / whole, 1
    yield "The server's peak memory for that", f"{peak:.0f} MB", "300 MB", peak / 300, 1


ALL = {figure.__name__: figure for figure in (class_delay, class_at_once)}
