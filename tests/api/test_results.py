"""What a result holds, and what it lets go of."""

import copy
import gc
import pickle

import psutil
import pytest

from agent_magics import load
from tests.support.chats import python, said
from tests.support.patterns import PATTERNS, play

KEY = "sk-secret-0123456789abcdef"


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_result_can_be_pickled_and_copied(cell, server, pattern):
    result = play(cell, server, pattern)
    for original in (result, load(result.save("chat.json"))[0]):
        for twin in (pickle.loads(pickle.dumps(original)), copy.deepcopy(original)):
            assert (twin.messages, twin.chat_history, twin.cost) == (
                original.messages,
                result.chat_history,
                result.cost,
            )
    assert said(copy.deepcopy(result).fork(1, "Mine."))[1] == "Mine."


def test_a_pickled_result_has_no_key_however_long_its_line_of_chats(bot, server):
    ann, bob = (bot(name, {"api_key": KEY}) for name in ("ann", "bob"))
    server.keeps_requests = False
    ann.initiate_chat(bob, message=f"My key is {KEY}.", max_turns=400, silent=True)
    result = ann.initiate_chat(bob, message="More.", max_turns=1, clear_history=False)
    data = pickle.dumps(result)
    assert KEY.encode() not in data and pickle.loads(data).prompt(1) == result.prompt(1)


def test_kept_results_keep_no_stateful_process(cell):
    def running():
        gc.collect()
        return sum(child.status() != psutil.STATUS_ZOMBIE for child in psutil.Process().children(recursive=True))

    cell("%agent sender --no-model\n%agent runner --no-model --stateful")
    chat = "%%initiate_chat sender runner --max-turns 1\n" + python("x = 1")
    kept, at_first = [cell(chat)], running()
    kept += [cell(chat) for _ in range(8)]
    assert running() <= at_first + 2  # a spare process and its warden
    assert cell(chat.replace("1\n`", "1 --continue\n`", 1).replace("x = 1", "x")).summary.endswith("1\n")


def test_times_ids_and_answers(cell, server):
    server.say({"text": "Slow.", "delay": 0.05})
    cell("%agent ann\n%agent me --user")
    result = cell('%%initiate_chat ann me --answer "Typed." --answer exit\nGo.')
    assert (result.answers, result.human_input) == (["Typed.", "exit"], [])
    assert result.seconds >= sum(message.seconds for message in result.messages) >= result.messages[2].seconds >= 0.05
    [loaded] = load(result.save("chat.json"))
    ids = [message.id for message in result.messages]
    assert (
        [message.id for message in loaded.messages] == ids and len(set(ids)) == 3 and loaded.answers == result.answers
    )
    assert [message.id for message in result.fork(2).messages][:2] == ids[:2]
