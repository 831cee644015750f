"""--repeat, --vary, --check, --limit and report()."""

import json
from collections import Counter
from pathlib import Path

import pandas
import pytest
from scipy import stats

from agent_magics import (
    ChatResults,
    ConversableAgent,
    ScriptedModel,
    UsageError,
    configure,
    load,
    replay,
    run_experiment,
)
from tests.support.chats import said
from tests.support.kernel import Kernel
from tests.support.server import call, error

SET_UP = """
import pandas
sums = pandas.DataFrame({"a": [1, 2, 3, 4], "b": [10, 20, 30, 40]}, index=[7, 8, 9, 5])
style = {"short": "Be brief.", "long": "Explain."}
def right(chat, item): return str(item["a"] + item["b"]) in chat.summary
def sizes(chat, item): return {"length": len(chat.summary), "is_short": len(chat.summary) < 12}
%agent me --no-model
%agent judge --model wise --temperature 0
"""
BOT = "%%agent bot --max-tokens 9\n{{style}}"
CHAT = "%%initiate_chat me bot --max-turns 1 "
VARIED = "--vary bot.model=good,half,bad --vary style --repeat 5"
FULL = CHAT + VARIED + " --each sums --check right --check judge\n{{item.a}}+{{item.b}}"


def solve(body):
    """The model "good" gets every sum right, and "half" those with an even number."""
    text = body["messages"][-1]["content"]
    if body["model"] == "wise":
        return json.dumps({"reason": "It answers.", "passed": "No idea" not in text})
    first, second = map(int, text.split("+"))
    return (
        f"It is {first + second}."
        if body["model"] == "good" or (body["model"] == "half" and first % 2 == 0)
        else "No idea."
    )


@pytest.fixture(autouse=True)
def set_up(cell, server):
    cell(SET_UP)
    cell(BOT)
    server.otherwise = solve


def test_three_models_and_two_prompts_five_times_each(cell, server, capsys):
    results = cell(FULL)
    assert "This is 120 chats, with about 240 model calls" in capsys.readouterr().err
    sent = Counter((one["model"], one["messages"][0]["content"], one.get("max_tokens")) for one in server.requests)
    assert [sent[model, text, 9] for model in ("good", "half", "bad") for text in ("Be brief.", "Explain.")] == [20] * 6
    judged = [one for one in server.requests if one["model"] == "wise"]
    assert len(judged) == 120 and "Be brief" not in str(judged) and len(results[0].messages) == 2
    frame = results.to_dataframe()
    assert frame.iloc[5][["a", "bot.model", "style", "repeat", "right", "judge"]].tolist() == [
        1,
        "good",
        "long",
        1,
        True,
        True,
    ]
    assert frame.index[0] == 7 and frame.judge_reason.iloc[0] == "It answers." and frame.seconds.gt(0).all()
    table = results.report(by="model", baseline="bad").table
    assert table[["bot.model", "n", "errors", "right", "judge", "right_diff"]].values.tolist() == [
        ["good", 40, 0, 1, 1, 1],
        ["half", 40, 0, 0.5, 0.5, 0.5],
        ["bad", 40, 0, 0, 0, 0],
    ]
    four_items = stats.binomtest(2, 4).proportion_ci(method="wilson")
    assert table.loc[1, ["right_low", "right_high"]].tolist() == pytest.approx(four_items)
    assert "50% (15% to 85%)" in capsys.readouterr().out and len(results.report().table) == 6
    loaded = load(results.save("all.json"))
    assert loaded.report().table.drop(columns="seconds").equals(results.report().table.drop(columns="seconds"))
    assert len(loaded.failures) == 60 and "right: not passed" in results.failures[:1].save("failed.md").read_text()


