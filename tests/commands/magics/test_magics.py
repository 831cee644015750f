import subprocess
import sys

import pytest
from IPython.core.completer import provisionalcompleter

from agent_magics import UsageError, configure
from agent_magics.api.session import the_session
from tests.support.chats import python, said, speakers
from tests.support.server import error


@pytest.fixture(autouse=True)
def agents(cell):
    cell("%agent poet\n%agent critic\n%agent third")


def test_a_first_notebook(cell, server):
    cell("topic = 'rain'")
    cell('%%agent poet --name "The Poet" --temperature 0.5 --max-tokens 9\nYou write about {{topic}}.')
    cell("topic = 'snow'")
    result = cell("%%initiate_chat critic poet --max-turns 2 --summary reflect -o workshop\nYour best.")
    assert result is cell.ns["workshop"] and result.summary == "reply 4" and speakers(result)[1] == "The Poet"
    first = server.requests[0]
    assert server.seen(0).startswith("You write about snow.") and (first["temperature"], first["max_tokens"]) == (
        0.5,
        9,
    )


def test_the_body_arrives_as_typed(cell, server):
    body = '>>> f(1)\n... {"a": {"b": 1}} costs $topic, \\frac{{1}}{2} {topic} (unclosed\n  indented?'
    cell("topic = 'x'")
    assert said(cell(f"# a comment\n%%initiate_chat critic poet --max-turns 1\n{body}"))[0] == body
    assert said(cell("%%initiate_chat critic poet --max-turns 1 --raw\n{{topic}}"))[0] == "{{topic}}"


def test_values_go_in_whole_and_once(cell):
    cell("import numpy, pandas\nt = pandas.DataFrame({'x': range(100)}); d = {'k': ['{{t}}']}; a = numpy.arange(2000)")
    opening = said(cell("%%initiate_chat critic poet --max-turns 1\n{{d['k'][0]}}|{{ t }}|{{a}}"))[0]
    assert opening.split("|") == ["{{t}}", "\n".join(["x", *map(str, range(100))]), str(list(range(2000)))]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("%%initiate_chat critic peot\nHi", "No agent named 'peot'. Did you mean 'poet'?"),
        ("%%initiate_chat critic poet --max-turn 2\nHi", "Did you mean '--max-turns'"),
        ("%%initiate_chat critic poet --max-turns two\nHi", "whole number"),
        ("%%initiate_chat critic poet\n{{nope}}", "no variable named 'nope'"),
        ("%%initiate_chat critic poet\n{{poet.nam}}", "Did you mean 'name'"),
        ("%%initiate_chat critic poet\n{{len(big)}}", "can't be computed"),
        ("%%initiate_chat critic poet\n{{big}}", "too large"),
        ("%%initiate_chat critic poet --continue\nHi", "said nothing"),
        ("%%initiate_chat critic critic\nHi", "named twice"),
        ("%%initiate_chat critic big\nHi", "not an agent"),
        ("%%initiate_chat critic poet --summary best\nHi", "last, reflect, none"),
        ("%%initiate_chats\nHi", "--- SENDER RECIPIENT"),
        ("%%initiate_chats\n--- critic poet\nHi\n--- critic peot\nHi", "Section 2: No agent"),
        ("%%agent", "one name"),
        ("%agent my-poet", "--name"),
        ('%agent a --name "x', "never closed"),
        ("%agent a --user --see", "needs a model"),
        ("%agent a --tools big", "must be a function"),
        ("%agent a --schema big", "pydantic model"),
        ("%agent a --work-dir ~", "home folder"),
        ("%agent_config modle=x", "Did you mean 'model'"),
        ("%agent_config budget=lots", "amount in dollars"),
        ("%agent_replay missing.json", "no file"),
        ("%agent_alias langchain", "autogen or agentscope"),
    ],
)
def test_a_mistake_is_one_line_and_calls_no_model(cell, server, source, cause):
    cell("big = 'x' * 200_001")
    with pytest.raises(UsageError) as failure:
        cell(source)
    [line] = failure.value._render_traceback_()
    assert cause in line and "\n" not in line and server.count == 0


def test_running_agent_again_updates_it_in_place(cell, server):
    poet = cell.ns["poet"]
    cell("import agent_magics\nagent_magics.register_function(lambda: 1, caller=poet, executor=critic, name='one')")
    cell("%%initiate_chat critic poet --max-turns 1\nHi")
    cell("%%agent poet --stop-on bye\nNew.")
    assert cell.ns["poet"] is poet and poet.system_message == "New." and len(poet.llm_config["tools"]) == 1
    assert len(poet.chat_messages[cell.ns["critic"]]) == 2


def test_stop_on_ignores_case_apostrophes_and_the_opening(cell, server):
    server.say("Hello.", "THAT’S a wrap!")
    cell('%agent poet --stop-on "That\'s a wrap"')
    result = cell("%%initiate_chat poet critic\nSay that's a wrap at the end.")
    assert (result.stop_reason, len(result.messages)) == ("stop_message", 3)


