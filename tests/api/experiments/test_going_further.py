"""`--expect`, varied tools and guards, items, selections, disagreements and a saved report."""

import json
from decimal import Decimal
from pathlib import Path

import pandas
import pytest
from sklearn.metrics import confusion_matrix, f1_score

from agent_magics import UsageError, current_item, load, replay, run_experiment
from tests.support.server import call, text_of

SAID = ["Spam.", " ham ", "HAM", "spam", "no idea", "eggs"]
TRUTH = ["spam", "ham", "spam", "spam", "ham", "eggs"]
EACH = "%%initiate_chat me bot --max-turns 1 --each mails"


@pytest.fixture(autouse=True)
def mails(cell, server):
    table = {"said": SAID, "truth": TRUTH, "owner": [f"private-{row}" for row in range(6)]}
    cell.ns["mails"] = pandas.DataFrame(table, index=range(10, 16))
    cell("%agent me --no-model\n%agent bot")
    server.otherwise = lambda body: text_of(body["messages"][-1]["content"]).rpartition(":")[2]


@pytest.fixture
def results(cell):
    return cell(f"{EACH} --expect truth -o results\nSay:{{{{item.said}}}}")


class TestExpect:
    def test_it_ignores_case_spaces_and_a_full_stop(self, results):
        assert results.to_dataframe().correct.tolist() == [True, True, False, True, False, True]

    def test_f1_and_the_matrix_are_scikit_learns(self, results):
        report, labels = results.report(), ["eggs", "ham", "spam"]
        given = [said.strip(" .").lower() for said in SAID]
        assert report.table.f1[0] == pytest.approx(f1_score(TRUTH, given, labels=labels, average="macro"))
        assert report.confusion[labels].values.tolist() == confusion_matrix(TRUTH, given, labels=labels).tolist()
        assert report.confusion.loc["ham", "(other)"] == 1

    def test_a_field_is_compared_with_a_column_that_has_gaps(self, cell, server):
        cell(
            "import pydantic\nclass Rating(pydantic.BaseModel):\n    why: str\n    stars: int\n"
            "%agent bot --schema Rating"
        )
        cell.ns["mails"] = pandas.DataFrame({"said": [5, 4, 3], "truth": [5, 3, None]})
        server.otherwise = lambda body: json.dumps({"why": "", "stars": int(body["messages"][-1]["content"])})
        table = cell(f"{EACH} --expect stars=truth\n{{{{item.said}}}}").to_dataframe()
        assert table.correct.tolist() == [True, False, pandas.NA]
        with pytest.raises(UsageError, match="Write --expect FIELD=truth"):
            cell(f"{EACH} --expect truth\n{{{{item.said}}}}")

    def test_a_reply_that_a_guard_has_replaced_is_a_wrong_label(self, cell, server):
        cell(
            "import pydantic\nclass Mail(pydantic.BaseModel):\n    kind: str\n"
            "def no_ham(text): return 'Withheld.' if 'ham' in text else None\n%agent bot --schema Mail --guard no_ham"
        )
        server.otherwise = lambda body: json.dumps({"kind": body["messages"][-1]["content"]})
        report = cell(f"{EACH} --expect kind=truth\n{{{{item.truth}}}}").report()
        assert (report.table.f1[0], report.confusion.loc["ham", "(other)"]) == (pytest.approx(2 / 3), 2)

    def test_the_answers_to_sums_are_no_labels(self, cell):
        cell.ns["mails"] = [{"said": "12.0", "truth": 12}, {"said": "13", "truth": 14}]
        report = cell(f"{EACH} --expect truth\n{{{{item.said}}}}").report()
        assert (report.table.correct[0], report.confusion) == (0.5, None)

    def test_a_failures_card_shows_what_was_sent_and_expected_and_no_other_column(self, results):
        page = results.report().save("report.html").read_text()
        assert "expected truth: </span>ham" in page
        assert "said: </span>no idea" in page
        assert "private-" not in page

    def test_a_saved_batch_gives_the_same_report_and_its_fork_is_scored(self, results):
        loaded = load(results.save("all.json"))
        assert loaded.report().table.f1[0] == results.report().table.f1[0]
        assert loaded[2].fork(1, "spam").scores == {"correct": True}

    def test_it_replays(self, cell, results, server):
        replay(results.save("all.json"))
        server.requests.clear()
        again = cell(f"{EACH} --expect truth\nSay:{{{{item.said}}}}")
        assert ([chat.scores for chat in again], server.requests) == ([chat.scores for chat in results], [])

    @pytest.mark.parametrize(
        ("line", "message"),
        [(f"{EACH} --expect truht", "Did you mean 'truth'"), ("%%initiate_chat me bot --expect truth", "Add --each")],
    )
    def test_mistakes_are_named_before_any_call(self, cell, server, line, message):
        with pytest.raises(UsageError, match=message):
            cell(f"{line}\nGo.")
        assert server.requests == []


class TestSelections:
    def test_a_result_has_its_item(self, results):
        assert results[1].item == {"said": " ham ", "truth": "ham", "owner": "private-1"}
        assert load(results.save("all.json"))[1].item == results[1].item

    def test_a_mask_selects(self, results):
        table = results.to_dataframe()
        assert list(results[~table.correct]) == list(results[(~table.correct).tolist()]) == [results[2], results[4]]

    @pytest.mark.parametrize(
        "mask", [lambda table: [True], lambda table: table.sort_values("said").correct, lambda table: table.turns]
    )
    def test_a_mask_that_does_not_fit_is_refused(self, results, mask):
        with pytest.raises(UsageError, match="selection"):
            results[mask(results.to_dataframe())]

    def test_results_stand_for_their_items_once_each(self, cell):
        cell(f"{EACH} --expect truth --repeat 2 -o first\nSay:{{{{item.said}}}}")
        cell("wrong = first.failures")
        again = cell("%%initiate_chat me bot --max-turns 1 --each wrong --expect truth\nSay:{{item.truth}}")
        assert again.to_dataframe().correct.to_dict() == {12: True, 14: True}