def test_repeats_differ_and_come_again_from_the_cache_and_a_replay(cell, server):
    configure(cache="cache")
    server.otherwise = lambda body: {"text": f"reply {server.count}", "delay": 0.05 * (server.count % 2)}
    cell.ns["priced"] = server.config(price=[1, 1])
    cell("%agent bot --llm-config priced")
    first = cell(talk := CHAT + "--repeat 4 --vary bot.temperature=0.5,1\nGo.")
    again = cell(talk)
    assert len({chat.summary for chat in first}) == 8 == server.count and [*map(said, again)] == [*map(said, first)]
    assert (
        again.to_dataframe().cost.sum() == 0 < again.to_dataframe().full_cost.sum() == first.to_dataframe().cost.sum()
    )
    replay(first.save("all.json"))
    configure(cache="off")
    swapped = cell(talk.replace("0.5,1", "1,0.5,2"))
    assert [*map(said, swapped[:8])] == [*map(said, first[4:] + first[:4])] and server.count == 12


def test_a_replay_needs_no_judge_and_a_fork_keeps_its_model_and_is_scored(cell, server):
    results = cell(talk := FULL.replace("--repeat 5", "--limit 1"))
    assert (results[2].scores["right"], results[2].fork(0, "2+9").scores["judge"]) == (False, True)
    assert load(results.save("all.json"))[0].fork(0, "3+4").summary == "It is 7."
    replay("all.json")
    configure(max_calls=0)
    assert [chat.scores for chat in cell(talk)] == [chat.scores for chat in results]


def test_failed_rows_are_blank_and_count_as_not_passed(cell, server, capsys):
    cell("import pydantic\nclass Sum(pydantic.BaseModel): raw: int\n%agent bot --schema Sum\n%agent cy --schema Sum")
    server.say(*[f'{{"raw": {2**53 + 1}}}'] * 3, error(400))
    results = cell("%%initiate_chat me bot cy --max-turns 1 --each sums --limit 2 --jobs 1 --check sizes\nGo.")
    frame = results.to_dataframe()
    assert frame.raw.tolist() == [2**53 + 1, pandas.NA] and frame.summary.isna().tolist() == [False, True]
    assert "Row 8: " in capsys.readouterr().out and results[1].summary == ""
    assert results.report().table.loc[0, ["n", "errors", "length", "is_short"]].tolist() == [2, 1, 25, 0]


def test_a_result_keeps_its_item_and_the_users_columns_keep_their_names(cell):
    cell("sums['id'] = pandas.array([2**53 + 1, None, 3, 4], 'Int64')\nsums[['seconds', 'repeat', 'right']] = 'mine'")
    results = cell(
        CHAT + "--each sums --vary bot.model=good --repeat 1 --vary style --check right\n{{item.a}}+{{item.b}}"
    )
    results.sort(key=lambda chat: chat.summary, reverse=True)
    for chats in (results, results[::2], ChatResults(sorted(results, key=id)), load(results.save("all.json"))):
        frame = chats.to_dataframe()
        assert list(frame.summary) == [f"It is {total}." for total in frame.a + frame.b] and frame.id.dtype == "Int64"
        assert set(frame.loc[[7]].id) == {2**53 + 1} and set(frame.seconds) == {"mine"} and frame.chat_right.all()
    assert {"chat_seconds", "chat_repeat"} < set(frame) and results.report(by="seconds").table.chat_seconds[0] > 0


@pytest.mark.parametrize("returned", ["1 / 0", "'yes'", "None", "float('nan')"])
def test_a_check_that_fails_costs_no_chat_and_passes_none(cell, returned, capsys):
    cell(f"%agent bot --model good\ndef broken(chat, item): return {returned}")
    results = cell(CHAT + "--repeat 2 --check broken\n1+1")
    assert [chat.summary for chat in results.failures] == ["It is 2."] * 2 and results.report().table.broken[0] == 0
    assert capsys.readouterr().err.count("The check broken failed") == 1 and results.to_dataframe().broken_error[0]


def test_a_wrong_key_stops_only_its_own_model_at_once(cell, server, capsys):
    server.otherwise = lambda body: error(401) if body["model"] == "bad" else "Fine."
    results = cell(CHAT + "--repeat 50 --vary bot.model=bad,good --vary style --jobs 2\nGo.")
    assert sum(one["model"] == "bad" for one in server.requests) <= 2 and len(results.failures) <= 2
    assert "No more chats with that model are started" in capsys.readouterr().err


