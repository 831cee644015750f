import asyncio

import pytest

from agent_magics.compat.agentscope.plan import PlanNotebook, SubTask
from tests.support.agentscope_lessons import tell, tool_results
from tests.support.server import call


def work(name):
    return {"name": name, "description": f"Do {name}.", "expected_outcome": f"{name} is done."}


def planned(*names, **options):
    notebook = PlanNotebook(**options)
    asyncio.run(notebook.create_plan(**work("trip"), subtasks=[SubTask(**work(name)) for name in names]))
    return notebook


def states(notebook):
    return [subtask.state for subtask in notebook.current_plan.subtasks]


def test_subtasks_are_taken_in_order():
    notebook = planned("book", "pack", "go")
    for out_of_turn in (notebook.update_subtask_state(1, "in_progress"), notebook.finish_subtask(1, "Packed.")):
        asyncio.run(out_of_turn)
    asyncio.run(notebook.finish_subtask(3, "There is none."))
    assert states(notebook) == ["todo"] * 3
    asyncio.run(notebook.update_subtask_state(0, "in_progress"))
    assert notebook.current_plan.state == "in_progress"
    asyncio.run(notebook.finish_subtask(0, "Seat 12."))
    assert states(notebook) == ["done", "in_progress", "todo"]
    assert "Seat 12." in asyncio.run(notebook.view_subtasks([0])).content[0]["text"]


def test_a_plan_is_revised_finished_and_recovered():
    notebook, changes = planned("book", "pack"), []

    async def note(own, plan):
        changes.append(plan and [subtask.name for subtask in plan.subtasks])

    async def main():
        await notebook.revise_current_plan(2, "add", SubTask(**work("go")))
        await notebook.revise_current_plan(0, "revise", work("rent"))
        await notebook.revise_current_plan(1, "delete")
        await notebook.revise_current_plan(0, "add")
        await notebook.finish_plan("abandoned", "It rains.")
        with pytest.raises(ValueError, match="create_plan"):
            await notebook.finish_subtask(0, "Too late.")
        [earlier] = await notebook.storage.get_plans()
        assert earlier.id in (await notebook.view_historical_plans()).content[0]["text"]
        await notebook.recover_historical_plan(earlier.id)

    notebook.register_plan_change_hook("note", note)
    asyncio.run(main())
    assert changes == [["book", "pack", "go"], ["rent", "pack", "go"], ["rent", "go"], None, ["rent", "go"]]


def test_max_subtasks_holds():
    assert planned("a", "b", max_subtasks=1).current_plan is None
    notebook = planned("a", max_subtasks=1)
    assert "at most 1" in str(asyncio.run(notebook.revise_current_plan(1, "add", work("b"))))


def test_each_stage_has_its_hint():
    notebook, hints = planned("book", "pack"), []

    async def main():
        for step in (
            notebook.view_subtasks([0]),
            notebook.finish_subtask(0, "Booked."),
            notebook.update_subtask_state(1, "todo"),
            notebook.update_subtask_state(1, "abandoned"),
            notebook.finish_plan("done", "Gone."),
        ):
            await step
            hints.append((await notebook.get_current_hint()).content)

    asyncio.run(main())
    expected = ["Nothing is begun", "Do pack.", "Start subtask 1", "finish_plan", "create_plan"]
    assert [part in hint for part, hint in zip(expected, hints, strict=True)] == [True] * 5


def script(server):
    create, finish = call("create_plan", **work("trip"), subtasks=[work("book")]), "finish_subtask"
    ending = call("finish_plan", state="done", outcome="Gone."), call("view_historical_plans"), "Done."
    server.say(create, call(finish, subtask_idx=0, subtask_outcome="Booked."), *ending)


def test_the_model_gets_a_fresh_hint_each_time_and_none_is_remembered(react, server):
    script(server)
    bot = react(plan_notebook=PlanNotebook(plan_to_hint=lambda plan: f"HINT {plan and plan.subtasks[0].state}"))
    tell(bot)
    assert [server.seen(index).partition("HINT ")[2] for index in range(5)] == ["None", "todo", "done", "None", "None"]
    assert "HINT" not in str(bot.memory.state_dict()) and "trip" in tool_results(server)[-1]


def test_a_planned_reply_replays(react, server, start_replay):
    script(server)
    tell(react(plan_notebook=PlanNotebook()))
    start_replay()
    assert tell(react(plan_notebook=(notebook := PlanNotebook()))).get_text_content() == "Done."
    assert [plan.outcome for plan in asyncio.run(notebook.storage.get_plans())] == ["Gone."]


def test_with_the_meta_tool_the_plans_tools_are_a_group(react, server):
    server.say(call("reset_equipped_tools", plan_related=True), "Ready.")
    tell(react(plan_notebook=PlanNotebook(), enable_meta_tool=True))
    assert server.offered(0) == ["reset_equipped_tools"] and len(server.offered(1)) == 9


def test_a_plan_that_is_replaced_is_kept():
    notebook = planned("book")
    asyncio.run(notebook.create_plan(**work("rest"), subtasks=[]))
    [earlier] = asyncio.run(notebook.storage.get_plans())
    assert (earlier.id, earlier.name, earlier.state) == ("plan-1", "trip", "abandoned")
    assert notebook.current_plan.id == "plan-2"


def test_a_plan_cannot_end_in_a_state_that_a_session_could_not_load():
    notebook = planned("book")
    assert "Error" in str(asyncio.run(notebook.finish_plan("finished", "Gone."))) and notebook.current_plan


@pytest.mark.parametrize("enable_meta_tool", [False, True])
def test_the_cell_that_makes_a_planning_agent_can_run_twice(react, enable_meta_tool):
    options = {"plan_notebook": PlanNotebook(), "enable_meta_tool": enable_meta_tool}
    toolkit = react(**options).toolkit
    assert len(react(toolkit=toolkit, **options).toolkit.tools) == 8 + enable_meta_tool
    with pytest.raises(ValueError, match="new Toolkit"):
        react(toolkit=toolkit, plan_notebook=PlanNotebook())
