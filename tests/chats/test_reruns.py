"""Cells that are run again: in a replay, and after they broke off."""

import dataclasses
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_magics import ModelError, configure, load, recent, replay
from agent_magics.agents import prompts
from agent_magics.agents.effects import person as asking
from agent_magics.api import resume
from agent_magics.display import frontend
from agent_magics.models import client, small_model_prompts
from agent_magics.models.local.servers import Serving
from agent_magics.runtime.run import Run
from tests.support.chats import python, said
from tests.support.server import call, error

AGENTS = """
def send(to: str):
    with open("sent.txt", "a") as file: file.write(to)
    return "Sent."
%agent me --no-model
%agent bot --tools send
"""
TALK = "%%initiate_chat me bot --max-turns 1\nGo."
TWO_CALLS = {"calls": [("send", '{"to": "a"}'), ("send", '{"to": "b"}')]}


def sent():
    return Path("sent.txt").read_text() if Path("sent.txt").exists() else ""


@pytest.fixture
def in_cell(cell, monkeypatch):
    """Runs a cell that has an id, as in JupyterLab."""

    def run(cell_id, source):
        monkeypatch.setattr(frontend, "cell_id", lambda: cell_id)
        return cell(source)

    cell(AGENTS)
    return run


class TestReplay:
    def test_two_cells_with_one_request_each_keep_their_own_reply(self, in_cell):
        chats = [in_cell(name, TALK) for name in "ab"]
        replay(recent(2).save("chats.json"))
        assert [said(in_cell(name, TALK)) for name in "bbaab"] == [said(chats[name == "b"]) for name in "bbaab"]

    def test_so_do_cells_whose_ids_are_new(self, in_cell):
        recorded = {said(in_cell(name, TALK))[1] for name in "ab"}
        replay(recent(2).save("chats.json"))
        first, again, second = (said(in_cell(name, TALK))[1] for name in "xxy")
        assert first == again
        assert {first, second} == recorded

    def test_our_own_wording_does_not_end_it(self, cell, server, monkeypatch, capsys):
        cell(f"{AGENTS}import pydantic\nclass Count(pydantic.BaseModel): n: int")
        cell("%agent counter --schema Count\n%agent front --handoff counter")
        server.say(call("transfer_to_counter"), "Many.", '{"n": 3}')
        replay(cell(talk := TALK.replace("bot", "front")).save("chat.json"))
        for name in ("WRONG_SHAPE", "HANDED_OVER", "HAND_OFF"):
            monkeypatch.setattr(prompts, name, "Other words.")
        assert cell(talk).messages[-1].metadata == {"n": 3}
        assert server.count == 3

    def test_spaces_around_an_answer_do_not_end_it(self, cell, server, person):
        cell(AGENTS)
        person += ["A piano.", "  A piano. "]
        replay(cell(talk := "%%initiate_chat bot --max-turns 2\nGo.").save("chat.json"))
        cell(talk)
        assert server.count == 2

    @pytest.mark.parametrize("typed", [["A piano", "1"], ["A piano", "2", "A piano."]])
    def test_after_a_slip_with_no_model_ready_the_person_chooses(self, cell, server, person, monkeypatch, typed):
        cell(AGENTS)
        person += ["A piano.", *typed]
        recorded = cell(talk := "%%initiate_chat bot --max-turns 2\nGo.")
        replay(recorded.save("chat.json"))
        monkeypatch.setattr(asking, "is_ready", lambda endpoint: False)
        assert said(cell(talk)) == said(recorded)
        assert (server.count, person) == (2, [])

    @pytest.mark.parametrize("restarts", [False, True])
    def test_leaving_it_in_vain_is_no_trap(self, cell, server, person, new_kernel, restarts):
        cell(AGENTS)
        person += ["A piano.", "A piano", "A piano."]
        recorded = cell(talk := "%%initiate_chat bot --max-turns 2\nGo.")
        replay(recorded.save("chat.json"))
        server.say(error(400))
        with pytest.raises(ModelError):
            cell(talk)
        if restarts:
            new_kernel(AGENTS, "%agent_replay chat.json")
        assert said(cell(talk)) == said(recorded)
        assert "A piano" in said(recent(2)[1])

    def test_nor_is_a_tool_that_gave_another_result(self, cell, server):
        cell("stock = [1]\ndef count(): return stock[0]\n%agent me --no-model\n%agent bot --tools count")
        server.say(call("count"), "One.", error(400))
        replay(cell(TALK).save("chat.json"))
        with pytest.raises(ModelError):
            cell("stock[0] = 2"), cell(TALK)
        cell("stock[0] = 1")
        assert cell(TALK).summary == "One."

    def test_two_binary_files_differ_by_where_a_13_stands(self, cell, capsys):
        Path("data.bin").write_bytes(bytes([13, 0]))
        cell("%agent me --no-model --files data.bin\n%agent bot")
        replay(cell(TALK).save("chat.json"))
        Path("data.bin").write_bytes(bytes([0, 13]))
        cell(TALK)
        assert "the data in --files data.bin differs" in capsys.readouterr().err

    def test_middleware_runs_once(self, cell):
        cell(AGENTS)
        configure(cache="cache")
        cell.ns["bot"].middleware["model"] = [
            lambda call, run: dataclasses.replace(reply := run(), content=f"{reply.content}!")
        ]
        live, cached = cell(TALK), cell(TALK)
        replay(live.save("chat.json"))
        assert [chat.summary for chat in (live, cached, cell(TALK))] == ["reply 1!"] * 3

    def test_other_small_model_prompts_miss_the_cache(self, cell, server, monkeypatch):
        monkeypatch.setattr(client, "running_server", lambda *_: Serving(server.url, "key", False, ""))
        cell("%agent_config model=local cache=cache\n%agent me --no-model\n%agent bot --reasoning low")
        assert [cell(TALK).messages[1].cached for _ in range(2)] == [False, True]
        monkeypatch.setattr(small_model_prompts, "THINK_FIRST", "Think.")
        assert not cell(TALK).messages[1].cached