def test_the_limits_are_named_before_they_stop_a_batch(cell, server, capsys):
    cell.ns["priced"], server.otherwise = server.config(price=[1, 1]), "Fine."
    cell("%agent bot --llm-config priced\n%agent_config max_calls=15 budget=0.15")
    cell(CHAT + "--repeat 20 --jobs 1\nGo.")
    notes = capsys.readouterr().err
    assert "stop it after about 15 chats" in notes and "costs about $0.22, so the budget of $0.15 will stop it" in notes


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ("--vary bot.temprature=1", "Did you mean 'temperature'"),
        ("--vary bot.temperature=hot", "numbers from 0 up"),
        ("--vary bot.max-tokens=0", "whole numbers from 1 up"),
        ("--vary bot.temperature=1,1.0", "twice"),
        ("--vary bot.model=a --vary bot.model=b", "the same thing twice"),
        ("--vary me.model=a", "has no model"),
        ("--vary judge.model=a", "isn't in this chat"),
        ("--vary judge.model=a --check judge", "a judge must stay the same"),
        ("--vary sums", "needs a list"),
        ("--vary unused", "would change nothing"),
        ("--vary model=a,b", "as in bot.temperature=0,1"),
        ("--check unused", r"unused\(chat, item\)"),
        ("--check me", "can't judge"),
        ("--limit 2", "goes with --each"),
        ("--repeat 100001", "the limit is 100,000"),
    ],
)
def test_mistakes_cost_no_call(cell, server, options, problem):
    cell("unused = [1]")
    with pytest.raises(UsageError, match=problem):
        cell(f"{CHAT}{options}\nGo.")
    assert server.count == 0


def test_varying_the_model_under_override_and_a_wrong_report(cell):
    results = cell(talk := CHAT + "--vary bot.model=good,bad\n1+1")
    for arguments, problem in [({"by": "modle"}, "no column"), ({"baseline": "best"}, "'good', 'bad'")]:
        with pytest.raises(UsageError, match=problem):
            results.report(**arguments)
    configure(override="m")
    with pytest.raises(UsageError, match="would compare m with itself"):
        cell(talk)


def test_in_python():
    me = ConversableAgent("me")
    bot = ConversableAgent("bot", llm_config=ScriptedModel(lambda prompt: " ".join(one["content"] for one in prompt)))
    results = run_experiment(
        me,
        bot,
        lambda item, mark: f"{item}{mark}",
        each=["a", "b", "c"],
        limit=2,
        vary={"mark": ["!?", "."], (bot, "system_message"): {"one": "1", "two": "2"}},
        check={"has_dot": lambda chat, item: chat.summary.endswith(f"{item}.")},
        max_turns=1,
    )
    assert [chat.summary for chat in results[:4]] == [
        "1 a!?",
        "2 a!?",
        "1 a.",
        "2 a.",
    ] and "helpful" in bot.system_message
    assert results.report(by="mark").table.has_dot.tolist() == [0, 1]


@pytest.mark.kernel
@pytest.mark.slow
def test_two_thousand_rows_killed_halfway_repeat_no_finished_call_or_tool(server):
    def answer(body):
        last = body["messages"][-1]
        if body["model"] == "wise":
            return '{"reason": "Fine.", "passed": true}'
        return (
            f"{last['content']} by {body['model']}"
            if last["role"] == "tool"
            else call("double", n=int(last["content"]))
        )

    server.otherwise, server.keeps_requests = answer, False
    set_up = f"%load_ext agent_magics\n%agent_config max_calls=none record=off\nrows = range(500)\n{SET_UP}"
    set_up += "def double(n: int): open('ran', 'a').write('x'); return 2 * n\n%agent bot --tools double"
    talk = CHAT + "--each rows --vary bot.model=a,b --repeat 2 --check judge\n{{item}}"
    with Kernel() as kernel:
        kernel.run(set_up)
        kernel.start(talk, attended=False)
        kernel.until(lambda: server.count > 3000)
    with Kernel() as kernel:
        kernel.run(set_up, talk, attended=False)
        rows = kernel.value("last_chat.to_dataframe()[['item', 'bot.model', 'summary', 'judge']].values.tolist()")
    cut_short = [row for row in rows if "outcome is unknown" in row[2]]
    assert len(rows) == 2000 and len(cut_short) <= 1 and 1999 <= len(Path("ran").read_text()) <= 2000
    assert all(row[2:] == [f"{2 * row[0]} by {row[1]}", True] for row in rows if row not in cut_short)
    assert 6000 <= server.count <= 6000 + 8  # those that were on their way


