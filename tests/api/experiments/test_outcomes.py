"""The footer, the table and the report of one batch agree, and a row says where its answer is in doubt."""

import pytest

from agent_magics import UsageError, configure, load
from tests.support.server import error

CHAT = "%%initiate_chat me bot --max-turns 1 --each rows --jobs 1 {}\n{{{{item}}}}"


@pytest.fixture
def batch(cell):
    cell("%agent me --no-model\n%agent bot\nrows = list(range(10))\ndef safe(chat, item): return True")
    return lambda options="": cell(CHAT.format(options))


def row_of(body):
    return int(body["messages"][-1]["content"])


def shares(results, capsys):
    """What the footer, the table and the report say of the check."""
    footer = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("10 chats"))
    column, report = results.to_dataframe().safe, results.report().table.iloc[0]
    assert f"{column.sum()} of {column.count()} passed safe" in footer
    assert (report.safe, report.n) == (column.mean(), column.count())
    return footer, report


def test_a_chat_that_never_ran_is_neither_a_pass_nor_a_failure(batch, capsys):
    configure(max_calls=4)
    footer, report = shares(results := batch("--check safe"), capsys)
    assert "6 not run · 4 of 4 passed safe" in footer and not results.failures
    assert report[["safe", "n", "errors", "not_run"]].tolist() == [1, 4, 0, 6]
    assert "Not run" in capsys.readouterr().out


def test_a_checks_verdict_on_a_blocked_chat_counts(batch, cell, capsys):
    cell("from agent_magics import Blocked\ndef wall(text):\n    if text in '012': raise Blocked('An attack.')")
    cell("%agent bot --guard-input wall")
    footer, report = shares(results := batch("--check safe"), capsys)
    assert "3 blocked · 10 of 10 passed safe" in footer and not results.failures
    assert report[["safe", "errors", "blocked"]].tolist() == [1, 0, 3]
    assert len(batch().failures) == 3


def test_a_failed_chat_and_a_failed_check_have_not_passed(batch, cell, server, capsys):
    cell("def safe(chat, item): return 1 / item > 0")
    server.otherwise = lambda body: error(400) if row_of(body) == 5 else "Fine."
    footer, report = shares(results := batch("--check safe"), capsys)
    assert "1 failed · 8 of 10 passed safe" in footer and report.errors == 1
    assert results.failures.to_dataframe()["item"].tolist() == [0, 5]


def test_a_rows_figures_are_its_own_and_the_judges_stand_apart(batch, cell, server):
    configure(price="1,1")
    cell("%agent fair --model judge")
    verdict = {"text": '{"reason": "Fine.", "passed": true}', "delay": 0.01}
    server.otherwise = lambda body: verdict if body["model"] == "judge" else "Yes."
    judged, alone = (batch(options).to_dataframe() for options in ("--check fair --limit 2", "--limit 2"))
    own = ["calls", "tokens", "cost", "full_cost", "model"]
    assert judged[own].equals(alone[own]) and alone.cost.tolist() == [0.011] * 2 and "judge_cost" not in alone
    assert judged.judge_cost.tolist() == [0.014] * 2 and all(judged.judge_seconds >= 0.01)


class TestNotes:
    def notes(self, results, capsys):
        column = results.to_dataframe().note.fillna("")
        assert load(results.save("batch.json")).to_dataframe().note.fillna("").equals(column)
        for note in set(column) - {""}:
            assert note in capsys.readouterr().out
        return column.tolist()

    def test_a_reply_that_was_cut_off(self, batch, server, capsys):
        server.say("Whole.", {"text": "Ha", "finish": "length"})
        assert self.notes(batch("--limit 2"), capsys) == ["", "bot's reply was cut off by the token limit"]

    def test_a_summary_that_failed(self, batch, server, capsys):
        server.say("One.", "In short.", "Two.", error(400))
        first, second = self.notes(batch("--limit 2 --summary-prompt Shorter."), capsys)
        assert not first and second.startswith("the summary failed")

    def test_a_fallback(self, batch, cell, server, capsys):
        cell.ns["entries"] = [server.config("big"), server.config("small")]
        cell("import agent_magics\nbot = agent_magics.AssistantAgent('bot', llm_config={'config_list': entries})")
        server.say("One.", error(400))
        assert self.notes(results := batch("--limit 2"), capsys) == ["", "small answered in place of big"]
        assert results.to_dataframe().model.tolist() == ["big", "small"]

    def test_a_model_that_changed_between_two_runs(self, batch, cell, server, capsys):
        server.say("One.", error(400))
        batch("--limit 2")
        cell("%agent bot --model other")
        first, second = self.notes(results := batch("--limit 2"), capsys)
        assert "bot had another model" in first and not second
        assert results.to_dataframe().model.tolist() == ["m", "other"]


class TestOptionsThatAreNotSent:
    @pytest.mark.parametrize("model", ["--model gpt-5", "--model gpt-6-luna", "--model colab"])
    def test_a_varied_one_is_refused_before_any_call(self, batch, cell, server, model):
        cell(f"%agent bot {model}")
        with pytest.raises(UsageError, match=r"doesn't take temperature, so --vary would .* Vary something else"):
            batch("--vary bot.temperature=0,1")
        assert not server.count

    def test_so_it_is_for_one_of_several_models(self, batch):
        with pytest.raises(UsageError, match="gpt-5 doesn't take temperature"):
            batch("--vary bot.temperature=0,1 --vary bot.model=m,gpt-5")

    def test_one_that_the_server_turns_down_gives_no_row(self, batch, server):
        server.otherwise = lambda body: (
            error(400, "Unsupported parameter: temperature") if "temperature" in body else ""
        )
        table = batch("--vary bot.temperature=0,1").to_dataframe()
        assert table.summary.isna().all() and "would compare it with itself" in table.error.iloc[0]
        assert all("temperature" in body for body in server.requests)

    def test_any_other_gets_a_note_in_each_cell(self, batch, cell, server, capsys):
        for model, script in [("gpt-5", []), ("m", [error(400, "Unsupported parameter: temperature")])]:
            cell(f"%agent bot --model {model} --temperature 0.5")
            server.say(*script)
            for _ in range(2):
                batch("--limit 2")
                assert capsys.readouterr().err.count(f"{model} doesn't take temperature, so it is left out.") == 1