class TestResume:
    def test_a_mended_tool_runs(self, cell, server):
        cell("def send(to: str): return 'Broken.'\n%agent me --no-model\n%agent bot --tools send")
        server.say(call("send", to="a"), error(400))
        with pytest.raises(ModelError):
            cell(TALK)
        cell("def send(to: str): return 'Mended.'")
        assert [one.result for one in cell(TALK).tool_calls] == ["Mended."]

    def test_a_mended_guard_runs(self, cell, server):
        cell("def check(text): return 'Broken.'\n%agent me\n%agent bot --guard check")
        server.say("One.", error(400))
        with pytest.raises(ModelError):
            cell(talk := TALK.replace("1", "2"))
        cell("def check(text): return 'Mended.'")
        assert said(cell(talk))[1] == "Mended."

    def test_a_chat_belongs_to_its_notebook(self, cell, server, person, monkeypatch, new_kernel):
        talk = "%%initiate_chat bot --max-turns 2\nGo."
        for notebook, script, answers in [("ada", ["Hi.", error(400)], ["Ada's."]), ("bob", [], ["Bob's."])]:
            monkeypatch.setenv("JPY_SESSION_NAME", notebook)
            new_kernel(AGENTS)
            server.say(*script)
            person += answers
            cell.shell.run_cell(talk)
            assert cell.ns["last_chat"].answers == answers
        monkeypatch.setenv("JPY_SESSION_NAME", "ada")
        assert cell(talk).answers == ["Ada's."]

    @pytest.mark.parametrize("options", ["", ", clear_history=False"])
    def test_a_broken_loops_finished_chats_are_restored(self, cell, server, options):
        cell(AGENTS)
        server.say(call("send", to="a"), "A.", call("send", to="b"), error(400), "B.", "C.")
        loop = f"chats = [me.initiate_chat(bot, message='Go.', max_turns=1{options}) for _ in range(3)]"
        with pytest.raises(ModelError):
            cell(loop)
        cell(loop)
        assert [chat.summary for chat in cell.ns["chats"]] == ["A.", "B.", "C."]
        assert sent() == "ab"
        cell(loop)
        assert server.count == 9

    def test_a_restored_chat_gets_the_summary_of_an_edited_function(self, cell, server):
        cell(AGENTS + "def gist(*_): return 'Old.'")
        server.say("A.", error(400), "B.")
        loop = "chats = [me.initiate_chat(bot, message='Go.', max_turns=1, summary_method=gist) for _ in range(2)]"
        with pytest.raises(ModelError):
            cell(loop)
        cell("def gist(*_): return 'New.'")
        cell(loop)
        assert [chat.summary for chat in cell.ns["chats"]] == ["New.", "New."] and server.count == 3

    def test_fresh_starts_a_python_chat_over(self, in_cell, server):
        server.say(call("send", to="a"), error(400))
        with pytest.raises(ModelError):
            in_cell("a", "me.initiate_chat(bot, message='Go.', max_turns=1)")
        assert in_cell("a", "me.initiate_chat(bot, message='Go.', max_turns=1, fresh=True)").tool_calls == []

    def test_nothing_resumes_within_one_run_of_a_cell(self, cell, server):
        cell(AGENTS)
        server.say(call("send", to="a"), error(400))
        attempt = "try: me.initiate_chat(bot, message='Go.', max_turns=1)\nexcept Exception: pass\n"
        assert cell(attempt * 2).tool_calls == []

    def test_after_a_crash_a_finished_chat_offers_its_answers(self, cell, server, person, new_kernel, monkeypatch):
        first = "%%initiate_chat bot --max-turns 2 -o first\nOne."
        second = "%%initiate_chat bot --max-turns 2\n{{first.summary}}"
        cell(AGENTS)
        person += ["Mine.", "Also mine."]
        server.say("A.", "B.", "C.", error(400))
        cell(first)
        with pytest.raises(ModelError):
            cell(second)
        new_kernel(AGENTS)
        monkeypatch.setattr(Run, "confirm", lambda self, prompt, action: prompt == resume.RAN_BEFORE)
        assert said(cell(first)) == ["One.", "A.", "Mine.", "B."]
        assert said(cell(second)) == ["B.", "C.", "Also mine.", "reply 5"]

    def test_a_call_that_ran_before_stop_has_its_result(self, cell, server):
        cell(AGENTS.replace("    with open", "    if to == 'b': raise KeyboardInterrupt\n    with open"))
        server.say(TWO_CALLS)
        with pytest.raises(KeyboardInterrupt):
            cell(TALK)
        assert [one.is_error for one in cell.ns["last_chat"].tool_calls] == [False, True]
        cell("%%initiate_chat me bot --continue --max-turns 1")
        assert "Sent." in server.seen()

    def test_and_is_not_repeated_when_that_cell_resumes(self, cell, server):
        cell(AGENTS.replace("    with open", "    if to == 'b': raise KeyboardInterrupt\n    with open"))
        server.say(TWO_CALLS)
        with pytest.raises(KeyboardInterrupt):
            cell(TALK)
        assert [one.source for one in cell(TALK).messages] == ["opening", "model", "tool", "model"]
        assert sent() == "a"

    def test_an_approved_call_runs_before_the_next_is_asked_about(self, cell, server, person):
        cell(f"{AGENTS}%agent bot --tools send --confirm send")
        server.say(TWO_CALLS)
        person += ["", "exit"]
        assert cell(TALK).tool_calls[0].result == "Sent."
        assert sent() == "a"
        assert "(1 of 2)" in person.prompts[0]

    @pytest.mark.parametrize(("answers", "runs"), [([""], 2), (["exit"], 1), ([], 1)])
    def test_a_block_that_was_cut_short_runs_again_only_if_the_person_agrees(self, cell, server, person, answers, runs):
        cell(STOPPING_EXECUTOR)
        server.say(python("print(1)"))
        with pytest.raises(KeyboardInterrupt):
            cell(talk := TALK.replace("1", "2"))
        person += answers
        cell(talk)
        assert len(cell.ns["runs"]) == runs
        assert "This code was cut short" in person.prompts[0]
        assert ("cut short" in server.seen()) == (not answers)

    def test_retry_on_a_loaded_experiment_has_its_system_message_and_its_score(self, cell, server):
        cell("style = {'a': 'Be terse.', 'b': 'Be wordy.'}\ndef fine(chat, item): return item == 'x'\nrows = ['x']")
        cell("%agent me --no-model")
        cell("%%agent bot\n{{style}}")
        batch = cell("%%initiate_chat me bot --max-turns 1 --each rows --vary style --check fine\n{{item}}")
        assert load(batch.save("batch.json"))[1].fork(1).scores == {"fine": True}
        assert server.requests[-1]["messages"][0]["content"] == "Be wordy."


