"""Cards, buttons and the inspector, by mouse."""

import pytest

import agent_magics
from tests.support.chats import python
from tests.support.server import call, error

pytestmark = pytest.mark.xdist_group("cards")


def test_typed_text_outlives_any_button(start):
    lab = start(
        [python("print('old')"), "A pie."],
        "%%initiate_chat me bot\nGo.",
        "print('said:', last_chat.messages[2].content)",
    )
    for text, label in (("No, a pie chart", "Run code"), ("Half a thought", "End chat")):
        lab.await_question("")
        lab.page.keyboard.type(text)
        lab.click(label)
    assert lab.output("said: No, a pie chart").is_visible() and lab.output("Half a thought").is_visible()


def test_buttons_under_run_all_and_the_saved_notebook_without_a_kernel(start):
    drawing = python("import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()\nopen('a.csv', 'w').write('x')")
    hostile = "<img src=http://127.0.0.2/a onerror=document.title='hacked'> ![b](http://127.0.0.2/b) $5 or $10"
    lab = start(
        [hostile, drawing, "Drawn.", "Bye.", {"text": "Half a ", "then": "stall"}],
        "%%initiate_chat me bot -o first\nGo.",
        "%%initiate_chat idle bot\nAgain.",
        "print('next cell:', first.stop_reason, last_chat.stop_reason)",
    )
    lab.send("Typed by hand.")
    lab.click("Run code")
    with lab.page.expect_download() as download:
        lab.page.locator(".jp-OutputArea").get_by_role("link", name="a.csv").click()
    assert download.value.path().read_text() == "x"
    for label in ("Continue", "End chat"):
        lab.click(label)
    lab.output("Half a")
    lab.click("Stop")
    lab.output("next cell: human_exit interrupted")
    lab.save()
    lab.close()

    untrusted = lab.path.with_name("untrusted.ipynb")
    untrusted.write_text(lab.path.read_text().replace("Again.", "Once more.", 1))
    lab.open(untrusted.name, starts=False)
    for text in ("$5 or $10", "Typed by hand.", "exit code 0", "Drawn.", "Bye.", "You ended the chat"):
        assert lab.output(text).is_visible()
    assert lab.page.locator(".jp-OutputArea img").evaluate_all("all => all.map(one => one.naturalWidth > 0)") == [True]
    assert not lab.page.outside_requests and "hacked" not in lab.page.title()
    assert [len(result.messages) for result in agent_magics.load(lab.path)] == [8, 1]


def test_a_chat_of_120_messages_still_shows_its_buttons(start):
    answers = " ".join(f"--answer a{number}" for number in range(59))
    lab = start(
        [{"text": "Slow.", "delay": 0.03}] * 60, f"%%initiate_chat me bot {answers}\nGo.", "len(last_chat.messages)"
    )
    lab.click("End chat")
    assert lab.output("120").is_visible() and lab.output("a58").is_visible()


def test_a_sequence_manual_speakers_a_tool_approval_and_a_folded_nested_chat(start):
    lab = start(
        ["First.", "Second.", "Picked.", call("look"), "Seen.", "Draft.", "Inner advice.", "Final."],
        "%%initiate_chats --max-turns 1\n--- idle bot\nA\n--- idle bot\nB",
        "%%initiate_chat idle me bot --speaker manual\nWho?",
        "import agent_magics\nagent_magics.register_function(lambda: 'a tree', caller=bot, executor=me, name='look')",
        "%%initiate_chat me bot --max-turns 2\nLook.",
        "%agent inner\nidle.register_nested_chats([{'recipient': inner, 'max_turns': 1}], trigger=bot)",
        "%%initiate_chat idle bot --max-turns 2\nWrite.",
    )
    for label in ("bot", "End chat", "Run tool"):
        lab.click(label)
    for text in ("Second.", "Picked.", "returned a tree", "Final."):
        assert lab.output(text).is_visible()
    assert not lab.output("Inner advice.").is_visible()
    lab.output("Nested chat: idle → inner").click()
    assert lab.output("Inner advice.").is_visible()


