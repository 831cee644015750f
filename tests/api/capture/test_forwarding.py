"""With its own key or address, a call goes where its library sent it, unchanged."""

import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import httpx2
import openai
import pytest
import requests

import agent_magics
from agent_magics import capture, load
from tests.support.asking import ask, said, user
from tests.support.server import call, error, gated

TOOLS = [{"type": "function", "function": {"name": "look"}}]


@pytest.mark.parametrize("stream", [False, True])
def test_the_request_and_the_reply_are_those_without_capture(theirs, our_model, stream):
    theirs.otherwise = "<think>Hm.</think> Two words."
    options = {"stream": stream, "logit_bias": {"5": 1}, "extra_headers": {"x-own": "1"}}
    plain = said(theirs.client, "Hi", **options)
    with capture() as captured:
        assert said(theirs.client, "Hi", **options) == plain
    assert theirs.requests[0] == theirs.requests[1]
    assert dict(theirs.headers[0]) == dict(theirs.headers[1])
    assert [message.content for message in captured.result.messages] == ["Hi", plain]
    assert our_model.count == 0


def test_a_stream_arrives_while_it_is_written(theirs):
    reply, finish = gated("One two three.")
    theirs.say(reply)
    with capture():
        pieces = (choice.delta.content for chunk in ask(theirs.client, "Hi", stream=True) for choice in chunk.choices)
        assert next(filter(None, pieces)).strip() == "One"
        finish()
        assert "".join(filter(None, pieces)).strip() == "two three."


def test_a_provider_s_error_reaches_the_library_which_retries_as_usual(theirs):
    theirs.say(error(500, headers={"retry-after-ms": "1"}), "At last.", error(404, "no such model"))
    with capture() as captured:
        assert said(theirs.client, "Hi") == "At last."
        with pytest.raises(openai.NotFoundError, match="no such model"):
            ask(theirs.client, "Other")
    assert [message.content for message in captured.result.messages] == ["Hi", "At last.", "Other"]
    assert captured.result.error == "gpt-4o failed (404: no such model)."


def test_a_failed_connection_is_the_library_s_own_error():
    with capture() as captured, pytest.raises(openai.APIConnectionError):
        ask(openai.OpenAI(base_url="http://127.0.0.1:1/v1", api_key="k" * 20, max_retries=0), "Hi")
    assert captured.result.log.usages == []


@pytest.mark.parametrize("client", [httpx, httpx2, requests])
def test_each_http_client_is_captured(theirs, client):
    with capture() as captured:
        answer = client.post(f"{theirs.url}/chat/completions", json={"model": "m", "messages": [user("Hi")]})
    assert answer.json()["choices"][0]["message"]["content"] == captured.result.summary == "reply 1"


def test_calls_from_threads_and_tasks_run_at_once_and_fold(theirs):
    everyone = threading.Barrier(12, timeout=60)
    theirs.before = everyone.wait
    client = openai.AsyncOpenAI(base_url=theirs.url, api_key="key")

    async def six():
        return await asyncio.gather(*(ask(client, f"Task {number}") for number in range(6)))

    with capture() as captured, ThreadPoolExecutor(7) as pool:
        jobs = [pool.submit(asyncio.run, six()), *(pool.submit(said, theirs.client, f"Thread {n}") for n in range(6))]
        assert all(job.result() for job in jobs)
    assert [len(branch.messages) for branch in captured.result.log.items] == [2] * 12


def test_a_conversation_shows_each_message_once_and_keeps_its_prompts(theirs):
    theirs.say(call("look"), "A tree.", "Welcome.")
    messages = [{"role": "system", "content": "Be brief."}, user("Look.")]
    with capture() as captured:
        for follows in ({"role": "tool", "tool_call_id": "", "content": "tree"}, user("Thanks."), None):
            with theirs.client.chat.completions.stream(model="m", messages=messages, tools=TOOLS) as stream:
                reply = stream.get_final_completion().choices[0].message
            ids = {"tool_call_id": reply.tool_calls[0].id} if reply.tool_calls else {}
            calls = reply.model_dump(include={"tool_calls"}, exclude_none=True)
            messages += [{"role": "assistant", "content": reply.content, **calls}, follows and follows | ids]
    for chat in (captured.result, load(captured.result.save("chat.json"))[0], agent_magics.recent()[0]):
        assert [message.content for message in chat.messages] == [
            "Look.",
            None,
            "tree",
            "A tree.",
            "Thanks.",
            "Welcome.",
        ]
        assert [tuple(one) for one in chat.tool_calls] == [("look", {}, "tree", False)]
        assert [turn["content"] for turn in chat.prompt(3)] == ["Be brief.", "Look.", "", "tree"]


@pytest.mark.parametrize("stream", [False, True])
def test_the_budget_refuses_a_call_and_no_sdk_retries_it(theirs, stream):
    agent_magics.configure(budget=0.00001)
    with capture() as captured:
        said(theirs.client, "Hi", stream=stream)
        with pytest.raises(openai.BadRequestError, match="budget of") as refused:
            said(theirs.client, "Again", stream=stream)
    assert refused.value.request.headers["x-stainless-retry-count"] == "0"
    assert (theirs.count, captured.result.stop_reason) == (1, "budget")


def test_a_stream_that_is_left_early_still_counts(theirs):
    theirs.say({"text": "One two ", "then": "stall"})
    with capture() as captured, ask(theirs.client, "Hi", stream=True) as stream:
        next(chunk for chunk in stream if chunk.choices[0].delta.content)
    assert captured.result.messages[1].truncated
    assert captured.result.log.usages[0].stand_in_cost > 0


def test_our_own_calls_are_not_captured_and_off_removes_every_hook(theirs, bot, plain):
    hooks = [httpx.Client.send, httpx2.AsyncClient.send, requests.Session.send, *sys.meta_path]
    with capture() as captured:
        plain("me").initiate_chat(bot("bot"), message="Hi", max_turns=1)
    said(theirs.client, "Hi")
    assert captured.result is None
    assert [httpx.Client.send, httpx2.AsyncClient.send, requests.Session.send, *sys.meta_path] == hooks


def test_a_request_that_we_cannot_read_still_counts(theirs):
    agent_magics.configure(max_calls=0)
    with capture(), pytest.raises(openai.BadRequestError, match="max_calls"):
        ask(theirs.client, {"content": "No role"})
    assert theirs.count == 0


def test_a_stream_outlasts_off(theirs):
    reply, finish = gated("One two three.")
    theirs.say(reply)
    with capture():
        stream = ask(theirs.client, "Hi", stream=True)
    finish()
    assert "".join(choice.delta.content or "" for chunk in stream for choice in chunk.choices) == "One two three."
