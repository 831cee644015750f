"""Running an unfinished chat's cell again, and --continue-from."""

import random

import pytest

from agent_magics import ModelError, UsageError, configure, load, recent
from agent_magics.agents.effects.tool import UNKNOWN_OUTCOME
from agent_magics.api import session
from tests.support.chats import python, said, speakers
from tests.support.patterns import AGENTS, PATTERNS, play
from tests.support.server import call, error

FAILURE = error(400)
TALK = "%%initiate_chat bob\nGo."


@pytest.fixture
def fails(cell):
    def run(source, kind=ModelError):
        with pytest.raises(kind):
            cell(source)
        return cell.ns["last_chat"]

    cell(AGENTS)
    return run


@pytest.fixture
def restart(new_kernel):
    return lambda agents=AGENTS: new_kernel(agents)


@pytest.mark.parametrize("is_restarted", [False, True])
def test_typed_turns_outlive_an_error(cell, server, person, fails, restart, is_restarted, capsys):
    person += ["First.", "Second."]
    server.say("One.", "Two.", FAILURE)
    failed = fails(TALK)
    restart() if is_restarted else cell("%agent bob --model other --temperature 1")
    person += ["exit"]
    capsys.readouterr()
    result = cell(TALK.replace("bob", "bob --budget 2"))
    assert said(result) == ["Go.", "One.", "First.", "Two.", "Second.", "reply 4"] and len(person.prompts) == 3
    assert result.human_input == ["First.", "Second.", "exit"] and len(result.log.usages) == 3
    shown = capsys.readouterr()
    assert "goes on" in shown.err and "First." in shown.out and failed.stop_reason == "error"
    assert [said(chat) for chat in recent()] == [said(result)]
    assert said(cell(TALK)) == ["Go.", "reply 5"]  # a finished chat starts over


@pytest.mark.parametrize(
    "change",
    [
        "topic = 'Went.'",
        "%%agent bob --share data --files in.txt\nNew.",
        "%agent bob --share data --files in.txt --tools look",
        "data = [2]",
        "open('in.txt', 'w').write('2')",
        "",
    ],
)
def test_a_changed_chat_starts_over_and_says_where_the_other_is(cell, server, fails, change, capsys):
    cell("topic, data = 'Go.', [1]\nopen('in.txt', 'w').write('1')\n%agent bob --share data --files in.txt")
    chat = "%%initiate_chat ann bob --max-turns 1 --summary reflect\n{{topic}}"
    server.say("Kept.", {"text": "Slow.", "finish": "content_filter"})
    fails(chat.replace("1 --summary reflect", "2"))
    cell(change)
    for note in (True, False):
        assert "Kept." not in said(cell(chat + ("" if change else "!")))
        assert ("agent_magics.recent()" in capsys.readouterr().err) is note
    assert said(recent()[-1]) == ["Go.", "Kept."]


def test_another_cell_in_between_and_another_folder_take_nothing_away(cell, server, fails, tmp_path, monkeypatch):
    chat = "%%initiate_chat ann bob --max-turns 2\nGo."
    server.say("Kept.", FAILURE)
    fails(chat)
    cell("%%initiate_chat ann bob --max-turns 1\nOther.")
    (tmp_path / "elsewhere").mkdir()
    with monkeypatch.context() as moved:
        moved.chdir("elsewhere")
        assert "Kept." not in said(cell(chat))
    assert said(cell(chat))[1] == "Kept." and "Other." not in server.seen()


@pytest.mark.parametrize("how", ["--fresh", "journal=off", "agent-magics run"])
def test_starting_over(cell, server, fails, how):
    chat = "%%initiate_chat ann bob --max-turns 2\nGo."
    server.say("Old.", FAILURE)
    fails(chat)
    configure(journal="off" if how == "journal=off" else None)
    session.the_session().is_batch_run = how == "agent-magics run"
    assert "Old." not in said(cell(chat.replace("2", "2 --fresh") if how == "--fresh" else chat)) + said(cell(chat))


def test_the_budget_and_answers_given_ahead(cell, server, fails, capsys):
    chat = "%%initiate_chat bob --answer First. --answer Second. --answer exit\nGo."
    configure(max_calls=1)
    assert [cell(chat).stop_reason for _ in range(3)] == ["budget", "budget", "human_exit"]
    assert said(cell.ns["last_chat"]) == ["Go.", "reply 1", "First.", "reply 2", "Second.", "reply 3"]
    assert "Run the cell again" in capsys.readouterr().err


