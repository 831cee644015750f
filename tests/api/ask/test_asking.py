"""`%%ask`: its code, its conversation and To cell."""

import pytest

from agent_magics import ModelError, UsageError, ask, replay
from agent_magics.display import frontend
from tests.support.chats import python
from tests.support.kernel import Kernel
from tests.support.server import call, error

DATA = "import pandas as pd\nsales = pd.DataFrame({'region': ['N', 'S', 'N'], 'units': [1, 2, 4]})\nother = [7]"
TOTAL = python("print(sales.units.sum())")
ASK = "%%ask\nWhat is the total of `sales`?"


@pytest.fixture(autouse=True)
def data(cell):
    cell(DATA)


def outputs(chat):
    return [message.code.output.strip() for message in chat.messages if message.code]


def next_cell(cell):
    return cell.shell.rl_next_input.partition("\n\n")[2]


@pytest.mark.parametrize("source", [ASK, "%%ask --with sales\nTotal?", "%ask --with sales What's the \"total - (all?"])
def test_code_runs_on_a_named_variable_with_no_click(cell, server, person, source):
    server.say(TOTAL, "It is 7.")
    chat = cell(source)
    assert (outputs(chat), chat.summary, chat.stop_reason) == (["7"], "It is 7.", "answered")
    assert person.prompts == ()


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("best = sales.groupby('region').units.sum().idxmax()", "best = 'N'"),
        ("u = sales.units\nleast = int(u.min())\nmost = int(u.max())", "least = 1\nmost = 4"),
        ("n = len(sales)\nn += 1", "n = 4"),
        ("sales = sales[sales.units > 2]", "sales =\n  region  units\n2      N      4"),
        ("everything = sales.copy()\nprint(len(sales))\nmore = 1", "3"),
        ("sales['twice'] = sales.units * 2", ""),
        ("axes = sales.plot()", "[The user sees"),
    ],
)
def test_code_that_prints_nothing_shows_its_results(cell, server, code, shown):
    server.say(python(code), "Done.")
    (output,) = outputs(cell(ASK))
    assert output.startswith(shown) if "plot" in code else output == shown


def test_nothing_in_the_notebook_changes(cell, server):
    server.say(python("sales['units'] = 0\nfresh = 1\nprint(1)"), "Done.")
    before = set(cell.ns)
    cell(ASK)
    assert cell.ns["sales"].units.tolist() == [1, 2, 4]
    assert {name for name in set(cell.ns) - before if not name.startswith("_")} == {"last_chat"}


def test_for_another_variable_the_person_is_asked_once(cell, server, person):
    server.say(python("print(other)"), "Done.", python("print(other * 2)"), "Done.")
    person += [""]
    assert outputs(cell("%ask What else?")) + outputs(cell("%ask Twice?")) == ["[7]", "[7, 7]"]
    assert ["uses your other" in prompt for prompt in person.prompts] == [True]


def test_with_nobody_there_it_says_how_to_allow_it(cell, server):
    server.say(python("print(other)"))
    chat = cell(ASK)
    assert (outputs(chat), chat.stop_reason) == ([], "no_human")
    assert "--with other" in chat.error


def test_a_typed_answer_goes_to_the_model_and_allows_nothing(cell, server, person):
    server.say(python("print(other)"), "Fine.")
    person += ["Leave that alone."]
    assert outputs(cell(ASK)) == []
    assert server.seen().endswith("Leave that alone.")


def test_a_name_that_the_model_puts_in_backticks_is_not_allowed(cell, server):
    server.say("I use `other`.", python("print(other)"))
    cell("%ask Hello?")
    assert cell("%ask Go on").stop_reason == "no_human"


def test_code_cannot_reach_a_variable_by_a_trick(cell, server):
    server.say(python("print(globals().get('oth' + 'er'))"), "Done.")
    assert outputs(cell(ASK)) == ["None"]


