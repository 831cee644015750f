"""`--plan`."""

import pytest

from agent_magics import load, replay
from tests.support.server import call

AGENTS = "%agent me --no-model\n%agent bot --plan"
CHAT = "%%initiate_chat me bot --max-turns 1\nCook."


def planning(*statuses):
    texts = ["Buy <b>leeks</b>", "Boil"]
    return call("update_plan", steps=[{"text": text, "status": one} for text, one in zip(texts, statuses, strict=True)])


@pytest.fixture
def chat(cell, server):
    server.say(planning("doing", "todo"), planning("done", "doing"), "Done.")
    cell(AGENTS)
    return cell(CHAT)


def test_the_result_has_the_latest_plan(chat):
    assert chat.plan == [{"text": "Buy <b>leeks</b>", "status": "done"}, {"text": "Boil", "status": "doing"}]
    assert chat.plan[1].status == "doing"


def test_a_saved_a_replayed_and_a_continued_chat_have_it_too(cell, chat):
    replay(path := chat.save("chat.json"))
    assert load(path)[0].plan == cell(CHAT).plan == chat.plan
    assert cell("%%initiate_chat me bot --max-turns 1 --continue\nAnd?").plan == chat.plan


def test_a_fork_has_the_plan_as_it_was_there(chat):
    assert [step.status for step in chat.fork(3).plan] == ["doing", "todo"]


@pytest.mark.parametrize("steps", [[], [{"text": "Buy", "status": "maybe"}], [{"text": " ", "status": "todo"}], "Buy"])
def test_a_bad_plan_goes_back_to_the_model_and_changes_nothing(cell, server, steps):
    server.say(planning("todo", "todo"), call("update_plan", steps=steps))
    cell(AGENTS)
    chat = cell(CHAT)
    assert chat.tool_calls[1].is_error
    assert len(chat.plan) == 2


def test_redefining_the_agent_takes_the_tool_away(cell, server, chat):
    cell("%agent bot")
    cell(CHAT)
    assert server.offered() == []


def test_an_export_has_one_checklist(chat):
    page = chat.save("chat.html").read_text()
    assert page.count("’s plan") == 1
    assert "1 of 2 done" in page
    assert "<b>leeks" not in page


@pytest.mark.kernel
def test_one_checklist_is_updated_in_place(kernel, server):
    server.say(*[planning("doing", "todo")] * 45, planning("done", "done"), "Done.")
    shown = kernel.run(f"{AGENTS} --tool-rounds 50", CHAT).html
    assert shown.count("’s plan") == 1
    assert shown.index("2 of 2 done") < shown.rindex("update_plan")