@pytest.mark.parametrize("journal", ["on", "off"])
def test_a_continue_cell_goes_on_and_a_finished_one_is_replaced_with_a_note(
    cell, server, person, fails, journal, capsys
):
    configure(journal=None if journal == "on" else "off")
    cell("%%initiate_chat bob --answer exit\nFirst.")
    more = "%%initiate_chat bob --continue\nMore."
    person += ["Typed."]
    server.say("Two.", FAILURE, FAILURE)
    fails(more), fails(more)
    texts = [entry["content"] for entry in cell(more).chat_history]
    assert texts == ["First.", "reply 1", "More.", "Two.", "Typed.", "reply 5"]
    assert "taken back" not in str(capsys.readouterr())
    assert len(cell(more).chat_history) == 4 and "taken back" in str(capsys.readouterr())


def test_a_continue_cell_goes_on_in_a_kernel_that_never_ran_the_first(cell, server, fails, restart):
    cell("%%initiate_chat ann bob --max-turns 1\nFirst.")
    more = "%%initiate_chat ann bob --continue --max-turns 2"
    server.say("Kept.", FAILURE)
    fails(more)
    restart()
    assert len(cell(more).chat_history) == 6 and "First.\nreply 1\nKept." in server.seen()


def test_a_continue_cell_does_not_undo_what_was_said_since(cell, server, fails):
    cell("%%initiate_chat ann bob --max-turns 1\nFirst.")
    more = "%%initiate_chat ann bob --continue --max-turns 2\nMore."
    server.say("Old.", FAILURE)
    fails(more)
    cell("%%initiate_chat ann bob --continue --max-turns 1\nSince.")
    assert "Old." not in said(cell(more)) and "Since." in server.seen()


def test_a_sequence_repeats_no_finished_chat(cell, server, fails, restart):
    chats = "%%initiate_chats --max-turns 1\n--- ann looker --summary reflect\nA.\n--- ann bob\nB.\n--- bob cy\nC."
    server.say(call("look"), "Seen.", "In short.", FAILURE)
    fails(chats)
    restart()
    results = cell(chats)
    assert [result.summary for result in results] == ["In short.", "reply 5", "reply 6"] and not cell.ns["looked"]


def test_a_batch_runs_only_its_unfinished_failed_and_changed_rows(cell, server, fails, restart):
    chat = "%%initiate_chat ann looker --max-turns 1 --each rows\n{{item}}"

    def answer(body):
        task = body["messages"][0]["content"]
        return call("look") if len(body["messages"]) == 1 else FAILURE if task == failing else f"On {task}"

    server.otherwise, failing = answer, "b"
    cell("rows = ['a', 'b', 'c', 'a']")
    assert [result.stop_reason for result in cell(chat)].count("error") == 1
    restart(AGENTS + "rows = ['d', 'a', 'a', 'b']")
    failing, before = None, server.count
    assert [result.summary for result in cell(chat)] == ["On d", "On a", "On a", "On b"]
    assert (len(cell.ns["looked"]), server.count - before) == (1, 3)


@pytest.mark.parametrize("answer", ["", "no", None])
def test_a_tool_that_was_under_way_runs_again_only_if_the_person_agrees(
    cell, server, person, fails, answer, monkeypatch
):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True, raising=False)
    cell("paid = []\ndef pay(n: int):\n paid.append(n)\n if paid == [1, 2]: raise KeyboardInterrupt\n return 'Paid.'")
    cell("%agent payer --tools pay")
    chat = "%%initiate_chat ann payer --max-turns 1\nPay."
    server.say({"calls": [("pay", f'{{"n": {n}}}') for n in (1, 2, 3)]})
    fails(chat, KeyboardInterrupt)
    person += [] if answer is None else [answer]
    results = [result.content for result in cell(chat).messages[2].tool_results]
    assert cell.ns["paid"] == ([1, 2, 2, 3] if answer == "" else [1, 2, 3])
    assert results == ["Paid.", "Paid." if answer == "" else UNKNOWN_OUTCOME, "Paid."]