STOPPING_EXECUTOR = """
import agent_magics.coding
runs = []
class Stopping:
    def execute_code_blocks(self, blocks):
        runs.append(blocks)
        if len(runs) == 1: raise KeyboardInterrupt
        return agent_magics.coding.CodeResult(0, "Done.")
me = agent_magics.UserProxyAgent("me", human_input_mode="NEVER", code_execution_config={"executor": Stopping()})
%agent bot
"""
CELLS = {"a": TALK, "b": TALK, "c": "me.initiate_chat(bot, message='Go.', max_turns=1)", "d": TALK + " On."}
STEPS = st.lists(st.tuples(st.sampled_from(list(CELLS)), st.sampled_from(["run", "edit", "stop", "kill"])), max_size=8)


@settings(max_examples=15)
@given(STEPS)
def test_in_any_order_an_unchanged_cell_replays_and_a_changed_one_never_does(in_cell, server, new_kernel, steps):
    new_kernel(AGENTS)
    recorded = {name: in_cell(name, source) for name, source in CELLS.items()}
    replay(recent(len(CELLS)).save("lesson.json"))
    for name, deed in steps:
        if deed == "kill":
            new_kernel(AGENTS, "%agent_replay lesson.json")
        elif deed == "run":
            assert said(in_cell(name, CELLS[name])) == said(recorded[name])
        elif deed == "edit":
            assert not in_cell(name, CELLS[name].replace("Go.", "Went.")).messages[1].replayed
        else:
            server.say(error(400))
            with pytest.raises(ModelError):
                in_cell(name, CELLS[name].replace("Go.", "Stop."))


