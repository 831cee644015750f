import copy

import pytest

from agent_magics import UsageError, configure, load
from tests.support.chats import python, said, speakers
from tests.support.patterns import PATTERNS, play


@pytest.mark.parametrize("pattern", PATTERNS)
def test_prompt_is_what_the_server_received(cell, server, pattern):
    result = play(cell, server, pattern)
    written = [(place, message) for place, message in enumerate(result.messages) if message.reply]
    received = [request["messages"] for request in server.requests]
    for chat in (result, load(result.save("chat.json"))[0]):
        assert written and all(chat.prompt(place) in received for place, _ in written)
        assert len({str(chat.prompt(place)) for place, _ in written}) == len(written)


@pytest.mark.parametrize("replacement", [None, "Replaced."])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_fork_at_every_message_keeps_what_came_before_and_pays_only_for_the_rest(cell, server, pattern, replacement):
    original = play(cell, server, pattern)
    agents = [cell.ns[name] for name in ("ann", "bob", "cy", "looker", "runner")]
    before = copy.deepcopy([said(original), [list(agent.chat_messages.values()) for agent in agents]])
    for cut in range(len(original.messages)):
        calls, looks = server.count, len(cell.ns["looked"])
        fork = original.fork(cut, replacement)
        cut -= replacement is None and original.messages[cut].source == "nested"  # it repeats the one before
        assert fork.log.fork_of[1] == cut
        assert said(fork)[:cut] == said(original)[:cut]
        shared = cut if replacement is None and original.messages[cut].source == "human" else cut + 1  # nobody is there
        assert speakers(fork)[: cut + 1] == speakers(original)[:shared]
        assert replacement is None or said(fork)[cut] == replacement
        kept = {message.reply.id for message in original.messages if message.reply and pattern == "parallel"}
        new = [message for message in fork.messages[cut:] if message.reply and message.reply.id not in kept]
        replies = [step for step in fork.log.all_steps(with_inherited=False) if getattr(step, "kind", "") == "reply"]
        assert len(replies) == len(new) and server.count - calls == len(fork.log.usages)
        assert len(cell.ns["looked"]) == looks or said(original)[cut] == "a tree"
    assert [said(original), [list(agent.chat_messages.values()) for agent in agents]] == before
    assert len(original.forks) == len(original.messages)


def test_drawing_again_passes_the_cache_and_leaves_it_as_it_was(bot, tmp_path):
    configure(cache=tmp_path / "cache")

    def chat():
        return bot("a").initiate_chat(bot("b"), message="Go.", max_turns=1)

    assert [chat().fork(1).summary, chat().fork(0).summary, chat().summary] == ["reply 2", "reply 3", "reply 1"]


def test_a_fork_goes_on_in_a_copy_of_the_work_dir_as_it_was(cell, server):
    append = python("open('log', 'a').write('x')\nprint(open('log').read())")
    server.say(append, append + python("open('later', 'w')").replace("```", "\n```", 1), "TERMINATE", "TERMINATE")
    cell("%agent runner --no-model --work-dir kept\n%agent coder")
    original = cell("%%initiate_chat runner coder\nGo.")
    fork = original.fork(3, append.replace("'x'", "'y'"))
    assert {path.name: path.read_text() for path in fork.files[0].parent.iterdir()} == {"log": "xy"}
    assert [path.read_text() for path in original.files] == ["xx", ""]


def test_clear_errors(bot):
    result = bot("a").initiate_chat(bot("b"), message="Go.", max_turns=1)
    for action, cause in (
        (lambda: result.prompt(0), "No model wrote message 0"),
        (lambda: result.fork(2), "this chat has 2"),
        (lambda: load(result.save("a.json"))[0].fork(1), "needs an agent named 'a'"),
    ):
        with pytest.raises(UsageError, match=cause):
            action()


def test_a_fork_sees_given_and_earlier_files_as_they_were(cell, server, tmp_path):
    (tmp_path / "given").write_text("old")
    cell("%agent sender --no-model\n%agent runner --no-model --files given")
    chat = "%%initiate_chat sender runner --max-turns 1 {}\n" + python(
        "for n in ('given', 'made'): open(n, 'w').write('{}')"
    )
    first, second = cell(chat.format("", "one")), cell(chat.format("--continue", "two"))
    look = python("import os\n[open(name).read() for name in sorted(os.listdir())]")
    assert first.fork(0, look).summary.endswith("['old']\n") and second.fork(0, look).summary.endswith(
        "['old', 'one']\n"
    )


def test_a_fork_inside_a_reply_that_a_function_asked_for(bot, plain):
    inner, outer = bot("inner"), plain("outer")
    outer.register_reply(
        lambda sender: True, lambda me, messages, sender, config: (True, inner.generate_reply(messages) + "!")
    )
    assert said(plain("me").initiate_chat(outer, message="Go.", max_turns=1).fork(1, "Mine")) == [
        "Go.",
        "Mine",
        "Mine!",
    ]


def test_a_fork_keeps_its_own_groups_order(cell):
    first = cell("%agent a\n%agent b\n%agent c") or cell("%%initiate_chat a b c --max-turns 2\nGo.")
    cell("%%initiate_chat a c b --max-turns 1\nGo.")
    assert speakers(first.fork(1)) == list("abcabc")