def test_show_prompt_retry_and_edit_and_fork(start):
    lab = start(
        ["Original.", "Drawn again.", "After the edit."],
        "%%agent bot\nA secret instruction.",
        "%%initiate_chat me bot --answer exit --silent -o chat\nGo.",
        "chat.widget()",
    )
    lab.button("Show prompt").click()
    lab.page.locator(".widget-html pre").get_by_text("A secret instruction.").wait_for()
    lab.button("Retry").nth(1).dblclick()
    lab.click("End chat")
    lab.output(".forks[0]")
    lab.button("Edit and fork").first.click()
    lab.page.locator(".widget-textarea textarea:visible").fill("Edited.")
    lab.button("Fork").click()
    lab.click("End chat")
    lab.output(".forks[0].forks[0]")
    lab.run_new_cell("[fork.summary for fork in (*chat.forks, *chat.forks[0].forks)]")
    assert lab.output("['Drawn again.', 'After the edit.']").is_visible()


def test_wide_values_stay_whole_and_scroll_sideways(start):
    table = "| Accuracy " * 14 + "|\n" + "|---" * 14 + "|\n" + "| 1203.45 " * 14 + "|"
    printing = python("import pandas\nprint(pandas.DataFrame({f'column_{n}': [n] for n in range(30)}))")
    lab = start([f"{table}\n\n{printing}"], "%%initiate_chat me bot --answer '' --answer exit\nGo.")
    lab.output("You ended the chat")
    lines = "one => { const all = new Range(); all.selectNodeContents(one); return all.getBoundingClientRect().height }"
    for text, most_height in (("1203.45", 25), ("Accuracy", 25), ("column_29", 45)):
        assert lab.output(text).evaluate(lines) < most_height
    scrolls = "one => one.scrollWidth > one.clientWidth && getComputedStyle(one).overflowX == 'auto'"
    assert lab.output("column_29").evaluate(scrolls) and lab.page.locator(".jp-OutputArea div:has(> table)").evaluate(
        scrolls
    )


def test_the_second_half_of_a_double_click_approves_nothing(start):
    lab = start([python("print(1)")], "%%initiate_chat me bot\nGo.", "last_chat.answers")
    lab.button("Run code").dispatch_event("click", {"detail": 2})
    lab.click("End chat")
    lab.output("['exit']")


def test_what_was_typed_ahead_stays_when_the_chat_is_stopped(start):
    lab = start(["One.", {"text": "Half a ", "then": "stall"}], "%%initiate_chat me bot\nGo.")
    lab.click("Continue")
    lab.output("Half a")
    lab.page.keyboard.type("my next thought")
    lab.click("Stop")
    lab.output("(interrupted)")
    assert lab.reply_box().input_value() == "my next thought"
    lab.run_cell(1)
    lab.await_question("reply")
    assert lab.reply_box().input_value() == "my next thought"
    lab.click("End chat")


def test_an_approval_reads_as_written_and_a_chat_that_stops_after_it_has_no_summary(start):
    lab = start(
        [call("send", body="Café\nà midi"), error(400)],
        "def send(body: str): return 'Sent.'\n%agent bot --tools send --confirm send",
        "%%initiate_chat idle bot --max-turns 1\nWrite to them.",
    )
    lab.button("Run tool").wait_for()
    assert 'body: "Café\n    à midi"' in lab.text_of_outputs()
    lab.click("Run tool")
    lab.output("400")
    lab.wait_for_kernel("idle")
    assert "Sent." in lab.text_of_outputs() and "Summary" not in lab.text_of_outputs()


def test_two_speakers_have_two_colours_and_a_continued_chat_gives_code_that_runs_alone(start):
    lab = start(
        [python("x = 6"), "Set.", python("print('answer', x * 7)"), "Done."],
        "%agent runner --no-model --code --stateful",
        "%%initiate_chat runner bot --max-turns 2\nDefine it.",
        "%%initiate_chat runner bot --max-turns 2 --continue --to-cell\nUse it.",
    )
    lab.page.wait_for_function("panel.model.cells.length == 5")
    lab.wait_for_kernel("idle")
    names = lab.page.locator(".jp-Notebook:visible .jp-Cell-outputArea").nth(3).locator("b")
    colours = {
        names.get_by_text(name, exact=True).first.evaluate("name => getComputedStyle(name).color")
        for name in ("runner", "bot")
    }
    assert len(colours) == 2
    lab.run_cell(4)
    lab.page.locator(".jp-Notebook:visible .jp-Cell-outputArea").nth(4).get_by_text("answer 42").wait_for()