@settings(max_examples=15)
@given(STEPS)
def test_in_any_order_a_cell_sends_one_mail_for_each_run_that_finishes(in_cell, server, new_kernel, steps):
    new_kernel(AGENTS)
    Path("sent.txt").write_text("")
    finished = ""
    for name, deed in [*steps, *((name, "run") for name in CELLS)]:
        after_mail = "Done." if deed in ("run", "edit") else error(400)
        server.otherwise = lambda body: after_mail if body["messages"][-1]["role"] == "tool" else call("send", to=name)  # noqa: B023
        try:
            in_cell(name, CELLS[name])
            finished += name
        except ModelError:
            assert deed in ("stop", "kill")
        if deed == "kill":
            new_kernel(AGENTS)
    assert sorted(sent()) == sorted(finished)


def test_one_models_finished_chat_does_not_stand_in_for_anothers(in_cell, server):
    loop = (
        "said = {one: me.initiate_chat(Agent('bot', model=one), message='Go.', max_turns=1).summary for one in models}"
    )
    server.say("I am alpha.", error(400), "I am gamma.")
    in_cell("set-up", "from agent_magics import Agent\nmodels = ['alpha', 'beta']")
    with pytest.raises(ModelError):
        in_cell("loop", loop)
    in_cell("set-up", "models = ['gamma']")
    assert in_cell("loop", loop).summary == "I am gamma."