@pytest.mark.parametrize("is_restarted", [False, True])
def test_files_are_restored_or_named_as_lost(cell, server, fails, restart, is_restarted, capsys):
    agents = "open('given', 'w').write('a')\n%agent runner --no-model --stateful --files given\n%agent coder"
    making = "x = 1\nopen('given', 'a').write('b'); open('small', 'w').write('c'); open('big', 'w').write('d' * 10**7)"
    looking = "import os\nprint(sorted(os.listdir()), open('given').read(), 'x' in globals())"
    cell(agents)
    server.say(python(making), FAILURE, python(looking), "TERMINATE")
    fails(chat := "%%initiate_chat runner coder\nGo.")
    restart(agents) if is_restarted else None
    found = said(result := cell(chat))[4].splitlines()[-1]
    notes = capsys.readouterr().err
    assert found == ("['given', 'small'] ab False" if is_restarted else "['big', 'given', 'small'] ab True")
    assert ("are lost: big." in notes, "(--stateful) are lost" in notes) == (is_restarted, is_restarted)
    assert "small" in [path.name for path in result.files]


def test_a_kept_approval_approves_no_new_code(cell, server, person, fails, tmp_path):
    cell("%agent coder --work-dir w")
    person += [""]
    server.say(python("open('old', 'a').write('x')"), FAILURE, python("open('new', 'w')"))
    fails(chat := "%%initiate_chat coder\nGo.")
    assert cell(chat).stop_reason == "no_human"
    assert {path.name: path.read_text() for path in (tmp_path / "w").iterdir()} == {"old": "x"}


def test_a_reply_that_caused_the_error_is_not_kept(cell, server, fails):
    cell("import pydantic\nclass Count(pydantic.BaseModel): n: int\n%agent counter --schema Count")
    server.say("Many.", "Lots.", '{"n": 3}')
    fails(chat := "%%initiate_chat ann counter --max-turns 1\nCount.")
    assert cell(chat).messages[1].metadata == {"n": 3} and server.count == 3


def test_a_finished_turns_own_function_is_not_called_again(cell, server, fails):
    cell("calls = []\nann.register_reply(bob, lambda *a, **k: (True, f'Call {calls.append(1) or len(calls)}'))")
    server.say("One.", FAILURE)
    fails(chat := "%%initiate_chat ann bob --max-turns 3\nGo.")
    assert said(cell(chat))[2::2] == ["Call 1", "Call 2"]


def test_a_loop_in_one_run_of_a_cell_does_not_go_on_with_itself(cell, server, fails):
    configure(max_calls=1)
    cell("chats = []\nfor _ in 'ab':\n %initiate_chat ann bob --answer Go.\n chats.append(last_chat)")
    assert [said(chat) for chat in cell.ns["chats"]] == [["Go.", "reply 1"], ["Go."]]


@pytest.mark.parametrize("source", ["earlier", "chat.json", "path"])
@pytest.mark.parametrize("pattern", ["pair", "tools", "group", "hub", "continued"])
def test_continue_from_gives_what_continue_would(cell, server, restart, pattern, source):
    earlier = play(cell, server, pattern)
    line = PATTERNS[pattern][0][-1].split("\n")[0].replace(" --continue", "").replace("random", "round-robin")
    expected = cell(f"{line} --continue\nMore.")
    first = next(place for place, message in enumerate(expected.messages) if message.reply)
    restart()
    cell.ns.update(earlier=earlier, path=earlier.save("chat.json"))
    for _ in range(2):
        result = cell(f"{line} --continue-from {source}\nMore.")
        assert result.prompt(first) == expected.prompt(first) and speakers(result) == speakers(expected)


def test_continue_from_finds_its_agents_and_its_files(cell, server, restart):
    play(cell, server, "code").save("chat.json")
    restart()
    server.say(python("print(open('a').read())"))
    assert said(cell("%%initiate_chat --continue-from chat.json --max-turns 2"))[-2].endswith("x\n")


def test_continue_from_in_python_and_its_mistakes(cell, server, fails):
    earlier = cell("%%initiate_chat ann bob --max-turns 1\nGo.")
    ann, bob, cy = (cell.ns[name] for name in ("ann", "bob", "cy"))
    assert speakers(bob.initiate_chat(ann, continue_from=earlier, max_turns=1)) == ["ann", "bob"]
    for source, other, cause in ((earlier, cy, "same names"), (3, bob, "not from a int"), ("no.json", bob, "no file")):
        with pytest.raises(UsageError, match=cause):
            ann.initiate_chat(other, continue_from=source)
    assert len(ann.chat_messages[bob]) == 4


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_loaded_chat_forks_as_the_live_one_does(cell, server, restart, monkeypatch, pattern):
    original = play(cell, server, pattern)
    [loaded] = load(original.save("chat.json"))
    server.otherwise = lambda body: f"After {len(str(body['messages']))}"
    cuts = range(1 if pattern == "group" else len(original.messages))
    monkeypatch.setattr(random, "choice", min)  # the group's speakers are chosen by chance
    expected = [said(original.fork(cut, "Mine.")) for cut in cuts]
    restart("\n".join([AGENTS, *PATTERNS[pattern][0][:1]]) if pattern == "nested" else AGENTS)
    forks = [loaded.fork(cut, "Mine.") for cut in cuts]
    assert [said(fork) for fork in forks] == expected
    assert load(forks[0].save("fork.json"))[0].log.fork_of == (original.log.id, 0)


