"""`--compact`. The server refuses any prompt in which a call is parted from its result."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_magics import Agent, ModelError, ScriptedModel, UsageError, load, replay
from agent_magics.agents import prompts
from agent_magics.agents.turns import compaction
from agent_magics.models.prices import estimated_tokens
from tests.support.server import call, error, text_of

LIMIT = 1500
AGENTS = f"%agent me --no-model\n%agent bot --tools read --plan --compact {LIMIT} --tool-rounds 50"
READ = "def read(page: int, words: int = 100) -> str:\n    return f'Page-{page} ' + 'text ' * words + f'End-{page}'"
CHAT = "%%initiate_chat me bot --max-turns 1\nRead the book."
STEPS = [{"text": "Read it all", "status": "doing"}]


def is_for_summary(body):
    return prompts.COMPACT in text_of(body["messages"][-1]["content"])


def size(messages):
    calls = [one["function"]["arguments"] for message in messages for one in message.get("tool_calls", ())]
    return estimated_tokens([" ".join([*(text_of(message["content"]) for message in messages), *calls])])


@pytest.fixture
def reading(cell, server):
    """A model that makes the given calls. Its summary lists the pages that it was shown, in its notes too."""

    def set_up(*calls):
        waiting = list(calls)

        def reply(body):
            if is_for_summary(body):
                return " ".join(dict.fromkeys(re.findall(r"Page-\d+", json.dumps(body["messages"])))) or "None."
            return waiting.pop(0) if waiting else "Done."

        server.otherwise = reply
        return waiting

    cell(f"{READ}\n{AGENTS}")
    return set_up


def pages(count):
    return [call("read", page=page) for page in range(count)]


def test_no_call_is_over_the_limit_and_the_result_stays_whole(cell, server, reading):
    reading(*pages(30))
    chat = cell(CHAT)
    assert max(size(body["messages"]) for body in server.requests) <= LIMIT
    assert len(chat.messages) == 62
    assert all(call.result.endswith(f"End-{page}") for page, call in enumerate(chat.tool_calls))


def test_the_task_the_plan_and_the_latest_messages_stay(cell, server, reading):
    reading(call("update_plan", steps=STEPS), *pages(30))
    cell(CHAT)
    assert all(text in server.seen() for text in ("Read the book.", "[doing] Read it all", "End-29"))
    assert "End-0" not in server.seen()


def test_the_summary_is_made_once_and_then_extended(cell, server, reading):
    reading(*pages(30))
    cell(CHAT)
    summarised = [re.findall(r"End-\d+", json.dumps(body)) for body in server.requests if is_for_summary(body)]
    assert len(summarised) > 2
    assert sum(summarised, []) == [f"End-{page}" for page in range(sum(map(len, summarised)))]  # noqa: RUF017
    assert re.findall(r"Page-\d+", server.seen()) == [f"Page-{page}" for page in range(30)]


def test_it_leaves_at_most_half(cell, reading):
    reading(*pages(30))
    chat = cell(CHAT)
    after = [size(chat.prompt(place)) for place, message in enumerate(chat.messages) if message.compaction]
    assert 0 < max(after) <= LIMIT // 2


def test_a_single_large_result_is_cut(cell, server, reading, capsys):
    reading(call("read", page=1, words=5000))
    chat = cell(CHAT)
    assert re.search(r"(?s)Page-1 .*left out.*End-1", server.seen())
    assert size(server.requests[-1]["messages"]) <= LIMIT // 2
    assert len(chat.tool_calls[0].result) > 25_000
    assert "long results were cut" in capsys.readouterr().out


@settings(max_examples=25)
@given(st.lists(st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 900)), min_size=1, max_size=3), max_size=8))
def test_any_sizes_of_calls_and_results_keep_to_the_limit(rounds):
    def echo(words: int, padding: str) -> str:
        return "word " * words

    calls = iter([[{"tool": "echo", "arguments": {"words": a, "padding": "x " * b}} for a, b in one] for one in rounds])
    model = ScriptedModel(
        lambda prompt: "long " * 900 if is_for_summary({"messages": prompt}) else next(calls, "Done.")
    )
    bot = Agent("bot", llm_config=model, tools=echo, compact=1000)
    assert Agent("me", no_model=True).initiate_chat(bot, message="Go.", max_turns=1, silent=True).summary == "Done."
    assert max(map(size, model.prompts)) <= 1000


def test_a_replay_follows_the_recording_even_if_our_wording_has_grown(cell, server, reading, monkeypatch):
    reading(*pages(20))
    replay((recorded := cell(CHAT)).save("chat.json"))
    server.requests.clear()
    monkeypatch.setattr(compaction, "_TOKENS_OF_GUIDANCE", 400)
    monkeypatch.setattr(prompts, "COMPACTED", "Earlier: {summary}")
    assert [one.compaction for one in cell(CHAT).messages] == [one.compaction for one in recorded.messages]
    assert server.requests == []


def test_another_limit_ends_a_replay(cell, reading, capsys):
    reading(*pages(2))
    replay(cell(CHAT).save("chat.json"))
    cell(AGENTS.replace(str(LIMIT), "4000"))
    cell(CHAT)
    assert "you changed bot's --compact" in capsys.readouterr().err


def test_a_resumed_chat_summarises_nothing_twice(cell, server, reading, new_kernel):
    reading(*pages(30))
    cell(CHAT)
    usual, _ = [body["messages"][-1] for body in server.requests if is_for_summary(body)], server.requests.clear()
    reading(*pages(18), error(401), *pages(30)[18:])
    with pytest.raises(ModelError):
        cell(CHAT)
    new_kernel(AGENTS)
    cell(CHAT)
    assert [body["messages"][-1] for body in server.requests if is_for_summary(body)] == usual


def test_a_fork_and_a_continued_chat_start_from_the_summary(cell, server, reading):
    reading(*pages(20))
    [loaded] = load(cell(CHAT).save("chat.json"))
    server.requests.clear()
    loaded.fork(-1)
    cell("%%initiate_chat me bot --max-turns 1 --continue-from chat.json\nAnd then?")
    assert ["End-0" in server.seen(place) for place in range(2)] == [False, False]
    assert not any("End-0" in json.dumps(body) for body in server.requests)


def test_the_summarys_calls_count_and_pass_input_guards(cell, server, reading):
    cell("def hide(text): return text.replace('text', 'tttt')")
    cell(f"{AGENTS} --guard-input hide")
    reading(*pages(20))
    chat = cell(CHAT)
    assert len(chat.log.usages) == len(server.requests) > 21
    assert not any("text text" in json.dumps(body["messages"]) for body in server.requests)


def test_a_long_conversation_keeps_its_latest_question(cell, server, reading, person):
    reading()
    person += [f"Question-{number} " + "word " * 100 for number in range(15)] + ["exit"]
    cell("%%initiate_chat bot\nHello.")
    assert any(map(is_for_summary, server.requests))
    assert "Question-14" in server.seen()
    assert max(size(body["messages"]) for body in server.requests) <= LIMIT


def test_a_limit_with_no_room_says_what_would_do(cell, reading):
    reading(*pages(3))
    cell("%agent bot --tools read --compact 100")
    with pytest.raises(UsageError, match=r"--compact 100 leaves bot no room.*Raise it to (\d+)") as raised:
        cell(CHAT)
    cell(f"%agent bot --tools read --compact {str(raised.value).split()[-1].rstrip('.')}")
    assert cell(CHAT).summary == "Done."


def test_a_guard_on_replies_leaves_the_summary_alone(cell, server, reading):
    cell(f"def only_done(text): return None if text == 'Done.' else 'Sorry.'\n{AGENTS} --guard only_done")
    reading(*pages(20))
    cell(CHAT)
    assert "Page-0" in server.seen()