class TestVariedFunctions:
    @pytest.fixture(autouse=True)
    def functions(self, cell, server):
        cell(
            "from agent_magics import Blocked, current_item\n"
            "def look() -> str: return current_item()['truth']\n"
            "def guess() -> str: return 'ham'\n"
            "def loud(text): return text.upper()\n"
            "def no_spam(name, arguments):\n    if current_item()['truth'] == 'spam': raise Blocked('No.')"
        )

        def reply(body):
            last = body["messages"][-1]
            return (
                call(body["tools"][0]["function"]["name"])
                if "tools" in body and last["role"] == "user"
                else last["content"]
            )

        server.otherwise = reply

    def test_tools(self, cell, capsys):
        results = cell(f"{EACH} --limit 2 --vary bot.tools=none,look,guess+look --expect truth\nWell?")
        table = results.to_dataframe()
        assert table["bot.tools"].tolist() == ["none", "look", "guess+look"] * 2
        assert table.tools.tolist() == [[], ["look"], ["guess"]] * 2
        assert table.correct.tolist() == [False, True, False, False, True, True]
        assert table.note.isna().all()
        assert "Note:" not in capsys.readouterr().err
        assert cell.ns["bot"].tool_names == []

    @pytest.mark.parametrize("option", ["guard", "guard-input"])
    def test_none_takes_the_agents_own_guard_away(self, cell, option):
        cell(f"%agent bot --{option} loud")
        results = cell(f"%%initiate_chat me bot --max-turns 1 --vary bot.{option}=none,loud\nhello")
        assert [chat.summary for chat in results] == ["hello", "HELLO"]
        assert [chat.fork(1).summary for chat in results] == ["hello", "HELLO"]

    def test_tool_guards_see_their_item_and_replay(self, cell, server):
        source = f"{EACH} --limit 2 --vary bot.guard-tool=none,no_spam --expect truth\nAbout {{{{item.said}}}}?"
        cell("%agent bot --tools look")
        replay(cell(source).save("all.json"))
        server.requests.clear()
        assert cell(source).to_dataframe().correct.tolist() == [True, False, True, True]
        assert server.requests == []

    def test_confirm_may_name_a_tool_that_one_version_lacks(self, cell):
        cell("%agent bot --tools look --confirm look")
        results = cell(f'{EACH} --limit 1 --vary bot.tools=none,look --answer ""\nWell?')
        assert [chat.summary for chat in results] == ["Well?", "spam"]

    def test_from_python(self, cell):
        me, bot, look, mails = map(cell.ns.get, ["me", "bot", "look", "mails"])
        vary = {(bot, "tools"): [None, look]}
        results = run_experiment(me, bot, "Well?", each=mails, limit=1, vary=vary, expect="truth", max_turns=1)
        assert results.to_dataframe().set_index("bot.tools").correct.to_dict() == {"none": False, "look": True}
        assert current_item() is None

    def test_disagreements(self, cell):
        table = cell(f"{EACH} --limit 3 --vary bot.tools=look,guess --expect truth\nWell?").disagreements()
        assert table.index.tolist() == [10, 12]
        assert table.loc[10].tolist() == ["Spam.", "spam", "private-0", "spam", "ham", True, False]

    def test_no_disagreement_gives_an_empty_table_and_one_version_an_error(self, cell, results):
        assert cell(f"{EACH} --vary bot.temperature=0,1\nWell?").disagreements().empty
        with pytest.raises(UsageError, match="only one version"):
            results.disagreements()


@pytest.mark.parametrize(("name", "start"), [("r.html", b"<!doctype"), ("r.PNG", b"\x89PNG"), ("a/r.pdf", b"%PDF")])
def test_a_report_is_saved(cell, name, start):
    cell("style = ['$\\\\frac{', 'b']")
    report = cell(f"{EACH} --vary style --expect truth\n{{{{style}}}}:{{{{item.said}}}}").report()
    report.save(name)
    assert Path(name).read_bytes().startswith(start)


def test_the_figure_plots_the_tables_numbers(results):
    report = results.report()
    assert list(report.figure.axes[0].lines[0].get_xdata()) == report.table.correct.tolist()
    with pytest.raises(UsageError, match=r"\.html, \.png or \.pdf"):
        report.save("report.docx")


def test_a_mask_of_a_shuffled_table_that_was_sorted_is_refused(cell):
    cell("mails = mails.head(3).set_axis([2, 0, 1])")
    results = cell(f"{EACH}\nSay:{{{{item.said}}}}")
    table = results.to_dataframe()
    assert [one.item["said"] for one in results[table.said == "HAM"]] == ["HAM"]
    with pytest.raises(UsageError, match="another order"):
        results[table.sort_index().said == "HAM"]


@pytest.mark.parametrize(("said", "truth"), [("2020-01-02", pandas.Timestamp("2020-01-02")), ("1.5", Decimal("1.50"))])
def test_dates_and_decimals_are_compared_by_value(cell, said, truth):
    cell.ns["mails"] = pandas.DataFrame({"said": [said, "3"], "truth": [truth, truth]})
    assert cell(f"{EACH} --expect truth\nSay:{{{{item.said}}}}").to_dataframe().correct.tolist() == [True, False]
