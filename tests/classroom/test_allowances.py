"""Money: it is held before a call, and settled after it."""

import concurrent.futures
import contextlib
import http.client
import json
import random
import threading
import time
import urllib.request
from collections import Counter

import pytest

from tests.support.classroom import ADA, BO, asking
from tests.support.server import PROMPT_TOKENS, error, gated


def to_the_limit(body):
    return "word " * body["max_tokens"]


def test_a_call_is_charged_what_it_cost(serve, server):
    served = serve("--per-student=100")
    server.say("One two three.", error(500))
    usage = json.loads(served.post(asking())[1])["usage"]
    served.post(asking())
    assert (usage["cost"], usage["allowance_left"]) == pytest.approx((0.013, 99.987))
    assert (served.account().spent, served.account().held) == pytest.approx((0.013, 0))


def test_the_last_reply_is_shortened_and_the_next_refused_until_a_top_up(serve, server):
    served, server.otherwise = serve("--per-student=0.2", "--contact=the office"), to_the_limit
    assert served.post(asking())[0] == 200
    assert 0.15 < served.account().spent <= 0.2
    status, said = served.post(asking())
    assert (status, "Ask the office" in said) == (402, True)
    served.manage("top-up", ADA.upper(), "1")
    assert served.post(asking())[0] == 200


def test_the_total_holds_for_the_whole_class(serve, server):
    served, server.otherwise = serve("--per-student=5", "--total=0.2"), to_the_limit
    served.post(asking())
    status, said = served.post(asking(), served.tokens[BO])
    assert (status, "whole class" in said) == (402, True)
    assert "higher --total" in served.manage("top-up", BO, "1")


def test_calls_at_once_are_not_shortened_by_what_the_others_hold(serve, server):
    served, server.otherwise = serve("--per-student=2"), {"text": "Short.", "delay": 0.05}
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: served.post(asking(max_tokens=500))[0], range(8))) == {200}
    assert {body["max_tokens"] for body in server.requests} == {500}


def test_a_stream_that_the_student_leaves_is_charged_in_full(serve, server):
    served, (reply, go_on) = serve("--per-student=100"), gated("Early " + "word " * 98 + "last")
    reply["gate"].word = "word"
    server.say(reply)
    with urllib.request.urlopen(served.request(asking(stream=True))) as answer:
        answer.readline()
    go_on()
    while served.account().held:
        time.sleep(0.01)
    assert served.account().spent == pytest.approx(0.11)


def test_a_stream_that_the_provider_breaks_off_is_charged_and_ends_in_an_error(serve, server):
    served = serve()
    server.say({"text": "word " * 50, "then": "cut", "pause": 0.001})
    said = served.post(asking(stream=True))[1]
    assert ('"error"' in said, "[DONE]" in said) == (True, False)
    assert served.account().spent >= 0.06


def test_a_reply_that_is_lost_before_its_first_word_is_charged_for_unseen_thoughts(serve, server):
    served = serve()
    server.say({"text": "", "delay": 0.5, "then": "cut"})
    assert served.post(asking(max_tokens=200))[0] == 502
    assert 0.2 < served.account().spent < 0.3


def test_a_provider_that_ignores_the_limit_is_cut_off(serve, server):
    served = serve()
    server.say("word " * 5000)
    assert served.post(asking(max_tokens=20))[0] == 400
    assert served.account().spent < 0.2


def test_a_restart_keeps_tokens_spending_and_terms(serve):
    served = serve("--per-student=7")
    served.post(asking())
    tokens, before = served.tokens, served.account()
    served.kill()
    served.arguments.remove("--per-student=7")
    served.start()
    assert (served.tokens, served.account()) == (tokens, before)


def test_a_revoked_token_stays_so_until_there_is_a_new_one(serve):
    served = serve()
    old = served.tokens
    served.manage("revoke", ADA)
    served.kill()
    assert served.start().post(asking())[0] == 401
    served.manage("new-token", ADA)
    assert [served.post(asking(), token)[0] for token in (old[ADA], served.tokens[ADA], old[BO])] == [401, 200, 200]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_allowances_hold_under_concurrent_calls_dropped_connections_and_kills(serve, server, seed):
    """The provider's own count is the truth. It bills each reply in full, read or not."""
    students, allowance, total, longest = [f"s{number}@school.example" for number in range(6)], 12, 60, 200
    served = serve(f"--per-student={allowance}", f"--total={total}", students=students)
    chance, billed, tokens = random.Random(seed), Counter(), served.tokens

    def reply(body):
        words = chance.randint(1, body["max_tokens"])
        billed[body["messages"][0]["content"]] += (PROMPT_TOKENS + words) / 1000
        return {"text": "word " * words, "delay": chance.random() / 10}

    def work(student, own):
        while not is_over.is_set():
            body = asking(student, max_tokens=own.randint(1, longest), stream=own.random() < 0.7)
            request = served.request(body, tokens[student])
            try:
                with urllib.request.urlopen(request, timeout=own.choice([0.02, 30, 30])) as answer:
                    answer.read(own.choice([10, None]))
            except (OSError, http.client.HTTPException) as refusal:
                if getattr(refusal, "status", None) == 402:
                    return
                time.sleep(0.05)

    server.otherwise, is_over = reply, threading.Event()
    with concurrent.futures.ThreadPoolExecutor(18) as pool, contextlib.ExitStack() as ending:
        ending.callback(is_over.set)
        workers = [pool.submit(work, student, random.Random(chance.random())) for student in students * 3]
        while len(billed) < len(students):  # or kills may use up an allowance before any call has got through
            assert not any(worker.done() for worker in workers)
            time.sleep(0.01)
        for pause in [chance.random() / 2 for _ in range(3)]:
            time.sleep(0.1 + pause)
            served.kill()
            served.start()
        for worker in workers:
            worker.result(200)
    served.kill()
    served.start()
    one_call = (PROMPT_TOKENS + longest) / 1000
    assert [one for one in students if not 0 < billed[one] <= allowance + one_call] == []
    assert billed.total() <= total + one_call
    assert [one for one in students if served.account(one).spent < billed[one] - 1e-9] == []
    assert sum(served.account(one).spent for one in students) > billed.total() + one_call  # some kill met a call
