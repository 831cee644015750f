"""What the server takes, what it passes on, and what it keeps to itself."""

import base64
import concurrent.futures
import http.client
import json
import ssl
import urllib.request

import openai
import pytest
import trustme

from agent_magics.commands.cli import main
from agent_magics.core import limits
from tests.support.classroom import ADA, BO, KEY, asking
from tests.support.server import call, error, gated
from tests.support.wire_servers import AnthropicServer, ResponsesServer

TOOL = {"type": "function", "function": {"name": "add", "parameters": {"type": "object", "properties": {}}}}


def client_of(served, student=ADA):
    return openai.OpenAI(base_url=f"{served.url}/v1", api_key=served.tokens[student], max_retries=0)


def test_openais_own_client_gets_replies_streams_and_tool_calls(serve, server):
    client = client_of(serve())
    server.say("One two.", "Three four five.", call("add", a=1))
    assert client.chat.completions.create(**asking()).choices[0].message.content == "One two."
    chunks = client.chat.completions.create(**asking(stream=True))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Three four five."
    (made,) = client.chat.completions.create(**asking(tools=[TOOL])).choices[0].message.tool_calls
    assert (made.function.name, json.loads(made.function.arguments)) == ("add", {"a": 1})
    assert {headers["authorization"] for headers in server.headers} == {f"Bearer {KEY}"}


def test_a_stream_arrives_while_it_is_written(serve, server):
    reply, go_on = gated("Early words late")
    server.say(reply)
    so_far = ""
    for chunk in client_of(serve()).chat.completions.create(**asking(stream=True)):
        so_far += chunk.choices[0].delta.content or ""
        if so_far == "Early words":
            go_on()
    assert reply["gate"].is_set()
    assert so_far == "Early words late"


def test_only_the_teachers_models_are_served(serve, server):
    served = serve("--model=second")
    assert [model.id for model in client_of(served).models.list()] == ["m", "second"]
    for name in ("second", "dearer", ["m"]):
        served.post(asking(model=name))
    assert [body["model"] for body in server.requests] == ["second", "m", "m"]


def test_nothing_dearer_reaches_the_provider(serve, server):
    served = serve("--per-student=100")
    dearer = [{"n": 3}, {"tools": [{"type": "web_search"}]}, {"web_search_options": {"a": 1}}, {"max_tokens": -1}]
    assert [served.post(asking(**more))[0] for more in dearer] == [400] * 4
    for more in ({}, {"max_completion_tokens": 10**9, "service_tier": "priority"}):
        served.post(asking(**more))
    assert [(body["max_tokens"], "service_tier" in body) for body in server.requests] == [(4096, False)] * 2


def test_bad_requests_are_refused_and_cost_nothing(serve, server):
    served = serve()
    bodies = [b"{", b"[]", b"\xff", b"[" * 100_000, {}, {"messages": []}, {"messages": [1]}, asking(stop=5)]
    bodies += [asking(stream_options=True), asking(tool_choice="any"), {"messages": asking()["messages"] * 2001}]
    assert [served.post(body)[0] for body in bodies] == [400] * len(bodies)
    assert [served.post(asking(), token)[0] for token in ("", "class-guess", KEY)] == [401] * 3
    assert (server.requests, served.account().spent) == ([], 0)


def test_too_much_text_is_refused_and_counts_towards_the_minutes_bytes(serve):
    served = serve()
    assert [served.post(asking("a " * 2_400_000))[0] for _ in range(6)] == [413] * 6
    assert status_of_heading(served, 4_800_000) == 429


def test_a_route_or_a_model_that_the_class_lacks_is_named(serve):
    served = serve()
    assert "only /v1/chat/completions" in served.post({}, path="/responses")[1]
    assert "no model for embeddings" in served.post({"input": "a"}, path="/embeddings")[1]


def status_of_heading(served, size):
    connection = http.client.HTTPConnection("127.0.0.1", served.port)
    headers = {"authorization": f"Bearer {served.tokens[ADA]}", "content-length": size}
    connection.request("POST", "/v1/chat/completions", b"{", headers)
    return connection.getresponse().status


def test_too_large_a_body_is_refused_before_it_is_sent(serve):
    assert status_of_heading(serve(), 10**10) == 413


def test_the_key_gets_out_nowhere(serve, server):
    served = serve()
    forms = [KEY, f"{KEY[:12]}***{KEY[-4:]}", base64.b64encode(KEY.encode()).decode(), f"{KEY[:15]} {KEY[15:]}"]
    replies = [error(status, f"Bad: {form}") for status in (400, 401, 402, 404, 429, 500) for form in forms]
    replies += [f"It is {KEY}.", call("add", key=KEY), {"text": "a", "reasoning": KEY}, {"text": "a", "finish": KEY}]
    seen = []
    for reply in replies:
        server.say(reply, reply)
        seen += [served.post(asking("A private prompt.", tools=[TOOL], stream=is_on))[1] for is_on in (False, True)]
    served.kill()
    kept = [served.said, served.log.read_text(), *(one.read_text("latin-1") for one in served.folder.glob("ledger*"))]
    assert not server.script
    assert [form for form in (KEY[:12], KEY[-9:], forms[2]) if form in "".join(seen + kept)] == []
    assert [text for text in ("A private prompt", served.tokens[ADA]) if text in "".join(kept)] == []