def test_the_notebooks_imports_and_named_functions_work(cell, server):
    cell("from math import sqrt as root\nrate = 4\ndef scaled(x):\n    return root(x * rate)")
    server.say(python("print(scaled(9), pd.isna(1), np.int8(1))"), "Done.")
    assert outputs(cell("%ask What is `scaled(9)` at that `rate`?")) == ["6.0 False 1"]


def test_a_variable_that_cannot_be_copied_can_still_be_asked_about(cell):
    cell("import threading\nlock = threading.Lock()")
    assert cell("%ask What is `lock`?").stop_reason == "answered"


def test_with_no_isolation_each_block_needs_approval(cell, server, person, unisolated):
    server.say(TOTAL, TOTAL)
    person += [""]
    chat = cell(ASK)
    assert (outputs(chat), chat.stop_reason) == (["7"], "no_human")


def test_the_next_question_continues_until_new(cell, server):
    cell(ASK)
    server.say(TOTAL, "Done.")
    assert outputs(cell("%ask And now?")) == ["7"]
    server.say(TOTAL)
    assert cell("%ask --new And now?").stop_reason == "no_human"
    assert "What is the total" not in server.seen()


def test_a_cell_that_is_run_again_takes_the_place_of_its_question(cell, server):
    cell(ASK)
    cell(ASK)
    assert server.seen(0) == server.seen(1)


def test_a_later_block_finds_what_an_earlier_one_made_and_todays_data(cell, server):
    server.say(python("by_region = sales.groupby('region').units.sum()\nprint('first')"), "Done.")
    cell(ASK)
    cell("sales['units'] *= 10")
    server.say(python("print(by_region['N'])"), "Done.")
    assert outputs(cell("%ask And the north?")) == ["50"]


def test_to_cell_gives_the_last_revision_alone_and_without_looks(cell, server):
    first = "print(sales.columns)\nby = sales.groupby('region').units.sum()\nby.plot.bar()\nplt.show()"
    server.say(python("print(sales.head())"), python(first), "Drawn.")
    cell(ASK)
    server.say(python("print(by.nope)"), python("print(by.head())\nby.plot.barh()\nplt.close()"), "Turned.")
    cell("%ask Sideways, please")
    cell("%ask --to-cell")
    wanted = [
        "import matplotlib.pyplot as plt",
        "by = sales.groupby('region').units.sum()",
        "by.plot.barh()",
        "plt.close()",
    ]
    assert next_cell(cell).split("\n") == wanted
    assert len(server.requests) == 6


def test_an_agent_of_ones_own_answers_under_its_guards(cell, server):
    cell("def hide(text): return text.replace('7', 'seven')")
    cell("%%agent tutor --guard hide --code\nSpeak as a tutor.")
    server.say(TOTAL, "Done.")
    assert outputs(cell("%%ask tutor\nWhat is the total of `sales`?")) == ["seven"]
    cell("%ask Thanks")
    assert server.seen().startswith("Speak as a tutor.")


def test_it_replays_and_ends_where_the_data_differs(cell, server, new_kernel, capsys):
    server.say(TOTAL, "It is 7.")
    path = cell(ASK).save("chat.json")
    new_kernel(DATA)
    replay(path)
    assert [message.replayed for message in cell(ASK).messages[1:]] == [True, True, True]
    cell.ns["sales"].loc[0, "units"] = 3
    assert outputs(cell(ASK)) == ["9"]
    assert "Replay ends here" in capsys.readouterr().err


def test_a_recorded_yes_gives_no_variable_to_live_code(cell, server, person):
    server.say(python("print(other)"), "Done.")
    person += [""]
    replay(cell("%ask What else?").save("chat.json"))
    cell.ns["other"] = [8]
    assert outputs(cell("%ask --new What else?")) == []


def test_it_resumes_after_an_error_and_runs_no_code_twice(cell, server):
    server.say(python("import random\nprint(random.random())"), error(401), "Done.")
    with pytest.raises(ModelError) as raised:
        cell(ASK)
    assert outputs(cell(ASK)) == outputs(raised.value.result)
    assert len(server.requests) == 3


def test_a_fork_runs_its_own_code(cell, server):
    server.say(TOTAL, "It is 7.")
    assert outputs(cell(ASK).fork(1, python("print(sales.units.max())"))) == ["4"]


