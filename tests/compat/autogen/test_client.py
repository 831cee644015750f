import json
import os
import sqlite3
from pathlib import Path

import pytest

from agent_magics import UsageError, configure
from tests.support.server import call

HELLO = [{"role": "user", "content": "Hello."}]
ADD = {
    "name": "add",
    "description": "Adds.",
    "parameters": {"type": "object", "properties": {"a": {"type": "integer"}}},
}


@pytest.fixture(autouse=True)
def cache_on(monkeypatch, tmp_path):
    monkeypatch.setenv("AGENT_MAGICS_CACHE", str(tmp_path / "usual"))


def test_a_call_with_no_agent(autogen, server):
    client = autogen().OpenAIWrapper(config_list=[server.config(price=[1, 2])])
    response = client.create(messages=HELLO, cache_seed=None, temperature=0.25)
    assert client.extract_text_or_completion_object(response) == [response.choices[0].message.content] == ["reply 1"]
    assert response.cost == pytest.approx(0.014) and response.usage.total_tokens == 12
    assert server.requests[0]["messages"] == HELLO and server.requests[0]["temperature"] == 0.25


def test_cached_calls_count_only_in_the_total(autogen, server):
    client = autogen().OpenAIWrapper(config_list=[server.config(price=[1, 2])])
    assert client.total_usage_summary is None
    for seed in (7, 7, 8):
        client.create(messages=HELLO, cache_seed=seed)
    assert [one["m"]["prompt_tokens"] for one in (client.actual_usage_summary, client.total_usage_summary)] == [20, 30]
    client.clear_usage_summary()
    assert client.total_usage_summary is None and server.count == 2


def test_an_agents_client_counts_in_its_usage(agent):
    bot = agent("bot")
    assert bot.client.create(messages=HELLO).choices[0].message.content == "reply 1"
    assert bot.generate_oai_reply(HELLO) == (True, "reply 2") and bot.get_total_usage()["m"]["prompt_tokens"] == 20
    assert agent("me", model=False).generate_oai_reply(HELLO) == (False, None)


def test_a_chats_cache_wins_over_its_agents(autogen, agent):
    def summary(cache):
        with cache as opened:
            return agent("me", model=False).initiate_chat(agent("bot"), message="go", max_turns=1, cache=opened).summary

    disk, memory = autogen().Cache.disk, autogen("cache.in_memory_cache").InMemoryCache()
    caches = [disk(1), disk(1), disk(2), disk(1, "mine"), disk(1, "mine"), memory, memory]
    assert [summary(cache)[-1] for cache in caches] == list("1123344") and os.listdir("mine")


def test_config_lists_from_files(autogen, monkeypatch):
    monkeypatch.setattr(os, "environ", {**os.environ, "SECOND": "key-two"})
    for name, text in {"key_openai.txt": "key-a\n", "key_aoai.txt": "key-b", "base_aoai.txt": "http://b"}.items():
        Path(name).write_text(text)
    Path("keys.env").write_text("FIRST=key-one")
    library = autogen()
    assert library.get_config_list(["k", " "], ["u", "v"], "azure") == [
        {"api_key": "k", "base_url": "u", "api_type": "azure"}
    ]
    assert [(one["api_key"], one.get("base_url")) for one in library.config_list_openai_aoai()] == [
        ("key-a", None),
        ("key-b", "http://b"),
    ]
    assert library.config_list_from_models(exclude="aoai", model_list=["x"]) == [{"api_key": "key-a", "model": "x"}]
    wanted = {"x": "FIRST", "y": {"api_key_env_var": "SECOND", "base_url": "http://y"}, "z": "ABSENT"}
    assert library.config_list_from_dotenv("keys.env", wanted, {"model": ["x", "y", "z"]}) == [
        {"api_key": "key-one", "model": "x"},
        {"api_key": "key-two", "base_url": "http://y", "model": "y"},
    ]


