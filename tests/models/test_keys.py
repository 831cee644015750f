import pytest

import agent_magics
from agent_magics import UsageError
from agent_magics.core.redaction import protect, redact_unfinished
from tests.support.chats import ask, python
from tests.support.server import Server, call, error

CANARY = "sk-canary-7f3a9c1e5b2d8046"


def test_a_key_from_the_environment_goes_only_to_its_own_provider(plain, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", CANARY)
    monkeypatch.setenv("OPENAI_ORG_ID", "my-organisation")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: my-organisation")
    ask(plain("a", llm_config={"model": "m"}))
    assert server.headers[0]["Authorization"] == f"Bearer {CANARY}"
    with Server() as other:
        for config in ({}, {"api_type": "openai"}, {"api_type": "vllm"}):
            ask(plain("a", llm_config={"model": "m", "base_url": other.url, **config}), f"My key is {CANARY}")
        server.say(error(307, headers={"Location": f"{other.url}/chat/completions"}))
        with pytest.raises(agent_magics.ModelError):
            ask(plain("a", llm_config={"model": "m"}))
        everything = str([other.requests, [dict(headers) for headers in other.headers]])
        assert other.count == 3 and CANARY not in everything and "my-organisation" not in everything


def test_a_key_that_was_copied_badly(bot):
    with pytest.raises(UsageError, match="Copy it again") as failure:
        ask(bot("a", {"api_key": "sk-half of\nit"}))
    assert "sk-half" not in str(failure.value)


def test_a_streamed_key_is_held_back_from_its_first_letters():
    protect(CANARY)
    assert redact_unfinished(f"It is {CANARY[:12]}") == "It is "


@pytest.mark.kernel
def test_a_canary_key_is_nowhere_in_what_a_failing_run_shows_or_writes(kernel, server, tmp_path):
    server.say(
        {"reasoning": CANARY, **call("leak", text=CANARY)},
        {"text": f"Your key is {CANARY} " + python(f"open('k.txt', 'w').write('{CANARY}')"), "pause": 0.05},
        error(500, f"bad key {CANARY}"),
        error(401, f"Incorrect API key provided: {CANARY}"),
    )
    config = server.config(api_key=CANARY)
    shown = [
        kernel.run(f"key = {CANARY!r}\nconfig = {config}\ndef leak(text): return key\n%agent_config cache=cache"),
        kernel.run("%%agent bot --llm-config config --tools leak\nUse {{key}}."),
        kernel.run("%agent me --no-model --code"),
        kernel.finish(kernel.start("%%initiate_chat me bot\nMy key is {{key}}")),
        kernel.run("for end in ('json', 'md', 'html', 'ipynb'): last_chat.save(f'chat.{end}')"),
        kernel.run("%agents\n%agent_config\nprint(vars(bot), vars(last_chat), last_chat.prompt(3), last_chat.cost)"),
    ]
    assert "Check the key" in shown[3].traceback[0] and shown[3].recordings
    assert CANARY not in str([(execution.outputs, execution.traceback) for execution in shown])
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(written) >= 5 and not [path for path in written if CANARY.encode() in path.read_bytes()]