def test_a_nested_call_is_not_given_the_answer_to_another_question(cell, server, fails):
    cell("""done = {}
def ask_about_each(*_, **__):
    for topic in [topic for topic in "abc" if topic not in done]:
        alone = cy.generate_reply([{"content": topic}])
        done[topic] = alone + looker.initiate_chat(cy, message=topic, max_turns=1).summary
    return True, "Done."
bob.register_reply(ann, ask_about_each)""")
    server.otherwise = lambda body: body["messages"][-1]["content"].upper()
    server.say("A", "A", FAILURE)
    fails(source := "%%initiate_chat ann bob --max-turns 1\nGo.")
    cell(source)
    assert cell.ns["done"] == {"a": "AA", "b": "BB", "c": "CC"}


def test_a_variable_that_is_shared_and_got_is_changed_once(cell, server, fails):
    cell("prices = [10]\n%agent runner --no-model --share prices --get prices")
    server.say(doubling := python("prices = [2 * price for price in prices]"), FAILURE, doubling, "TERMINATE")
    fails(source := "%%initiate_chat runner bob\nDouble them.")
    assert cell.ns["prices"] == [20]
    assert len(cell(source).messages) == 6 and cell.ns["prices"] == [20]


def test_with_the_journal_off_a_chat_that_is_passed_over_is_still_in_recent(cell, server, person, fails):
    cell("%agent_config journal=off\n%initiate_chat bob --answer Hi. --answer exit")
    person += ["My essay."]
    server.say("Well?", FAILURE)
    fails(source := "%%initiate_chat bob --continue\nMore.")
    cell("%%agent bob\nBe brief.")
    cell(source)
    assert "My essay." in [text for chat in recent() for text in said(chat)]


def test_a_retried_row_does_not_get_its_twins_cached_reply(cell, server, fails):
    cell("%agent_config cache=cache\nrows = ['cat'] * 3")
    server.say("One.", "Two.", FAILURE, "Three.")
    cell(source := "%%initiate_chat ann bob --max-turns 1 --each rows --jobs 1\nA joke on {{item}}.")
    assert [row.summary for row in cell(source)] == ["One.", "Two.", "Three."]


def test_a_finished_rows_summary_is_made_again_only_if_it_is_in_doubt(cell, server, fails):
    cell("rows = ['a', 'b']\nkeyed = lambda *_: {1: (2, 3)}")
    source = "%%initiate_chat ann bob --max-turns 1 --each rows --jobs 1 OPTION\nOn {{item}}."
    server.say("Said.", "French.", FAILURE, FAILURE, "German.", "Said.", "German too.", "Said.", FAILURE)
    for language in ("French", "French", "German"):
        rows = cell(source.replace("OPTION", f"--summary-prompt {language}"))
    assert [row.summary for row in rows] == ["German.", "German too."]
    for _ in range(2):
        assert cell(source.replace("OPTION", "--summary keyed"))[0].summary == {1: (2, 3)}


def test_continue_from_last_chat_goes_on_with_itself_and_recent_gives_its_newest(cell, server, fails):
    cell("%%initiate_chat ann bob --max-turns 1\nFirst.")
    server.say("Kept.", FAILURE)
    fails(source := "%%initiate_chat ann bob --max-turns 2 --continue-from last_chat\nMore.")
    whole = [entry["content"] for entry in cell(source).chat_history]
    assert whole[:4] == ["First.", "reply 1", "More.", "Kept."] and len(whole) == 6
    cell("chats = agent_magics.recent()")
    assert len(cell("%%initiate_chat ann bob --max-turns 1 --continue-from chats\nAgain.").chat_history) == 8


def test_a_loaded_chats_approval_runs_no_code_in_a_fork(cell, server, person, fails):
    server.say(python("print(1)"))
    cell("%agent bob --code")
    [loaded] = load(cell("%%initiate_chat bob --answer '' --answer exit\nGo.").save("chat.json"))
    assert loaded.fork(2).stop_reason == "no_human" and "Run code" in person.prompts[-1]