def test_default_limits(cell, person):
    assert len(cell("%%initiate_chat critic poet\nGo.").messages) == 20
    person += [f"Answer {number}" for number in range(12)]
    assert cell("%%initiate_chat poet\nGo.").stop_reason == "no_human" and not person
    assert len(cell("%%initiate_chat critic poet --max-turns 110 --silent\nGo.").messages) == 220
    cell('%agent critic --no-model --max-replies 1 --auto-reply "More"')
    assert said(cell("%%initiate_chat critic poet\nGo."))[2::2] == ["More"]


def test_the_line_form_asks_for_the_opening(cell):
    assert said(cell('%initiate_chat critic poet --max-turns 1 --answer "Typed." --carryover A --carryover B'))[0] == (
        "Typed.\nContext: \nA\nB"
    )


def test_running_the_latest_continue_cell_again_replaces_its_turns(cell, server):
    cell("%%initiate_chat critic poet --max-turns 1\nFirst.")
    more = "%%initiate_chat critic poet --continue --max-turns 1\nMore."
    assert [len(cell(source).chat_history) for source in (more, more, more + "!", more)] == [4, 4, 6, 8]


def test_data_in_and_out(cell, server, tmp_path):
    (tmp_path / "in.csv").write_text("city,size\n")
    cell("import pandas\nsales = pandas.DataFrame({'revenue': [1, 2]})\nkept = 'mine'")
    cell("%agent coder --assistant --share sales --files in.csv --get total,absent --stateful")
    server.say(python("part = sales * len(open('in.csv').read())"), python("total = part.sum(); kept = 0"), "TERMINATE")
    result = cell('%%initiate_chat coder --answer "" --answer "" --answer ""\nAdd up.')
    assert cell.ns["total"].revenue == 30 and cell.ns["kept"] == "mine" and result.files == []
    assert "`sales` is already loaded (pandas DataFrame, 2 rows, columns revenue (int64)" in server.seen(
        0
    ) and "city,size" in server.seen(0)


def test_each_cell_starts_in_an_empty_folder_unless_it_continues(cell, tmp_path):
    cell("%agent sender --no-model\n%agent runner --no-model --code")
    count = python("import os; open(str(len(os.listdir())), 'w').close(); len(os.listdir())")
    flags = ("", "", "--continue")
    assert [cell(f"%%initiate_chat sender runner --max-turns 1 {flag}\n{count}").summary[-2] for flag in flags] == list(
        "112"
    )
    cell("%agent runner --no-model --work-dir kept")
    assert cell(f"%%initiate_chat sender runner --max-turns 1\n{count}").files == [tmp_path / "kept" / "0"]


def test_a_sequence(cell):
    cell("def compute(sender, recipient, context): return f\"{context['k']} {context['carryover']}\"")
    results = cell("""%%initiate_chats --max-turns 1
--- critic poet
One
---
```
--- not a section
```
--- critic third --carryover "Own."
Two
--- critic poet --no-carryover
Three
--- critic poet --message compute --context k=v""")
    assert [said(result)[0] for result in results] == [
        "One\n---\n```\n--- not a section\n```",
        "Two\nContext: \nOwn.\nreply 1",
        "Three",
        "v ['reply 1', 'reply 2', 'reply 3']",
    ]


def test_a_failed_sequence_leaves_its_results(cell, server):
    server.say("One.", error(401))
    with pytest.raises(Exception, match="401"):
        cell("%%initiate_chats --max-turns 1 -o kept\n--- critic poet\nA\n--- critic poet\nB")
    assert [result.summary for result in cell.ns["kept"]] == ["One.", "B\nContext: \nOne."]


def test_a_group_and_going_on_with_it(cell):
    assert speakers(cell("%%initiate_chat critic poet third --max-turns 2\nGo.")) == ["critic", "poet", "third"] * 2
    result = cell("%%initiate_chat poet critic third --max-turns 1 --continue")
    assert speakers(result) == ["poet", "critic", "third"] and len(result.chat_history) == 9


def test_in_a_group_the_newest_code_runs_once(cell, server):
    cell("%agent runner --no-model --code")
    server.say(python("print('ran')"), "Looks fine.", "No code.", "None here.")
    result = cell("%%initiate_chat runner poet critic --max-turns 3\nGo.")
    assert said(result)[3].endswith("ran\n") and said(result)[6] == ""


def test_a_hub(cell, server, capsys):
    result = cell("%%msghub poet critic --rounds 2\nTopic.")
    assert speakers(result) == ["host", "poet", "critic", "poet", "critic"]
    assert " · 2 turns · " in capsys.readouterr().out
    assert server.seen().endswith("<history>\nhost: Topic.\npoet: reply 1\ncritic: reply 2\npoet: reply 3\n</history>")
    result = cell("%%msghub poet critic --parallel --continue")
    assert speakers(result) == ["poet", "critic"] and "reply 4" in server.seen()
    assert result.prompt(0)[1] == result.prompt(1)[1]


