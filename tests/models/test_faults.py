import socket

import pytest

from agent_magics import GroupChat, GroupChatManager, ModelError, configure, register_function
from tests.support.chats import ask, said
from tests.support.server import call, error

PASSING = {
    "429": error(429, headers={"Retry-After": "0"}),
    "500": error(500),
    "503 as a web page": {"status": 503, "body": "<html>Down</html>"},
    "timeout": {"text": "late", "delay": 3},
    "hang-up": {"hang_up": True},
    "stall": {"text": "PARTIAL ", "then": "stall"},
    "cut": {"text": "PARTIAL ", "then": "cut"},
    "early end": {"text": "PARTIAL ", "then": "end"},
    "garbled": {"text": "PARTIAL ", "then": "garble"},
    "error in a stream": {"text": "PARTIAL ", "then": "error"},
    "error in a 200": error(200, code=502),
}
FINAL = {
    "Check the key": error(401),
    "credit or quota is spent": error(429, type="insufficient_quota"),
    "refused this content": {"text": "PARTIAL ", "finish": "content_filter"},
    "wait of 3600 seconds": error(429, headers={"Retry-After": "3600"}),
}
KINDS = ["reply", "summary", "speaker", "nested"]


@pytest.fixture
def chat(bot, plain, server):
    """A chat in which the call of the given kind is the second, after one that says "Good."."""

    def run(kind, *provider_errors):
        config = {
            "timeout": 0.5 if any("delay" in fault or "stall" in fault.values() for fault in provider_errors) else 60
        }
        config["max_retries"] = 1
        ask(bot("warm-up"))  # so that importing the client isn't taken for a timeout
        server.say("Good.", *provider_errors)
        server.otherwise = "bob"
        ann, bob, options = bot("ann", config), bot("bob", config), {"max_turns": 2}
        if kind == "summary":
            options = {"max_turns": 1, "summary_method": "reflection_with_llm"}
        elif kind == "nested":
            ann.register_nested_chats([{"recipient": bot("inner", config), "max_turns": 1}], trigger=bob)
        elif kind == "speaker":
            group = GroupChat(
                [ann, bob], max_round=3, speaker_selection_method=lambda last, _: "auto" if last is bob else bob
            )
            return ann.initiate_chat(GroupChatManager(group, llm_config=server.config(**config)), message="Go.")
        return ann.initiate_chat(bob, message="Go.", **options)

    return run


def failure_of(chat, kind, *provider_errors, capsys):
    """Its one line, once it is checked that nothing was lost."""
    if kind == "summary":
        result, line = chat(kind, *provider_errors), capsys.readouterr().err.splitlines()[-1]
    else:
        with pytest.raises(ModelError) as failure:
            chat(kind, *provider_errors)
        result, line = failure.value.result, str(failure.value)
        assert result.stop_reason == "error"
    assert [entry["content"] for entry in result.chat_history] == ["Go.", "Good."] and "\n" not in line
    return line


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried_with_a_note(chat, kind, fault, capsys):
    result = chat(kind, PASSING[fault])
    assert result.stop_reason == "max_turns" and result.summary == "bob" and "PARTIAL" not in str(said(result))
    assert "Retrying" in capsys.readouterr().err


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fault", PASSING)
def test_a_lasting_fault_ends_in_one_line(chat, server, kind, fault, capsys):
    assert "m failed" in failure_of(chat, kind, PASSING[fault], PASSING[fault], capsys=capsys) and server.count == 4


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fix", FINAL)
def test_a_final_fault_is_not_retried(chat, server, kind, fix, capsys):
    assert fix in failure_of(chat, kind, FINAL[fix], capsys=capsys) and server.count == 3


def test_a_refused_connection(bot, capsys):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ModelError, match="is running"):
            ask(bot("a", {"base_url": f"http://127.0.0.1:{closed.getsockname()[1]}/v1"}))
    assert "3 of 3" in capsys.readouterr().err


def test_a_list_falls_back_on_anything_but_a_content_filter(plain, server):
    agent = plain("a", llm_config={"config_list": [server.config("first"), server.config("second")], "max_retries": 0})
    server.say(error(500), "From the second.", error(400, code="content_filter"))
    assert ask(agent) == "From the second."
    with pytest.raises(ModelError, match="refused"):
        ask(agent)
    assert [request["model"] for request in server.requests] == ["first", "second", "first"]


def test_after_a_failure_continue_goes_on_and_no_partial_reply_is_cached(cell, server, tmp_path):
    configure(cache=tmp_path / "cache")
    server.say("One.", *[PASSING["cut"]] * 4, "Two.", "Three.")
    cell("%agent a\n%agent b")
    with pytest.raises(ModelError):
        cell("%%initiate_chat a b\nGo.")
    assert said(cell.ns["last_chat"]) == ["Go.", "One."]
    history = cell("%%initiate_chat a b --continue --max-turns 1").chat_history
    assert [(entry["name"], entry["content"]) for entry in history][2:] == [("a", "Two."), ("b", "Three.")]


def test_on_overflow_the_oldest_turns_go_but_not_the_task_or_half_a_tool_call(bot, plain, server, capsys):
    overflows = []

    def reply(body):
        if len(body["messages"]) > 12:
            overflows.append(body)
            return error(400, "too much", type="exceed_context_size_error")
        return call("step", number=server.count)

    server.otherwise = reply
    me, worker = plain("me"), bot("worker")
    register_function(lambda number: f"did {number}", caller=worker, executor=me, name="step")
    result = me.initiate_chat(worker, message="The task.", max_turns=12)
    assert len(result.chat_history) == 24 and 0 < len(overflows) < 4 and "oldest messages" in capsys.readouterr().err
    assert [message["content"] for message in result.prompt(-1)[:2]] == ["You are worker.", "The task."]
    assert result.prompt(-1) == server.requests[-1]["messages"] and "Tool result" not in server.seen()


def test_a_task_that_alone_overflows_is_an_error(bot, server):
    server.otherwise = error(400, "This model's maximum context length is 10 tokens")
    with pytest.raises(ModelError, match="too long for it"):
        ask(bot("a"))
