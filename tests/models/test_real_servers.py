"""Real llama-server and real Ollama, serving the tiny model."""

import os
import secrets
import subprocess

import anthropic
import openai
import pytest

from agent_magics import ModelError, capture, register_function, replay
from tests.support import provider_checks
from tests.support.asking import said
from tests.support.chats import ask
from tests.support.classroom import ADA, Class, asking
from tests.support.programs import free_port, installed, serving
from tests.support.provider_checks import Verdict, agent
from tests.support.tap import tapped
from tests.support.tiny_model import tiny_gguf

pytestmark = [pytest.mark.model, pytest.mark.xdist_group("servers"), pytest.mark.timeout(900)]
CONTEXT = 768


def drill(text):
    """Turns that make the tiny model repeat some text after us."""
    asking = f"<|im_start|>user\nRepeat exactly: {text}<|im_end|>\n"
    return f"{asking}<|im_start|>assistant\n{text}<|im_end|>\n" * 4 + asking


# It has never seen a tool, so until it has called one the template drills a call.
CALL_DRILL = drill('{"name": "weather", "arguments": {"city": "Oslo"}}')
# On Anthropic's wire Ollama enforces no schema. So there, where the system message holds one, an answer is drilled.
ANSWER_DRILL = "{{ else if gt (len .System) 150 }}" + drill('{"answer": "yes"}')
MODELFILE = '''FROM PATH
PARAMETER num_thread 1
PARAMETER stop <|im_end|>
TEMPLATE """{{ $called := false }}{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}{{ $called = true }}{{ range .ToolCalls }}\
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}{{ end }}<|im_end|>
{{ end }}{{ if and .Tools (not $called) }}DRILLS{{ end }}<|im_start|>assistant
"""
'''


@pytest.fixture(scope="module")
def llama_server():
    program, port, key = installed("llama-server", "conda install llama.cpp"), free_port(), secrets.token_hex(8)
    options = f"--host 127.0.0.1 --port {port} -t 1 -c 2048 --api-key {key}".split()
    with serving([program, "-m", tiny_gguf(), *options], f"http://127.0.0.1:{port}/health"):
        yield {"model": "tiny", "base_url": f"http://127.0.0.1:{port}/v1", "api_key": key}


@pytest.mark.parametrize("check", provider_checks.WITHOUT_TOOLS)  # this model's template has no tools
def test_llama_server(llama_server, check):
    check(llama_server, lambda reply: None)


def test_llama_server_refuses_a_wrong_key(llama_server):
    with pytest.raises(ModelError, match="Check the key"):
        ask(agent("bot", llama_server | {"api_key": "wrong"}))


@pytest.fixture(scope="module")
def ollama_port(tmp_path_factory):
    program, port, home = installed("ollama", "conda install ollama"), free_port(), tmp_path_factory.mktemp("ollama")
    own = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_CONTEXT_LENGTH": str(CONTEXT), "OLLAMA_NO_CLOUD": "1"}
    environment = os.environ | own | {"HOME": str(home), "OLLAMA_MODELS": str(home / "models")}
    with serving([program, "serve"], f"http://127.0.0.1:{port}", environment):
        for name, drills in (("tiny", CALL_DRILL), ("drilled", CALL_DRILL + ANSWER_DRILL)):
            (home / "Modelfile").write_text(MODELFILE.replace("PATH", str(tiny_gguf())).replace("DRILLS", drills))
            subprocess.run([program, "create", name], cwd=home, env=environment, check=True, capture_output=True)
        yield port


@pytest.fixture(params=["chat", "responses", "anthropic"])
def ollama(ollama_port, monkeypatch, request):
    monkeypatch.setenv("OLLAMA_HOST", f":{ollama_port}")
    return {"model": "ollama:drilled" if request.param == "anthropic" else "ollama:tiny", "wire": request.param}


@pytest.mark.parametrize("check", provider_checks.ALL)
def test_ollama(ollama, check):
    check(ollama, lambda reply: None)


@pytest.mark.parametrize("model", ["ollama:tiny", "local:tiny"])
def test_a_class_shares_a_real_model_until_its_allowance_is_spent(ollama_port, monkeypatch, model):
    monkeypatch.setenv("OLLAMA_HOST", f":{ollama_port}")
    with Class("--per-student=100", model=model) as served:
        config = {"model": "class:any", "base_url": served.url, "api_type": "class", "api_key": served.tokens[ADA]}
        for check in provider_checks.ALL if "ollama" in model else provider_checks.WITHOUT_TOOLS:
            check(config, lambda reply: None)
        assert 0 < served.account().spent < 100
        assert served.post(asking("word " * 100_000))[0] == 402
        served.manage("revoke", ADA)
        assert served.post(asking())[0] == 401


def test_ollama_with_tools_and_a_schema_together(ollama):
    me, helper = agent("me", False), agent("helper", ollama, response_format=Verdict)
    register_function(lambda city: f"Snow in {city}.", caller=helper, executor=me, name="weather")
    messages = me.initiate_chat(helper, message="What is the weather in Oslo?", max_turns=2).messages
    assert messages[2].content == "Snow in Oslo." and messages[3].metadata["answer"] in ("yes", "no")


def test_ollama_never_drops_the_task(ollama, capsys):
    me, helper = agent("me", False), agent("helper", ollama, max_tokens=3)
    me.default_auto_reply = "The quick brown fox jumps over the lazy dog. " * 15
    result = me.initiate_chat(helper, message="The task.", max_turns=6)
    for place in range(1, 12, 2):
        sent = " ".join(turn["content"] for turn in result.prompt(place))
        assert "The task." in sent and len(sent.split()) < result.messages[place].reply.usage.prompt_tokens < CONTEXT
    assert "OLLAMA_CONTEXT_LENGTH" in capsys.readouterr().err


def test_ollama_says_when_one_message_is_too_long(ollama, capsys):
    ask(agent("helper", ollama, max_tokens=1), "word " * 2 * CONTEXT)
    assert "read only a part" in capsys.readouterr().err


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("wire", ["chat", "responses", "anthropic"])
def test_ollama_gets_the_same_request_with_capture_and_its_answer_replays(ollama_port, wire, stream):
    with tapped(ollama_port) as (address, received):
        gpt, claude = (
            openai.OpenAI(base_url=f"{address}/v1", api_key="k"),
            anthropic.Anthropic(base_url=address, api_key="k"),
        )
        asked, same = (
            [{"role": "user", "content": "Name a colour."}],
            {"model": "tiny", "extra_body": {"temperature": 0}},
        )

        def answer():
            if wire == "chat":
                return said(gpt, *asked, max_tokens=16, stream=stream, **same)
            if wire == "responses":
                found = gpt.responses.create(input=asked, max_output_tokens=16, stream=stream, **same)
                return (list(found)[-1].response if stream else found).output_text
            found = claude.messages.create(messages=asked, max_tokens=16, stream=stream, **same)
            return (
                "".join(one.delta.text for one in found if one.type == "content_block_delta")
                if stream
                else found.content[0].text
            )

        answer()
        with capture() as captured:
            text = answer()
        replay(captured.result.save("recording.json"))
        with capture():
            assert answer() == text == captured.result.summary != ""
    without, with_capture = received
    assert with_capture == without
