"""`submitted`, and marking a class's prompts with it."""

from pathlib import Path

import nbformat
import pytest

from agent_magics import UsageError, submitted


def hand_in(name, *cells):
    (path := Path("work", name)).parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)]), path)


def test_it_reads_the_last_such_cell_and_runs_nothing(capsys):
    hand_in("ada.ipynb", "open('ran', 'w')", "%%agent rater\nOld.", "# Mine\n%%agent --temperature 0 rater\r\nNew.\r\n")
    hand_in("bo/task.ipynb", "%%agent rater\n### BEGIN SOLUTION\nBe fair.\n### END SOLUTION", "%%agent other\nNo.")
    hand_in("cy.ipynb", "%%agent rater\n# YOUR CODE HERE\nraise NotImplementedError()")
    hand_in(".ipynb_checkpoints/ada.ipynb", "%%agent rater\nOlder.")
    Path("work/di.ipynb").write_text("{")
    assert submitted("work", "rater") == {"ada.ipynb": "New.", "bo/task.ipynb": "Be fair."}
    told = "".join(capsys.readouterr())
    assert [name for name in ("ada", "bo/task", "cy", "di") if f"{name}.ipynb" in told] == ["ada", "cy", "di"]
    assert not Path("ran").exists()


def test_a_name_that_nobody_used_is_an_error():
    hand_in("ada.ipynb", "%%agent rater\nRate.")
    with pytest.raises(UsageError, match="Check the agent's name"):
        submitted("work", "ratter")


def test_prompts_are_marked_on_hidden_rows_and_stay_text(cell, server):
    hand_in("ada.ipynb", "%%agent rater\nSay yes.")
    hand_in("bo.ipynb", "%%agent rater\nSay {{item.truth}}.")
    server.otherwise = lambda body: body["messages"][0]["content"].removeprefix("Say ")
    cell("import agent_magics\nprompt = agent_magics.submitted('work', 'rater')\n%agent me --no-model")
    cell("rows = [{'text': 'a', 'truth': 'yes'}, {'text': 'b', 'truth': 'no'}]")
    cell("%%agent rater\n{{prompt}}")
    cell("%%initiate_chat me rater --max-turns 1 --each rows --vary prompt --expect truth -o marks\n{{item.text}}")
    assert cell.ns["marks"].to_dataframe().groupby("prompt").correct.mean().to_dict() == {
        "ada.ipynb": 0.5,
        "bo.ipynb": 0,
    }
