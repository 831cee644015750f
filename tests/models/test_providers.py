import sys
import types

import pytest

from agent_magics import ModelError, UsageError, config_list_from_json, configure
from agent_magics.api.status import status
from agent_magics.models.providers import PROVIDERS
from tests.support import provider_checks
from tests.support.chats import ask, endpoint_of
from tests.support.provider_checks import agent
from tests.support.server import error
from tests.support.stand_ins import KEY, RULES, StandIn
from tests.support.wire_servers import AnthropicServer


@pytest.fixture(params=[*RULES, "anthropic"])
def stand_in(request, monkeypatch):
    provider = PROVIDERS[request.param]
    with AnthropicServer() if provider.wire == "anthropic" else StandIn(provider.name) as running:
        running.provider = provider.name
        monkeypatch.setenv(provider.address_variable or f"{provider.name.upper()}_BASE_URL", running.url)
        for variable in provider.keys[-1:]:
            monkeypatch.setenv(variable, KEY)
        running.model = "gpt-6-luna" if provider.name in ("openai", "azure") else "some:model"
        yield running


def test_every_provider_has_a_stand_in():
    assert PROVIDERS.keys() - RULES.keys() == {"local", "colab", "anthropic", "class"}


@pytest.mark.parametrize("check", provider_checks.ALL)
def test_named_by_spec(stand_in, check):
    check({"model": f"{stand_in.provider}:{stand_in.model}"}, stand_in.say)


def test_named_by_api_type_with_its_reasoning_set_apart(stand_in):
    config = {"api_type": stand_in.provider, "model": stand_in.model, "base_url": stand_in.url, "api_key": KEY}
    reply = agent("me", False).initiate_chat(agent("b", config), message="Hi", max_turns=1).messages[1]
    assert reply.reasoning == "Hmm. So." and reply.content.startswith("reply")


def test_a_retired_model_says_how_to_name_another(stand_in):
    with pytest.raises(ModelError, match=r"retired.*override=SPEC"):
        ask(agent("a", {"model": f"{stand_in.provider}:retired", "temperature": None, "max_tokens": None}))


def test_a_dated_azure_version_uses_the_deployments_address(server):
    ask(agent("a", server.config("my model", api_type="azure", api_version="2024-10-21", base_url=server.url[:-3])))
    assert server.paths == ["/openai/deployments/my%20model/chat/completions?api-version=2024-10-21"]


def test_a_model_that_needs_the_responses_api_says_so_if_held_to_another_wire(server):
    server.say(error(400, "This model is only supported in /v1/responses"))
    with pytest.raises(ModelError, match="Responses API"):
        ask(agent("a", server.config(wire="chat")))


def test_the_default_model(monkeypatch, tmp_path):
    def default():
        return endpoint_of({}).label

    assert default() == "local"
    (tmp_path / ".env").write_text(f"OPENAI_API_KEY={KEY}")
    assert default() == "gpt-6-luna" and ".env" in status().text and KEY not in status().text
    (tmp_path / "OAI_CONFIG_LIST").write_text('[{"model": "listed"}]')
    assert default() == "listed"
    monkeypatch.setenv("AGENT_MAGICS_MODEL", "ollama:llama3.2:1b")
    assert default() == "ollama:llama3.2:1b"


def test_override_replaces_any_model_and_a_missing_list(server):
    configure(override="new")
    assert config_list_from_json("OAI_CONFIG_LIST") == [{"model": "new"}]
    ask(agent("a", {"config_list": [{"model": "old", "api_key": KEY, "api_type": "bedrock"}]}))
    assert server.requests[0]["model"] == "new" and KEY not in str(server.headers[0])


@pytest.fixture
def colab(monkeypatch):
    class Missing(Exception):
        pass

    class TimeoutException(Exception):
        pass

    def get(name):
        if module.is_silent:
            module.timeouts += 1
            raise TimeoutException(name)
        if name != "GROQ_API_KEY":
            raise Missing
        return KEY

    def generate_text(prompt, model_name=None, stream=False):
        get("MODEL_PROXY_API_KEY" if module.is_silent else "GROQ_API_KEY")
        return iter([None, *(script.pop(0) if script else "Blue.")])

    script, module = [], types.ModuleType("google.colab")
    errors = dict.fromkeys(("SecretNotFoundError", "NotebookAccessError"), Missing)
    module.is_silent, module.timeouts = False, 0
    module.userdata, module.ai = (
        types.SimpleNamespace(get=get, TimeoutException=TimeoutException, **errors),
        types.SimpleNamespace(generate_text=generate_text),
    )
    monkeypatch.setitem(sys.modules, "google", types.ModuleType("google"))
    monkeypatch.setitem(sys.modules, "google.colab", module)
    return script


def test_colabs_secrets(colab):
    assert endpoint_of({"model": "groq:x"}).key == (KEY, "GROQ_API_KEY in Colab's secrets")


def test_colabs_secrets_are_asked_once_if_they_time_out(colab):
    module = sys.modules["google.colab"]
    module.is_silent = True
    assert [endpoint_of({}).label for _ in range(3)] == ["local"] * 3
    with pytest.raises(UsageError, match="secrets timed out"):
        ask(agent("a", {"model": "gemini:x"}))
    assert module.timeouts == 1


def test_colabs_model_without_its_token_is_one_line(colab, capsys):
    sys.modules["google.colab"].is_silent = True
    with pytest.raises(ModelError, match=r"Colab gave no token.*override=local"):
        ask(agent("a", {"model": "colab"}))
    assert sys.modules["google.colab"].timeouts == 1 and not capsys.readouterr().err


def test_colabs_model(colab):
    provider_checks.a_structured_reply({"model": "colab"}, colab.append)
    colab.append('```json\n{"tool": "weather", "arguments": {"city": "Oslo"}}\n```')
    provider_checks.a_tool_round_trip({"model": "colab"}, lambda reply: None)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("antropic:x", "Did you mean 'anthropic'"),
        ("llama3.2:1b", "ollama:llama3.2:1b"),
        ("local:huge", "local:small"),
        ("local:missing.gguf", "no model file"),
        ("colab", "only on Google Colab"),
        ("azure:x", "AZURE_OPENAI_ENDPOINT"),
        ("mistral:x", "Set MISTRAL_API_KEY in the environment, in a .env file .* or in Colab's secrets"),
    ],
)
def test_a_model_that_cannot_be_used_says_why(spec, cause):
    configure(model=spec)
    with pytest.raises(UsageError, match=cause):
        ask(agent("a", {"seed": 1}))