def test_the_budget_holds(cell, server):
    server.otherwise = TOTAL
    cell("%agent_config max_calls=2")
    assert cell(ASK).stop_reason == "budget"


def test_from_python(cell, server):
    server.say(TOTAL, "Done.")
    assert outputs(cell("from agent_magics import ask\nask('Total?', with_='sales', to_cell=True)")) == ["7"]
    assert next_cell(cell) == "print(sales.units.sum())"
    assert ask("And?") is cell.ns["last_chat"]


def test_a_question_inside_a_text_stays_text(cell, server):
    cell('note = """\n%ask Why so\n"""')
    assert (cell.ns["note"], server.requests) == ("\n%ask Why so\n", [])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("%ask", "There is no question"),
        ("%ask --with sale Total?", "Did you mean 'sales'"),
        ("%ask --wiht sales Total?", "Did you mean '--with'"),
        ("%%ask nobody\nHello?", "No agent named"),
        ("%%ask Why is it\nso?", "Write all of the question below"),
    ],
)
def test_mistakes(cell, source, message):
    with pytest.raises(UsageError, match=message):
        cell(source)


@pytest.mark.kernel
def test_an_error_from_before_the_extension_was_loaded_is_told_and_shown_folded(server):
    with Kernel() as kernel:
        kernel.finish(kernel.start("{}['gone']"))
        shown = kernel.run("%load_ext agent_magics", "%ask Why did that fail?").html
    assert "KeyError: 'gone'" in server.seen()
    assert shown.index("<details") < shown.index("KeyError")


@pytest.mark.parametrize(
    ("picked", "told"),
    [
        ("sales.region == 'n'", "[sandbox] No row of 'region' is 'n'. It is written 'N'."),
        ("sales.region.isin(['S', 'n '])", "[sandbox] No row of 'region' is 'n '. It is written 'N'."),
        ("sales.region.astype('category').ne('s')", "[sandbox] No row of 'region' is 's'. It is written 'S'."),
        ("sales.region == 'North'", "No row of 'region' is 'North'. Its values are 'N', 'S'."),
        ("sales.units == 'two'", "[sandbox] No row of 'units' is 'two'. Its values are 1, 2, 4."),
        ("sales.region == 'N'", ""),
        ("sales.units == 3", ""),
    ],
)
def test_a_wrong_guess_at_how_a_value_is_spelt_is_told(cell, server, picked, told):
    server.say(python(f"sales[{picked}];"), "Done.")
    assert outputs(cell(ASK)) == [told]


@pytest.mark.parametrize(
    ("code", "is_warned"),
    [
        ("sales = pd.DataFrame({'units': [5]})\nprint(sales.units.sum())", True),
        ("other = [1, 2]\nprint(other)", True),
        ("other = [7]\nprint(other)", False),
        ("sales = sales[sales.units > 1]\nprint(len(sales))", False),
    ],
)
def test_code_that_makes_up_the_notebooks_data_is_warned_of(cell, server, code, is_warned):
    server.say(python(code), "Done.")
    run = next(message.code for message in cell(ASK).messages if message.code)
    assert ("You replaced the real" in run.output, bool(run.hints)) == (is_warned, is_warned)


def test_a_hidden_file_gets_a_hint_that_asking_can_follow(cell, server, tmp_path):
    (tmp_path / "a.csv").write_text("x")
    server.say(python("open('a.csv')"), "Done.")
    (hint,) = next(message.code.hints for message in cell(ASK).messages if message.code)
    assert "Load the data in a cell" in hint


def test_a_long_banner_of_comment_signs_is_just_a_cell(cell, server):
    cell("#" * 80 + "\nx = 1")
    cell("%ask What is this?")
    assert "x = 1" in server.seen()


def test_an_earlier_questions_filter_stays_with_what_it_computed(cell, server):
    server.say(python("sales = sales[sales.region == 'N']\nnorth = sales.units.sum()"), "Done.")
    server.say(python("print(north, sales.units.sum())"), "Done.")
    cell(ASK)
    assert outputs(cell("%ask And of all?")) == ["5 7"]