def test_settings_in_each_of_three_ways(cell, monkeypatch, capsys):
    monkeypatch.setenv("AGENT_MAGICS_INPUT", "prompt")
    configure(network=True)
    cell("%agent_config budget = $0.50 max_calls=7")
    settings = the_session().settings
    assert [settings.get(key) for key in ("input", "network", "budget", "max_calls")] == ["prompt", "on", 0.5, 7]
    cell("%agent_config\n%agent_config budget=")
    assert "AGENT_MAGICS_INPUT" in capsys.readouterr().out and settings.get("budget") == 1


def test_the_table_of_agents(cell, capsys):
    cell("%%initiate_chat critic poet --max-turns 1 --silent\nGo.")
    capsys.readouterr()
    cell("%agents")
    assert capsys.readouterr().out.splitlines()[1].split() == ["poet", "poet", "m", "1", "12", "unknown"]


def test_help_and_completion(cell, capsys):
    cell("%initiate_chats --help")
    assert "--no-carryover" in capsys.readouterr().out and "--stop-on" in cell.shell.object_inspect_text("%%agent")
    for typed, offered in (("%%initiate_chat critic po", "poet"), ("%%agent a --max-r", "--max-replies")):
        with provisionalcompleter():
            found = cell.shell.Completer.completions(typed, len(typed))
            assert any((typed[: one.start] + one.text).endswith(f" {offered}") for one in found)


def test_loading_and_defining_import_nothing_heavy():
    program = """
import sys, IPython
IPython.InteractiveShell.instance().run_cell("%load_ext agent_magics\\n%agent a --assistant --code").raise_error()
heavy = {"openai", "pydantic", "ipywidgets", "markdown_it", "numpy", "nbformat", "psutil"}
heavy |= {"agent_magics.tools.commands"}
print(heavy & sys.modules.keys())"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith("set()\n")


def test_a_loop_of_continues_keeps_all_its_turns_and_a_rerun_replaces_them_all(cell):
    cell("%%initiate_chat critic poet --max-turns 1\nFirst.")
    loop = "for _ in 'abc':\n    %initiate_chat critic poet --continue --max-turns 1"
    assert [len(cell(loop).chat_history) for _ in range(2)] == [8, 8]
    sections = "%%initiate_chats\n--- critic poet --continue --max-turns 1\nMore."
    assert [len(cell(sections)[0].chat_history) for _ in range(2)] == [10, 10]


@pytest.mark.parametrize("second", ["critic third --continue", "critic poet --summary len"])
def test_every_section_is_checked_before_the_first_call(cell, server, second):
    cell("len = len")
    with pytest.raises(UsageError, match="Section 2"):
        cell(f"%%initiate_chats\n--- critic poet\nA\n--- {second}\nB")
    assert server.count == 0


def test_a_parallel_round_is_kept_whoever_ends_it(cell, server):
    cell("%agent me --user")
    assert speakers(cell("%%msghub me poet critic --parallel\nGo.")) == ["host", "poet", "critic"]
    cell("%%agent poet\nStop.")
    server.otherwise = lambda body: "TERMINATE" if "Stop." in str(body) else "More."
    assert len(cell("%%msghub poet critic --parallel --rounds 3\nGo.").messages) == 3


@pytest.mark.parametrize(
    ("source", "hint"),
    [
        ("x = 1\n%%agent bob\nYou are Bob.", "%%agent must be the first line"),
        ("%load_ext agent_magics\n\n%%initiate_chat a b\nIt's late.", "%%initiate_chat must be the first line"),
        ("x = 1\n%%msghub a b", "%%msghub must be the first line"),
        ("\n\n%agent bob\nYou are Bob.", "start a cell with %%agent instead"),
        ("x = = 1\n%agent bob", ""),
        ("%agents\nx = = 1", ""),
        ("%agent bob\n1 / 0", ""),
        ("text = '''\n%%agent bob\n'''", ""),
    ],
)
def test_a_misplaced_cell_magic_is_explained(cell, capsys, source, hint):
    cell("%reload_ext agent_magics")
    cell.shell.run_cell(source)
    hints = [line for line in capsys.readouterr().err.splitlines() if line.startswith(("%%", "If the"))]
    assert [hint in line for line in hints] == [True] * bool(hint)


def test_an_agent_says_when_it_replaces_another_kind_of_value(cell, capsys):
    cell("sales = [1]\n%agent sales\n%agent sales")
    assert capsys.readouterr().out.count("sales was a ") == 1


@pytest.mark.parametrize(("names", "prompt"), [("poet", "Reply to poet"), ("me poet", "Reply as me to poet")])
def test_the_person_is_named_only_when_they_answer_for_an_agent(cell, person, names, prompt):
    cell("%agent me --user")
    cell(f"%%initiate_chat {names}\nGo.")
    assert person.prompts[0].strip().startswith(f"{prompt} (")


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_the_model_is_told_that_a_table_is_not_utf_8(cell, server, tmp_path, encoding):
    (tmp_path / "prix.csv").write_text("année,coût\n2026,3\n", encoding=encoding)
    cell("%agent coder\n%agent runner --no-model --files prix.csv")
    cell("%%initiate_chat runner coder --max-turns 1\nGo.")
    assert "isn't UTF-8" in server.seen() and "ann" not in server.seen()