def test_a_prompt_that_is_too_long_is_never_thinned(serve, server):
    server.say(error(400, "maximum context length exceeded"))
    turns = [{"role": role, "content": "Words."} for role in ["user", "assistant"] * 4 + ["user"]]
    status, said = serve().post(asking(messages=turns))
    assert (status, "context length" in said, server.count) == (400, True, 1)


def test_a_runaway_student_waits_and_is_then_refused_while_others_are_served(serve, server):
    served = serve("--per-student=1000")
    slow, go_on = gated("Slow reply")
    server.otherwise = lambda body: slow if "Loop" in body["messages"][0]["content"] else "Quick."
    with concurrent.futures.ThreadPoolExecutor(40) as pool:
        calls = [pool.submit(served.post, asking("Loop.")) for _ in range(limits.CLASS_OPEN_CALLS + 1)]
        assert next(concurrent.futures.as_completed(calls)).result()[0] == 429
        assert served.post(asking(), served.tokens[BO])[0] == 200
        assert server.count <= limits.CLASS_CALLS_AT_ONCE + 1
        go_on()
    assert sorted(one.result()[0] for one in calls) == [200] * limits.CLASS_OPEN_CALLS + [429]


def test_calls_past_the_rate_are_told_when_to_come_back(serve):
    served = serve()
    assert {served.post(b"{")[0] for _ in range(limits.CLASS_CALLS_A_MINUTE)} == {400}
    with pytest.raises(openai.RateLimitError) as refusal:
        client_of(served).chat.completions.create(**asking())
    assert 0 < int(refusal.value.response.headers["retry-after"]) <= 60


def test_embeddings_go_to_the_embedding_model_and_are_charged(serve, server):
    def embed(body):
        assert body["model"] == "text-embed"
        rows = [{"index": place, "embedding": [0.5, len(text)]} for place, text in enumerate(body["input"])]
        return {"status": 200, "body": {"data": rows, "usage": {"prompt_tokens": len(rows)}}}

    served, server.embed = serve("--model=text-embed"), embed
    answer = client_of(served).embeddings.create(model="any", input=["a" * size for size in range(1, 13)])
    assert [row.embedding for row in answer.data] == [[0.5, size] for size in range(1, 13)]
    assert served.account().spent == pytest.approx(0.012)


@pytest.mark.parametrize(
    ("kind", "variable", "model"),
    [(AnthropicServer, "ANTHROPIC_BASE_URL", "anthropic:claude-x"), (ResponsesServer, "OPENAI_BASE_URL", "gpt-7")],
)
def test_a_reasoning_model_gets_its_signed_thoughts_back(serve, join, cell, monkeypatch, kind, variable, model):
    with kind() as provider:
        monkeypatch.setenv(variable, provider.url)
        join(serve("--per-student=100", model=model))
        provider.say({**call("double", n=2), "reasoning": "I should double it."}, "It is 4.")
        cell("def double(n: int): return 2 * n\n%agent bot --tools double --reasoning low")
        assert cell("%%initiate_chat me bot --max-turns 1\nDouble 2.").summary == "It is 4."
        assert [
            word for word in ("signature", "encrypted_content") if f'"{word}":' in json.dumps(provider.requests[-1])
        ]


def test_it_serves_https(serve, tmp_path):
    authority = trustme.CA()
    own = authority.issue_cert("127.0.0.1")
    own.cert_chain_pems[0].write_to_path("cert.pem")
    own.private_key_pem.write_to_path("key.pem")
    served = serve("--tls-cert=cert.pem", "--tls-key=key.pem")
    served.url = served.url.replace("http", "https")
    authority.configure_trust(trusting := ssl.create_default_context())
    with urllib.request.urlopen(served.request(asking()), context=trusting) as answer:
        assert json.load(answer)["choices"][0]["message"]["content"] == "reply 1"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--host=0.0.0.0"], "plain text"),
        (["--tls-cert=a.pem"], "go together"),
        (["--tls-cert=a.pem", "--tls-key=b.pem"], "two PEM files"),
        ([], "Give it with --price"),
        (["--price=1"], "IN,OUT"),
        (["--price=1,1"], "There is no class in"),
        (["--price=1,1", "--model=anthropic:claude-x"], "No key for anthropic"),
    ],
)
def test_a_bad_start_names_its_fix(server, capsys, options, said):
    assert main(["serve", "--model=m", "--port=0", *options]) == 2
    assert said in capsys.readouterr().err


def test_a_second_server_cannot_use_the_same_ledger(serve, capsys):
    assert main([*serve().arguments, "--port=0"]) == 2
    assert "Another server" in capsys.readouterr().err