def test_mending_a_tool_keeps_what_came_before_its_call(cell, server, person):
    cell(f"{AGENTS}def look(): return 'Broken.'\n%agent bot --tools send,look")
    server.say(call("send", to="a"), "Sent.", call("look"), error(400))
    person += ["Now look."]
    with pytest.raises(ModelError):
        cell(talk := "%%initiate_chat bot --max-turns 2\nGo.")
    cell("def look(): return 'Mended.'")
    chat = cell(talk)
    assert [one.result for one in chat.tool_calls] == ["Sent.", "Mended."]
    assert (chat.answers, sent(), server.count) == (["Now look."], "a", 5)


def test_continue_does_not_repeat_a_call_that_was_cut_short(cell, server):
    cell(AGENTS.replace('return "Sent."', "raise KeyboardInterrupt"))
    server.say(call("send", to="a"))
    with pytest.raises(KeyboardInterrupt):
        cell(TALK)
    cell("%%initiate_chat me bot --continue --max-turns 1")
    assert sent() == "a"
    assert "outcome is unknown" in server.seen()


def test_a_slip_in_a_chats_first_answer_is_no_trap(cell, server, person):
    cell(AGENTS)
    person += ["A piano.", "A piano", "A piano."]
    recorded = cell(talk := "%initiate_chat bot --max-turns 1")
    replay(recorded.save("chat.json"))
    server.say(error(400))
    with pytest.raises(ModelError):
        cell(talk)
    assert said(cell(talk)) == said(recorded)


@pytest.mark.parametrize("reuse", ["tools = [print]", "tools = 3", "del tools"])
def test_a_variable_that_is_reused_leaves_an_agents_tools_alone(cell, server, reuse):
    cell(f"{AGENTS}tools = [send]\n%agent bot --tools tools\n{reuse}")
    cell(TALK)
    assert [tool["function"]["name"] for tool in server.requests[0]["tools"]] == ["send"]


@pytest.mark.parametrize(
    "guards", ["ban('{}')", "functools.partial(hide, '{}')", "[lambda t: hide('{}', t), lambda t: t]"]
)
def test_a_guard_with_another_bound_text_ends_the_replay(cell, server, guards):
    cell("import functools, agent_magics\n%agent me --no-model\ndef hide(word, text): return text.replace(word, '*')")
    cell("def ban(word): return lambda text: hide(word, text)")
    server.otherwise = "Secret"
    cell(f"bot = agent_magics.Agent('bot', guard={guards.format('cat')})")
    replay(cell(TALK).save("chat.json"))
    cell(f"bot = agent_magics.Agent('bot', guard={guards.format('Secret')})")
    assert cell(TALK).summary == "*"


def test_a_react_agent_keeps_its_memory_when_a_broken_cell_is_rewritten(in_cell, server):
    in_cell("set-up", "from agent_magics import *\nbot = ReActAgent('bot', '', OpenAIChatModel('m'))")
    server.say("Hello.", error(400))
    with pytest.raises(ModelError):
        in_cell("a", "await bot(Msg('me', 'I am Ann.', 'user'))\nawait bot(Msg('me', 'And?', 'user'))")
    in_cell("a", "await bot(Msg('me', 'Who am I?', 'user'))")
    assert "I am Ann." in server.seen()


BLOCKS = "raise agent_magics.Blocked('No.')"


@pytest.mark.parametrize(
    "guard",
    [
        "banned = ['WORD']\ndef polite(text):\n    if any(one in banned for one in text.split()): BLOCKS",
        "BANNED = {'WORD', 'other'}\ndef polite(text):\n    if BANNED & set(text.split()): BLOCKS",
        "banned = {'WORD': 1}\ndef polite(text):\n    if banned.get(text.split()[-1]): BLOCKS",
        "import re\nbanned = re.compile('WORD')\ndef polite(text):\n    if banned.search(text): BLOCKS",
        "def is_rude(text): return 'WORD' in text\ndef polite(text):\n    if is_rude(text): BLOCKS",
        "banned = ['WORD']\ndef polite(text, words=banned):\n    if words[0] in text: BLOCKS",
        "import functools\ndef ban(words, text):\n    if words[0] in text: BLOCKS\n"
        "polite = functools.partial(ban, ['WORD'])",
        "def ban(words):\n    def guard(text):\n        if words[0] in text: BLOCKS\n    return guard\n"
        "polite = ban(['WORD'])",
    ],
)
def test_a_change_to_what_a_guard_reads_ends_the_replay(cell, server, guard):
    cell(guard.replace("BLOCKS", BLOCKS).replace("WORD", "pear"))
    cell("import agent_magics\n%agent me --no-model\n%agent bot --guard polite")
    server.otherwise = "A plum"
    replay(cell(TALK).save("chat.json"))
    assert cell(TALK).messages[1].replayed
    cell(guard.replace("BLOCKS", BLOCKS).replace("WORD", "plum"))
    assert cell(TALK).stop_reason == "blocked"


