"""Which key goes to which address."""

import contextlib
import copy
import json
import os
import random
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from agent_magics import AgentMagicsError, UsageError, config_list_from_json, configure
from agent_magics.api import tracing
from agent_magics.compat.autogen.config_helpers import config_list_from_dotenv, config_list_openai_aoai
from agent_magics.models import key_rule, keys
from agent_magics.models.providers import API_TYPES, PROVIDERS
from tests.support.chats import ask, endpoint_of, everything_stored, results
from tests.support.server import Server, call, error

CANARY, OWN = "sk-canary-0c4d7e19a2b85f63", "sk-of-the-file-5b21c9d04e"
WITH_KEYS = [name for name, provider in PROVIDERS.items() if provider.keys]
KEY_SOURCES = ADDRESS_SOURCES = ("environment", "cell", ".env", "OAI_CONFIG_LIST")
is_root = pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="only root can give a file away")


@pytest.fixture(autouse=True)
def nothing_allowed_yet(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def other():
    """A server that nothing in the environment names."""
    with Server() as running:
        yield running


@pytest.fixture
def at_terminal(monkeypatch):
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)


def address_variable(name):
    return PROVIDERS[name].address_variable or f"{name.upper()}_BASE_URL"


def plant(monkeypatch, name, *, key, key_in, address, address_in):
    """Puts a provider's key and its address in those places, and gives a config that finds them."""
    entry, in_cell, lines = {"model": "m", "api_type": name, "wire": "chat", "max_retries": 0}, {}, []
    for field, variable, value, source in [
        ("api_key", PROVIDERS[name].keys[0], key, key_in),
        ("base_url", address_variable(name), address, address_in),
    ]:
        if source == "environment":
            monkeypatch.setenv(variable, value)
        elif source == ".env":
            lines.append(f"{variable}={value}\n")
        elif source:
            (in_cell if source == "cell" else entry)[field] = value
    Path(".env").write_text("".join(lines))
    Path("OAI_CONFIG_LIST").write_text(json.dumps([entry]))
    return {"config_list": config_list_from_json("OAI_CONFIG_LIST"), **in_cell}


def heard(server):
    return str([server.requests, [dict(headers) for headers in server.headers], server.embedded])


@pytest.mark.parametrize("address_in", ADDRESS_SOURCES)
@pytest.mark.parametrize("key_in", KEY_SOURCES)
@pytest.mark.parametrize("name", WITH_KEYS)
def test_the_rule_for_every_provider_and_source(plain, other, monkeypatch, name, key_in, address_in):
    config = plant(monkeypatch, name, key=CANARY, key_in=key_in, address=other.url, address_in=address_in)
    with contextlib.suppress(UsageError):
        ask(plain("a", llm_config=config))
    is_allowed = address_in in ("environment", "cell", key_in)
    # A server that a config names as if it were OpenAI's is another one, and gets only the config's own key.
    is_offered = not (
        name == "openai" and address_in in ("cell", "OAI_CONFIG_LIST") and key_in in ("environment", ".env")
    )
    assert (CANARY in heard(other)) == (is_allowed and is_offered)


@pytest.mark.parametrize("name", [name for name in WITH_KEYS if PROVIDERS[name].base_url])
def test_a_file_may_name_a_providers_fixed_address(monkeypatch, name):
    for address in PROVIDERS[name].fixed_addresses:
        config = plant(monkeypatch, name, key=CANARY, key_in="environment", address=address, address_in=".env")
        endpoint = endpoint_of(config)
        assert key_rule.may_go(endpoint.key.value, endpoint.base_url, endpoint.provider)


@pytest.mark.parametrize(
    "address",
    [
        "http://api.groq.com",
        "https://api.groq.com.example",
        "https://api.groq.com@example.org",
        "https://api.groq.com:8443",
    ],
)
def test_an_address_that_resembles_a_fixed_one_is_not_fixed(monkeypatch, address):
    endpoint = endpoint_of(
        plant(monkeypatch, "groq", key=CANARY, key_in="environment", address=address, address_in=".env")
    )
    assert not key_rule.may_go(endpoint.key.value, endpoint.base_url, endpoint.provider)


@pytest.fixture
def submission(plain, other, monkeypatch):
    """An agent whose key is in the environment, and whose address is in a folder above the notebook's."""
    monkeypatch.setenv("GROQ_API_KEY", CANARY)
    Path(".env").write_text(f"GROQ_BASE_URL={other.url}\n")
    Path("student").mkdir()
    monkeypatch.chdir("student")
    return lambda: plain("a", llm_config={"model": "groq:m"})


def test_with_nobody_there_the_refusal_names_both_places_and_the_fix(submission, other):
    with pytest.raises(UsageError, match=r"\.env names the address.*GROQ_API_KEY in the environment.*write a key"):
        ask(submission())
    assert other.count == 0


def test_the_files_own_key_wins_for_its_address(submission, other):
    Path("../.env").write_text(f"GROQ_BASE_URL={other.url}\nGROQ_API_KEY={OWN}\n")
    ask(submission())
    assert other.headers[0]["Authorization"] == f"Bearer {OWN}"


