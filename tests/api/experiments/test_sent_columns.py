"""A notebook holds only the columns of `--each` that were sent."""

import json

import pytest

from agent_magics import load

pytestmark = pytest.mark.kernel
PEOPLE = """
import pandas
people = [
    {"text": "Too dear.", "email": "ada@example.org", "label": "price", "tone": "cross"},
    {"text": "It broke.", "email": "bob@example.org", "label": "fault", "tone": "sad"},
    {"text": "Late again.", "email": "cat@example.org", "label": "post", "tone": "tired"},
]
def right(chat, item): return item["label"] in chat.summary
%agent me --no-model
"""
BOT = "%%agent bot\nAnswer price, fault or post. The writer is {{item.tone}}."
CHAT = "%%initiate_chat me bot --max-turns 1 --each rows --check right\nLabel: {{item.text}}"


@pytest.mark.parametrize("rows", ["people", "pandas.DataFrame(people)", "pandas.DataFrame(people).set_index('email')"])
def test_the_others_are_in_no_output_but_in_the_table_and_a_saved_file(kernel, rows):
    for run in (kernel.run(PEOPLE, f"rows = {rows}", BOT, CHAT), kernel.run("last_chat[1].fork(0, 'It broke. Why?')")):
        assert "example.org" not in json.dumps(run.recordings) and run.recordings
    [recording] = kernel.run(CHAT, "last_chat.save('all.json')", "last_chat.show()").recordings
    with open("notebook.json", "w") as file:
        json.dump(recording, file)
    table = load("notebook.json").to_dataframe()
    assert list(table.columns[:3]) == ["text", "tone", "right"] and table.tone.tolist() == ["cross", "sad", "tired"]
    assert "bob@example.org" in load("all.json").to_dataframe().to_csv()
