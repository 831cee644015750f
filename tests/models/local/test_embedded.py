"""Real llama.cpp. The tiny model is downloaded once; tests of the full one run with `make test-large`."""

import urllib.request
from typing import Literal

import pytest

from agent_magics import Agent, ModelError, configure, register_function
from agent_magics.models.local import convert, servers, weights
from agent_magics.models.local.catalogue import MODELS
from tests.support import provider_checks
from tests.support.chats import ask, python, results
from tests.support.kernel import Kernel
from tests.support.old_lessons import LESSONS, ONE_ADDED_CELL
from tests.support.provider_checks import agent
from tests.support.server import call
from tests.support.tiny_model import tiny_sources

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
        urllib.request.urlopen(f"{servers._servers['tiny'].serving.address}/chat/completions", b"{}")


def test_its_overflow_is_trimmed(capsys):
    turns = [{"role": "user", "content": "word " * 4500 if number == 1 else "Hi"} for number in range(3)]
    assert agent("bot", TINY, max_tokens=2).generate_reply(turns) and "too long" in capsys.readouterr().err


def test_its_process_imports_the_kernels_copy_of_the_package(tmp_path, monkeypatch):
    (tmp_path / "agent_magics.py").write_text("raise SystemExit('another copy')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(servers, "_servers", {})
    assert ask(agent("bot", TINY, max_tokens=2))
    servers._servers["tiny"].stop()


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
    tiny_sources()
    with pytest.raises(KeyboardInterrupt):
        weights.fetch(MODELS["tiny"], lambda *news: None, weights.Download(0, 0, converts=True))
    assert [path.suffix for path in tmp_path.iterdir() if path.stat().st_size] == []


TEMPLATE_WITH_TOOLS = """{% if tools %}<|im_start|>system
Tools: {{ tools | tojson }}<|im_end|>
{% endif %}{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or "" }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def test_a_gguf_whose_template_has_tools_uses_them_natively(tmp_path):
    def weather(city: Literal["Oslo"]) -> str:
        """Get the weather in a city."""
        return "Snow."

    (tmp_path / "template").write_text(TEMPLATE_WITH_TOOLS)
    sources = tiny_sources() | {"chat_template.jinja": tmp_path / "template"}
    convert.convert(sources, tmp_path / "tools.gguf", "Q8_0", lambda progress: None)
    me, bot = agent("me", False), agent("bot", {"model": "local:tools.gguf"}, tool_choice="required", max_tokens=60)
    register_function(weather, caller=bot, executor=me)
    example = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
    result = me.initiate_chat(bot, message=f"Repeat exactly:\n{example}", max_turns=2)
    assert [turn["role"] for turn in result.prompt(3)] == ["system", "user", "assistant", "tool"]
    assert result.prompt(3)[0]["content"] == "Be brief." and result.prompt(3)[3]["content"] == "Snow."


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


@pytest.mark.large
@pytest.mark.parametrize(
    ("question", "calls", "answer"),
    [("How much is a saw?", ["price"], "22.75"), ("What is the longest river in South America?", [], "Amazon")],
)
def test_the_full_model_makes_only_the_calls_that_are_needed(question, calls, answer, monkeypatch):
    def stock(item: str):
        """How many of an item are in the warehouse."""
        return 112

    def price(item: str):
        """The price of one item, in euros."""
        return 22.75

    monkeypatch.delenv("AGENT_MAGICS_THREADS")
    clerk = Agent("clerk", model="local", temperature=0, tools=[stock, price])
    chat = Agent("me", no_model=True).initiate_chat(clerk, message=question, max_turns=1)
    assert [call.name for call in chat.tool_calls] == calls
    assert answer in chat.summary


def test_the_vision_model_reads_a_chart_that_a_block_has_just_drawn(cell):
    cell("%agent me --no-model --code\n%agent viewer --see --model local:vision --temperature 0 --max-tokens 30")
    chart = "import matplotlib.pyplot as plt\nplt.bar(['a'], [3])\nplt.title('Rain' + 'fall', size=30)\nplt.show()"
    cell(f"%%initiate_chat viewer me --max-turns 1\n{python(chart)}")
    chat = cell("%%initiate_chat me viewer --continue --max-turns 1\nWhat is the title of the chart?")
    assert "rainfall" in chat.summary.lower()


def test_the_embedder_finds_by_meaning_and_takes_any_passage(cell, server, tmp_path):
    for name, text in {"a": "The physician is in on Mondays.", "b": "Trains leave hourly.", "c": "1. " * 330}.items():
        (tmp_path / f"{name}.txt").write_text(text)
    cell("%agent_config embedder=local\n%agent me --no-model\n%agent bot --docs *.txt")
    server.say(call("search_docs", query="doctor"), call("search_docs", query="railway"))
    found = results(cell("%%initiate_chat me bot --max-turns 1\nGo."))
    assert [result.passages[0].source for result in found] == ["a.txt", "b.txt"]