def test_a_group_of_one_item_and_checks_that_apply_to_some_items(cell):
    cell("turns = __import__('itertools').count()\ndef flip(chat, item): return next(turns) % 2 == 0")
    cell("def some(chat, item): return {f'is_{item.pop(\"a\")}': 1 / (item['b'] != 40) > 0}\n%agent bot --model good")
    results = cell(CHAT + "--each sums --repeat 4 --jobs 1 --check flip\n{{item.a}}+1")
    table = results.report(by="a").table
    assert table.loc[0, ["flip_low", "flip_high"]].tolist() == pytest.approx(
        stats.binomtest(2, 4).proportion_ci(method="wilson")
    )
    results = cell(CHAT + "--each sums --repeat 2 --jobs 1 --check some\n{{item.a}}+1")
    assert [chat.summary for chat in results.failures] == ["It is 5."] * 2 and "some" not in results.report().table


def test_a_judge_that_fails_leaves_the_answer_and_the_other_scores(cell, server):
    cell("%agent bot --model good")
    server.say(solve, "I liked it.", "I really did.")
    [chat] = cell(CHAT + "--each sums --limit 1 --check judge --check right\n{{item.a}}+{{item.b}}")
    assert (chat.summary, chat.scores["right"]) == ("It is 11.", True) and "schema" in chat.scores["judge_error"]


def test_going_on_with_other_models_judges_all_anew_and_says_that_answers_are_mixed(cell, server, capsys):
    cell("%agent bot --model good")
    server.say(solve, solve, error(400))
    cell(talk := CHAT + "--each sums --limit 2 --jobs 1 --check judge\n{{item.a}}+{{item.b}}")
    cell("%agent bot --model half\n%agent judge --model wise --temperature 1")
    cell(talk)
    assert [one["model"] for one in server.requests[3:]] == ["wise", "half", "wise"]
    assert "bot's model or its options have changed" in capsys.readouterr().err


def test_values_in_other_forms(cell, server):
    cell("%agent bot\nmodels = ['good', 'bad']")
    me, bot = cell.ns["me"], cell.ns["bot"]
    assert list(cell(CHAT + "--vary bot.model={{models}}\n1+1").to_dataframe()["bot.model"]) == ["good", "bad"]
    labelled = run_experiment(me, bot, "1+1", vary={(bot, "model"): {"best": "good"}}, max_turns=1).to_dataframe()
    assert labelled.loc[0, ["bot.model", "summary"]].tolist() == ["best", "It is 2."]
    for arguments, problem in [
        ({"message": "1+1", "vary": {(bot, "model"): [server.config()]}}, "not a dict"),
        ({"message": "Rate {{item}}", "each": [1]}, "Only a magic"),
        ({"message": lambda row: row, "each": [1]}, r"just these parameters: \(item\)"),
    ]:
        with pytest.raises(UsageError, match=problem):
            run_experiment(me, bot, **arguments)


def test_a_report_says_when_its_seconds_mean_little(cell, capsys):
    configure(cache="cache")
    cell("%agent bot --model good")
    for is_cached in (False, True):
        cell(CHAT + "--each sums --check right\n{{item.a}}+{{item.b}}").report()
        assert ("don't compare seconds" in capsys.readouterr().out) == is_cached