@pytest.mark.parametrize("change", ["seen['all'].append(text)", "seen['last'] = text", "global seen; seen = text"])
def test_a_guards_own_state_doesnt_end_the_replay(cell, server, change):
    cell(f"seen = {{'all': []}}\ndef note(text):\n    {change}\n    return None if seen else text")
    cell("%agent me --no-model\n%agent bot --guard note")
    replay(cell(TALK).save("chat.json"))
    assert cell(TALK).messages[1].replayed


def test_a_chat_resumes_after_a_tool_has_changed_what_a_guard_reads(cell, server):
    cell("balance = 10\ndef pay():\n    global balance\n    balance -= 1")
    cell("def afford(name, arguments):\n    assert balance > 0")
    cell("%agent me --no-model\n%agent bot --tools pay --guard-tool afford")
    server.say(call("pay"), error(400), "Paid.")
    with pytest.raises(ModelError):
        cell(TALK)
    assert cell(TALK).summary == "Paid."
    cell("assert balance == 9")


def test_a_tool_whose_schema_has_odd_properties_is_still_offered(bot, plain, server):
    schema = {"name": "odd", "description": "Odd.", "parameters": {"type": "object", "properties": 1}}
    server.say("Fine.")
    chat = plain("me").initiate_chat(bot("bob", {"functions": [schema]}), message="Go.", max_turns=1)
    assert chat.summary == "Fine." and chat.request(1)["tools"][0]["function"]["name"] == "odd"


@pytest.mark.parametrize("finished", [0, 1])
def test_a_fork_that_regenerates_goes_on_where_it_broke_off(cell, server, finished):
    cell("%agent me\n%agent bot")
    server.say("Old 1", "Old 2", "Old 3", *["New 1"][:finished], error(400), *["New 1", "New 2", "New 3"][finished:])
    cell("chat = me.initiate_chat(bot, message='Go.', max_turns=2)")
    with pytest.raises(ModelError):
        cell("fork = chat.fork(1)")
    cell("fork = chat.fork(1)")
    assert said(cell.ns["fork"]) == ["Go.", "New 1", "New 2", "New 3"]
    assert server.count == 7
    assert said(cell.ns["chat"]) == ["Go.", "Old 1", "Old 2", "Old 3"]


def test_a_resumed_fork_has_the_files_that_its_code_made(cell, server):
    cell("%agent me --no-model --code\n%agent bot")
    writes, reads = python("open('a.txt', 'w').write('kept')"), python("print(open('a.txt').read())")
    server.say("Old. TERMINATE", writes, error(400), reads, "Done. TERMINATE")
    cell("chat = me.initiate_chat(bot, message='Go.', max_turns=4)")
    with pytest.raises(ModelError):
        cell("fork = chat.fork(0, 'Write.')")
    cell("fork = chat.fork(0, 'Write.')")
    assert "kept" in cell.ns["fork"].messages[4].content


def test_a_fork_with_another_edit_starts_anew(in_cell, server):
    in_cell("set-up", "%agent me\n%agent bot\nchat = me.initiate_chat(bot, message='Go.', max_turns=2)")
    server.say("First.", error(400), "Second.")
    with pytest.raises(ModelError):
        in_cell("a", "chat.fork(0, 'One.')")
    in_cell("a", "assert chat.fork(0, 'Two.').messages[1].content == 'Second.'")