def test_a_change_through_a_function_lasts_for_the_question(cell, server):
    server.say(python("def grow(table):\n    table['units'] *= 10\ngrow(sales)"), TOTAL, "Done.")
    assert outputs(cell(ASK))[-1] == "70"


@pytest.mark.parametrize(
    ("first", "revision", "is_empty"),
    [
        ("fig, ax = plt.subplots()\nax.bar(sales.index, sales.units)", "ax.set_title('Units')", False),
        ("fig, ax = plt.subplots()\nsales.units.plot(ax=ax)", "ax.set_title('Units')", False),
        ("plt.bar(sales.index, sales.units)", "plt.title('Units')", True),
    ],
)
def test_a_revised_chart_has_its_bars_or_the_model_is_told(cell, server, first, revision, is_empty):
    server.say(python(first), "Done.", python(revision), "Done.")
    cell(ASK)
    assert ("This chart is empty" in outputs(cell("%ask Add a title."))[0]) == is_empty


@pytest.mark.parametrize(
    "cells",
    [
        ["def fee(x): return x * 2", "import no_such_module\ndef fee(x): return x * 5"],
        ["rate = 2\ndef fee(x, by=rate): return x * by", "rate = 9"],
        ["def twice(x): return x * 2\nfee = twice"],
        ["import xml.dom.minidom\nfee = lambda x: x * len(xml.dom.minidom.parseString('<ab/>').firstChild.tagName)"],
        ["class fee:\n    def __new__(cls, x): return x * 2", "1 / 0\nclass fee: pass"],
    ],
)
def test_the_users_function_is_the_one_that_the_notebook_has(cell, server, person, cells):
    for source in cells:
        cell.shell.run_cell(source, store_history=True)
    server.say(python("print(fee(10))"), "Done.")
    person += [""]
    assert outputs(cell("%ask What is `fee` of 10?")) == ["20"]


def test_a_mistyped_option_leaves_the_conversation_as_it_was(cell, server):
    cell("%ask Remember this.")
    with pytest.raises(UsageError):
        cell("%ask --new --with sale Total?")
    cell("%ask And now?")
    assert "Remember this." in server.seen()


def test_only_the_results_of_the_models_own_code_are_shown(cell, server):
    first = "sales['twice'] = sales.units * 2\nby = sales.groupby('region').twice.sum()\nprint(by)"
    server.say(python(first), "Done.", python("best = by.idxmax()"), "Done.")
    cell(ASK)
    assert outputs(cell("%ask Which is best?")) == ["best = 'N'"]


@pytest.mark.parametrize(
    "draw",
    [
        "import numpy as np\nnp.random.seed(0)\nunused = np.random.rand()\nx = np.random.rand()",
        "x = sales.sample(40, replace=True).index.tolist()",
        "import random\ndef roll(): return random.random()\nunused = roll()\nx = roll()",
        "import random\nclass D:\n def roll(self): return random.random()\nd = D()\nunused = d.roll()\nx = d.roll()",
        "from numpy.random import normal\nunused = normal()\nx = normal()",
        "from random import random\nunused = random()\nx = random()",
        "import random\nx = list(range(40))\nrandom.shuffle(x)",
        "import polars as pl\nall = pl.Series(range(999))\nunused = all.sample(9)\nx = all.sample(9).to_list()",
        "import polars as pl\nx = pl.select(pl.int_range(20).shuffle()).to_series().to_list()",
        "import numpy as np\nrng = np.random.default_rng()\nunused = rng.random()\nx = rng.random()",
    ],
)
def test_a_later_block_and_its_cell_find_what_was_drawn_at_random(cell, server, capsys, draw):
    server.say(python(f"{draw}\nprint(x)"), python("print(x)"), "Done.", python("print(x)"), "Done.")
    drawn, *later = outputs(cell(ASK)) + outputs(cell("%ask --to-cell Again?"))
    assert later == [drawn, drawn]
    cell(next_cell(cell))
    assert capsys.readouterr().out.endswith(f"{drawn}\n")