def test_calls_are_logged_to_a_database(autogen, agent):
    logging = autogen().runtime_logging
    session = logging.start(config={"dbname": "calls.db"})
    agent("me", model=False).initiate_chat(agent("bot"), message='it\'s "quoted"', max_turns=1)
    logging.stop()
    agent("bot").generate_reply(HELLO)
    query = "SELECT session_id, source_name, is_cached, request, response FROM chat_completions"
    [(*fields, request, response)] = sqlite3.connect("calls.db").execute(query).fetchall()
    assert fields == [session, "bot", 0] and json.loads(request)["messages"][-1]["content"] == 'it\'s "quoted"'
    assert json.loads(response)["choices"][0]["message"]["content"] == "reply 1"


class TestOnlyHere:
    def test_a_calls_options_win_over_the_wrappers(self, autogen, server):
        autogen().OpenAIWrapper(config_list=[server.config(temperature=1)]).create(prompt="Hello.", temperature=0)
        assert server.requests[0]["temperature"] == 0

    def test_the_old_form_of_tools(self, agent, server):
        bot = agent("bot", llm_config={**server.config(), "functions": [ADD]})
        bot.update_function_signature({**ADD, "name": "other"}, is_remove=False)
        server.say(call("add", a=1))
        result = agent("me", model=False, function_map={"add": lambda a: a + 1}).initiate_chat(
            bot, message="go", max_turns=2
        )
        assert server.offered() == ["add", "other"] and result.chat_history[2]["content"] == "2"
        bot.update_function_signature("add", is_remove=True)
        assert bot.tool_names == ["other"]

    def test_a_log_file_has_tools_and_no_key(self, autogen, agent, server):
        logging = autogen().runtime_logging
        logging.start(logger_type="file", config={"filename": "run.log"})
        server.say(call("now"))
        agent("bot", llm_config=server.config(api_key="sk-" + "x" * 30), tools={"now": lambda: "noon"}).generate_reply(
            HELLO
        )
        logging.stop()
        text = Path("autogen_logs/run.log").read_text()
        rows = [json.loads(line) for line in text.splitlines()]
        assert [row["table"] for row in rows] == ["chat_completions", "function_calls", "chat_completions", "events"]
        assert rows[1]["returns"] == "noon" and "x" * 30 not in text and not logging.logging_enabled()

    def test_a_log_leaves_another_file_alone(self, autogen):
        Path("logs.db").write_text("my notes " * 100)
        with pytest.raises(UsageError, match="Name another file"):
            autogen().runtime_logging.start()
        assert Path("logs.db").read_text() == "my notes " * 100

    def test_cache_off_wins_over_a_chats_cache(self, autogen, server):
        configure(cache="off")
        for _ in "12":
            autogen().OpenAIWrapper(**server.config()).create(messages=HELLO, cache=autogen().Cache.disk(1, "mine"))
        assert server.count == 2 and not Path("mine").exists()

    def test_keys_stay_out_of_the_environment_and_of_outputs(self, autogen):
        Path("key_openai.txt").write_bytes(b"\xef\xbb\xbfsk-" + b"y" * 30 + b"\r\n")
        [entry] = listed = autogen().config_list_openai_aoai()
        assert entry["api_key"] == "sk-" + "y" * 30 and "y" * 30 not in repr(listed) + repr(dict(os.environ))

    @pytest.mark.parametrize(
        ("name", "advice"),
        [("agentchat.contrib.agent_builder", "Define the agents"), ("coding.jupyter", "--stateful"), ("io", "listen")],
    )
    def test_a_module_that_is_left_out_says_what_to_use(self, autogen, name, advice):
        with pytest.raises(ImportError, match=advice):
            autogen(name)

    def test_so_does_a_name(self, autogen):
        autogen()
        with pytest.raises(ImportError, match="handoff="):
            from autogen import SwarmAgent  # noqa: F401

    def test_a_models_other_fields_come_through_dotenv_as_they_are(self, autogen, monkeypatch, capsys):
        monkeypatch.setenv("MINE", "key-one")
        fields = {"price": [1, 2], "temperature": 0, "user": "PATH"}
        listed = autogen().config_list_from_dotenv("absent.env", {"x": {"api_key_env_var": "MINE", **fields}})
        assert listed == [{"api_key": "key-one", "model": "x", **fields}]
        assert "no file absent.env" in capsys.readouterr().out
