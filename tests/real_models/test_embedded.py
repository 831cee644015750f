"""Real llama.cpp. The tiny model is downloaded once; tests of the full one run with `make test-large`."""

import os
import secrets
import shutil
import socket
import subprocess
import time
import urllib.request

import pytest

from agent_magics import ModelError, configure, register_function
from agent_magics.models.local import convert, servers, weights
from agent_magics.models.local.catalogue import MODELS
from tests.support import provider_checks
from tests.support.chats import ask
from tests.support.kernel import Kernel
from tests.support.old_lessons import LESSONS, ONE_ADDED_CELL
from tests.support.provider_checks import agent

pytestmark = [pytest.mark.model, pytest.mark.xdist_group("model"), pytest.mark.timeout(900)]
TINY = {"model": "local:tiny"}


@pytest.mark.parametrize("check", provider_checks.WITHOUT_TOOLS)
def test_the_tiny_model(check):
    check(TINY, lambda reply: None)


def test_it_knows_something_and_is_free():
    bot = agent("bot", TINY)
    assert "Paris" in ask(bot, "What is the capital of France?") and bot.get_total_usage()["total_cost"] == 0


def test_it_is_held_to_valid_tool_calls():
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    me, bot = agent("me", False), agent("bot", TINY, tool_choice="required", max_tokens=80)
    register_function(add, caller=bot, executor=me)
    assert me.initiate_chat(bot, message="Add 2 and 3.", max_turns=2).messages[2].content.lstrip("-").isdigit()


def test_its_server_wants_its_key():
    ask(agent("bot", TINY))
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(f"{servers._servers['tiny'].address.result()}/chat/completions", b"{}")


def test_its_overflow_is_trimmed(capsys):
    turns = [{"role": "user", "content": "word " * 4500 if number == 1 else "Hi"} for number in range(3)]
    assert agent("bot", TINY, max_tokens=2).generate_reply(turns) and "too long" in capsys.readouterr().err


def test_a_file_that_is_no_model(tmp_path):
    (tmp_path / "bad.gguf").write_text("no")
    configure(model="local:bad.gguf")
    with pytest.raises(ModelError, match="whole GGUF file"):
        ask(agent("bot", {"seed": 1}))


def test_an_interrupted_conversion_leaves_no_model(tmp_path, monkeypatch):
    def half(sources, target, *_):
        target.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(weights.huggingface_hub, "cached_assets_path", lambda name: tmp_path)
    monkeypatch.setattr(convert, "convert", half)
    with pytest.raises(KeyboardInterrupt):
        weights.fetch(MODELS["tiny"], lambda *news: None)
    assert not list(tmp_path.glob("*.gguf"))


@pytest.fixture(scope="module")
def llama_server():
    program = shutil.which("llama-server")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Needs llama-server on PATH: conda install llama.cpp")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    model, key = weights.fetch(MODELS["tiny"], lambda *news: None), secrets.token_hex(8)
    command = [
        program,
        "-m",
        model,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-t",
        "1",
        "-c",
        "2048",
        "--api-key",
        key,
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not is_healthy(port):
                assert process.poll() is None
                time.sleep(0.1)
            yield {"model": "tiny", "base_url": f"http://127.0.0.1:{port}/v1", "api_key": key}
        finally:
            process.kill()


def is_healthy(port):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
            return True
    except OSError:
        return False


@pytest.mark.parametrize("check", provider_checks.WITHOUT_TOOLS)  # this model's template has no tools
def test_a_real_llama_server(llama_server, check):
    check(llama_server, lambda reply: None)


def test_a_real_llama_server_refuses_a_wrong_key(llama_server):
    with pytest.raises(ModelError, match="Check the key"):
        ask(agent("bot", llama_server | {"api_key": "wrong"}))


@pytest.mark.large
@pytest.mark.parametrize("name", LESSONS)
def test_an_old_lesson_on_the_full_model(name, monkeypatch):
    monkeypatch.delenv("AGENT_MAGICS_THREADS")
    with Kernel() as kernel:
        kernel.run(ONE_ADDED_CELL.format(model="local"))
        running = kernel.start(LESSONS[name].source)
        for answer in LESSONS[name].answers:
            kernel.click("End chat") if answer == "exit" else kernel.send(answer)
        kernel.until(lambda: running.is_done, 800)
        print(running.text)
        assert running.traceback is None and kernel.value("outcome") == LESSONS[name].outcome