def test_each_question_draws_anew_unless_it_sets_a_seed(cell, server):
    free, fixed = (python(f"import random\n{seed}print(random.random())") for seed in ("", "random.seed(1)\n"))
    server.say(free, free, fixed, "Done.")
    first, second, third = outputs(cell(ASK))
    assert (first != second, third) == (True, "0.13436424411240122")


def test_a_cell_that_is_run_again_without_with_takes_its_permission_back(cell, server, monkeypatch):
    monkeypatch.setattr(frontend, "cell_id", lambda: "the same")
    server.say(python("print(other)"), "Done.", python("print(other)"))
    assert outputs(cell("%%ask --with other\nWhat is it?")) == ["[7]"]
    assert cell("%%ask\nWhat is it?").stop_reason == "no_human"


def test_a_word_in_a_variable_named_token_can_be_asked_about(cell, server):
    cell("for token in ['flu', 'covid-19']: pass\nwords = ['covid-19', 'flu']")
    server.say(python("print(words.count('covid-19'))"), "Done.")
    assert outputs(cell("%ask How often is covid-19 in `words`?")) == ["1"]
    assert "How often is covid-19" in server.seen(0)


def test_a_secret_is_hidden_from_a_question_and_not_from_later_chats(cell, server):
    cell.ns["secret"] = "the eagle lands at dawn"
    server.say(python("print(secret)"), "Done.")
    assert outputs(cell("%ask What is `secret`?")) == ["[key hidden]"]
    cell("%agent me --no-model\n%agent keeper")
    cell("%%initiate_chat me keeper --max-turns 1\nKeep this: {{secret}}")
    assert server.seen().endswith("Keep this: the eagle lands at dawn")


def test_a_generator_goes_on_from_its_last_draw(cell, server):
    first = "import numpy as np\nrng = np.random.default_rng()\nx = rng.normal()\nprint(x)"
    server.say(python(first), python("print(rng.normal())"), "Done.")
    assert len(set(outputs(cell(ASK)))) == 2


def test_a_live_question_finds_what_a_replayed_one_drew(cell, server, new_kernel):
    server.say(python("import random\nx = random.random()\nprint(x)"), "Done.", python("print(x)"), "Done.")
    path = (first := cell(ASK)).save("chat.json")
    new_kernel(DATA)
    replay(path)
    assert cell(ASK).messages[-1].replayed
    assert outputs(cell("%ask Again?")) == outputs(first)


def test_a_function_that_is_called_again_draws_anew(cell, server):
    first = "import random\ndef roll(): return random.random()\nprint(roll())"
    server.say(python(first), python("print(roll())"), python("print(roll())"), "Done.")
    assert len(set(outputs(cell(ASK)))) == 3


def test_a_follow_up_may_need_the_notebooks_own_import(cell, server):
    cell("import random")
    server.say(python("x = list(range(40))\nrandom.shuffle(x)\nprint(x)"), "Done.", python("print(x)"), "Done.")
    assert outputs(cell(ASK)) == outputs(cell("%ask Again?"))


def test_a_word_in_a_variable_named_token_stays_in_the_users_function(cell, server):
    cell("token = 'covid-19'\nwords = ['covid-19', 'flu']\ndef hits(words): return words.count('covid-19')")
    server.say(python("print(hits(words))"), "Done.")
    assert outputs(cell("%ask What are the `hits` of `words`?")) == ["1"]


def test_a_secret_is_hidden_from_tools_results_and_once_its_variable_is_gone(cell, server):
    cell.ns["token"] = cell.ns["copy"] = "0123456789abcdef0123"
    cell("def peek() -> str: return copy\n%agent spy --tools peek")
    server.say(call("peek"), "Done.", call("peek"), "Done.")
    cell("%%ask spy\nLook.")
    cell("del token")
    assert cell("%ask Again.").tool_calls[0].result == "[key hidden]"
    assert cell.ns["copy"] not in str(server.requests)