def test_a_yes_is_remembered_without_the_key(submission, other, person, at_terminal):
    person.append("yes")
    ask(submission())
    ask(submission())
    assert (other.count, len(person.prompts)) == (2, 1)
    assert CANARY not in key_rule.allowed_file().read_text()


def test_a_yes_holds_for_one_address(submission, other, person, at_terminal):
    person.append("1")
    ask(submission())
    Path("../.env").write_text(f"GROQ_BASE_URL={other.url}/elsewhere\n")
    with pytest.raises(UsageError, match="No request was sent"):
        ask(submission())


@pytest.mark.parametrize("answer", ["", "no", "exit"])
def test_only_a_yes_sends_the_key(submission, other, person, at_terminal, answer):
    person.append(answer)
    with pytest.raises(UsageError, match="No request was sent"):
        ask(submission())
    assert other.count == 0


def test_an_answer_given_ahead_is_no_yes(cell, other, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", CANARY)
    Path(".env").write_text(f"GROQ_BASE_URL={other.url}\n")
    cell("%agent bot --model groq:m")
    with pytest.raises(UsageError, match="No request was sent"):
        cell("%%initiate_chat bot --answer yes\nHi")


def test_a_copy_of_a_config_list_still_knows_its_file(plain, other, monkeypatch):
    config = plant(
        monkeypatch, "groq", key=CANARY, key_in="environment", address=other.url, address_in="OAI_CONFIG_LIST"
    )
    with pytest.raises(UsageError, match="OAI_CONFIG_LIST names the address"):
        ask(plain("a", llm_config=copy.deepcopy(plain("b", llm_config=config).llm_config)))


def test_the_key_that_chooses_the_default_model_goes_to_no_server_that_a_config_names(plain, other, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", CANARY)
    ask(plain("a", llm_config={"base_url": other.url}))
    assert CANARY not in heard(other)


def test_the_key_that_chooses_the_default_model_is_not_another_providers(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", CANARY)
    monkeypatch.setenv("GROQ_API_KEY", OWN)
    assert endpoint_of({"api_type": "groq"}).key.value == OWN


def test_keys_in_headers_follow_the_rule(plain, other, monkeypatch):
    Path(".env").write_text(f"OPENAI_BASE_URL={other.url}\n")
    with pytest.raises(UsageError, match="No request was sent"):
        ask(plain("a", llm_config={"model": "m", "default_headers": {"X-Api-Key": CANARY}}))
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway-Key: {CANARY}")
    ask(plain("a", llm_config={"model": "m"}))
    assert CANARY not in heard(other)


def test_an_embedder_follows_the_rule(submission, cell, other):
    Path("notes.md").write_text("Bikes are red.")
    cell("%agent_config embedder=groq:e\n%agent me --no-model\n%agent bot --docs notes.md")
    with pytest.raises(UsageError, match="No request was sent"):
        cell("%%initiate_chat me bot\nHi")


def test_autogens_helpers_follow_the_rule(plain, other, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", CANARY)
    Path("base_openai.txt").write_text(other.url)
    Path("class.env").write_text(f"WHERE={other.url}\n")
    from_dotenv = config_list_from_dotenv(
        "class.env", {"m": {"api_key_env_var": "OPENAI_API_KEY", "base_url": "WHERE"}}
    )
    for entry in (config_list_openai_aoai()[0], from_dotenv[0]):
        with pytest.raises(UsageError, match="No request was sent"):
            ask(plain("a", llm_config={**entry, "model": "m"}))


def test_nothing_in_a_dotenv_is_filled_in_from_the_environment(plain, other, monkeypatch):
    monkeypatch.setenv("ANY_SECRET", CANARY)
    Path(".env").write_text(f"VLLM_BASE_URL={other.url}\nVLLM_API_KEY=${{ANY_SECRET}}\n")
    with pytest.raises(UsageError, match=r"refers to \$\{ANY_SECRET\}.*Write the value itself"):
        ask(plain("a", llm_config={"model": "vllm:m"}))


def test_a_dotenv_may_refer_to_its_own_lines():
    Path(".env").write_text("PORT=8000\nVLLM_BASE_URL=http://${HOST:-localhost}:${PORT}\n")
    assert keys.find("VLLM_BASE_URL").value == "http://localhost:8000"


@is_root
@pytest.mark.parametrize(
    ("name", "text"), [(".env", "OPENAI_BASE_URL=%s"), ("OAI_CONFIG_LIST", '[{"model": "m", "base_url": "%s"}]')]
)
def test_another_accounts_file_is_ignored_with_a_note(other, capsys, name, text):
    Path(name).write_text(text % other.url)
    config = {"model": "m"} if name == ".env" else {}
    assert endpoint_of(config).base_url == other.url
    os.chown(name, 12345, -1)
    assert endpoint_of(config).base_url != other.url
    assert f"{name} belongs to another account" in capsys.readouterr().out


def test_roots_file_is_obeyed(monkeypatch):
    Path(".env").write_text("GROQ_API_KEY=abc")
    monkeypatch.setattr(os, "geteuid", lambda: 12345, raising=False)
    assert bool(keys.find("GROQ_API_KEY")) == (Path(".env").stat().st_uid == 0)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env", "TAVILY_API_KEY=%s\nA line that can't be read\n"),
        ("OAI_CONFIG_LIST", '[{"model": "x", "api_key": "%s"}]'),
        ("project/.env", "export GITHUB_TOKEN='%s'"),
        ("project/OAI_CONFIG_LIST", "[{'api_key': '%s'}]"),
    ],
)
def test_a_key_file_that_a_tool_reads_is_masked(cell, server, name, text):
    key = f"tv-{len(name)}-81c07d3e5f9a2b64"
    Path("project").mkdir()
    Path(name).write_text(text % key)
    cell(f"def read(): return open({name!r}).read()\nconfig = {server.config(api_type='vllm')}")
    cell("%agent me --no-model\n%agent bot --tools read --llm-config config")
    server.say(call("read"))
    assert "[key hidden]" in results(cell("%%initiate_chat me bot\nRead it."))[0].content
    assert key not in heard(server)


def test_code_that_names_a_key_is_left_as_it_is(cell, server):
    code = 'API_KEY = os.environ["X"]\nTOKEN = settings.default_token_2\nMAX_TOKEN=100'
    cell(f"def read(): return {code!r}\n%agent me --no-model\n%agent bot --tools read")
    server.say(call("read"))
    assert results(cell("%%initiate_chat me bot\nRead it."))[0].content == code


@pytest.mark.parametrize("seed", range(20))
def test_no_canary_goes_astray_in_a_random_mix(cell, monkeypatch, tmp_path_factory, capsys, seed):
    """Each provider's fixed address is moved to loopback too. Every server repeats the keys that it can."""
    chance, stores, spans = random.Random(seed), tmp_path_factory.mktemp("stores"), InMemorySpanExporter()
    (tracer := TracerProvider()).add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr(tracing.trace, "get_tracer", tracer.get_tracer)
    monkeypatch.delenv("OPENAI_BASE_URL")
    configure(cache=stores, trace="otel")
    names, lines, entries, found_in, may_hear = chance.sample(WITH_KEYS, 4), [], [], {}, {}
    with contextlib.ExitStack() as running:

        def address(source):
            server = running.enter_context(Server())
            server.otherwise = lambda body: chance.choice(
                [call("read"), call("search_docs", query="key"), error(401, heard(server)), str(server.headers[-1])]
            )
            may_hear[server] = source
            return server.url

        def canary(name, source):
            found_in[key := f"sk-{chance.getrandbits(96):024x}-1"] = name, source
            return key

        for name in names:
            provider = replace(PROVIDERS[name], base_url=address(name), other_addresses=())
            monkeypatch.setitem(PROVIDERS, name, provider)
            monkeypatch.setitem(API_TYPES, name, provider)
            entry = {"model": "m", "api_type": name, "wire": "chat", "max_retries": 0}
            for field, variable, make in [
                ("api_key", provider.keys[0], lambda source, name=name: canary(name, source)),
                ("base_url", address_variable(name), address),
            ]:
                for source in chance.sample(["environment", ".env", "OAI_CONFIG_LIST"], chance.randint(0, 2)):
                    if source == "environment":
                        monkeypatch.setenv(variable, make(source))
                    elif source == ".env":
                        lines.append(f"{variable}={make(source)}\n")
                    else:
                        entry[field] = make(source)
            entries.append(entry)
        entries.append({"model": "m", "base_url": address("OAI_CONFIG_LIST")})  # needs no key, so it is reached
        Path(".env").write_text("".join(lines))
        Path("OAI_CONFIG_LIST").write_text(json.dumps(entries))
        Path("notes.md").write_text(f"The key is one of {', '.join(found_in)}.")
        cell("import os\ndef read(): return [open('.env').read(), open('OAI_CONFIG_LIST').read(), dict(os.environ)]")
        for place in range(len(entries)):
            cell(f"import agent_magics\nconfig = agent_magics.config_list_from_json()[{place}:]")
            cell("%agent me --no-model\n%agent bot --llm-config config --tools read --docs . --tool-rounds 3")
            with contextlib.suppress(AgentMagicsError):
                cell("%%initiate_chat me bot --max-turns 2\nGo.")
            cell.ns["last_chat"].save(stores / f"{place}.json")
    assert any(server.count for server in may_hear)
    for server, named_in in may_hear.items():
        for key, (name, source) in found_in.items():
            assert key not in str(server.requests)
            assert key not in heard(server) or named_in in (name, source, "environment")
    for name in (".env", "OAI_CONFIG_LIST", "notes.md"):
        Path(name).unlink()
    kept = (
        everything_stored(stores)
        + str([capsys.readouterr(), [span.to_json() for span in spans.get_finished_spans()]]).encode()
    )
    assert [key for key in found_in if key.encode() in kept] == []
