"""Buttons, Stop and interrupt in a real kernel. Cells are queued all at once, as Run All does."""

import pytest

from tests.support.chats import python
from tests.support.kernel import WIDGET
from tests.support.server import call, error

pytestmark = pytest.mark.kernel
FOREVER = {"text": "Half a ", "then": "stall"}
CONTENTS = "[message.content for message in last_chat.messages]"
AGENTS = "%agent bot\n%agent me --user --code\n%agent idle --no-model\n%agent runner --no-model --code"
WAYS_TO_START = [
    "%%initiate_chat me bot\nGo.",
    "me.initiate_chat(bot, message='Go.')",
    "await me.a_initiate_chat(bot, message='Go.')",
    "import asyncio\nawait asyncio.gather(me.a_initiate_chat(bot, message='Go.'))",
    "%agent_alias autogen\nimport asyncio\nasyncio.run(me.a_initiate_chat(bot, message='Go.'))",
]


@pytest.fixture(autouse=True)
def agents(kernel):
    kernel.run(AGENTS)


def test_every_button_under_run_all_however_the_chat_was_started(kernel, server):
    for source in WAYS_TO_START:
        server.say("One.", python("print(6 * 7)"), "Three.", "Four.")
        chat, after = kernel.start(source), kernel.start(f"print(last_chat.stop_reason, {CONTENTS}[2::2])")
        kernel.send("Typed é.")
        for label in ("Run code", "Continue", "End chat"):
            kernel.click(label)
        assert kernel.finish(after).text.strip() == (
            "human_exit ['Typed é.', 'exitcode: 0 (execution succeeded)\\nCode output: \\n42\\n', '']"
        )
        assert chat.traceback is None and "Four." in chat.html and len(chat.recordings) == 1
        assert not any(WIDGET in output for output in chat.outputs) and not kernel.widgets


def test_finish_run_tool_and_speaker_buttons(kernel, server):
    kernel.run("import agent_magics\nagent_magics.register_function(lambda: 'ok', caller=bot, executor=me, name='f')")
    server.say(call("f"), "TERMINATE")
    kernel.start("%%initiate_chat me bot\nGo.")
    kernel.click("Run tool")
    kernel.click("Finish")
    assert kernel.value(CONTENTS) == ["Go.", None, "ok", "TERMINATE"]
    kernel.start("%%initiate_chat idle runner bot --speaker manual\nGo.")
    kernel.click("bot")
    kernel.click("End chat")
    assert kernel.value(CONTENTS) == ["Go.", "reply 3"]


def test_stop_ends_a_model_call_a_retry_wait_or_a_block_and_the_sequence_around_it(kernel, server):
    waits = {"Half a": FOREVER, "waiting to retry": error(429, headers={"Retry-After": "100"})}
    for status, reply in (waits | {"running code": python("while True: pass")}).items():
        server.say(reply)
        chat = kernel.start("%%initiate_chats\n--- runner bot\nGo.\n--- runner bot\nNever.")
        after = kernel.start("print([chat.stop_reason for chat in last_chat])")
        kernel.until(lambda status=status: status in str(kernel.shown()))
        kernel.click("Stop")
        assert kernel.finish(after).text.strip() == "['interrupted']" and chat.traceback is None
        assert "Half a" not in chat.html


def test_an_interrupt_fails_the_cell_in_one_line_and_keeps_the_messages(kernel, server):
    for source in WAYS_TO_START:
        server.say("One.", FOREVER)
        chat, after = kernel.start(source), kernel.start("print('must not run')")
        kernel.click("Continue")
        kernel.until(lambda: "Half a" in str(kernel.shown()))
        kernel.manager.interrupt_kernel()
        assert len(kernel.finish(chat).traceback) == 1 and kernel.finish(after).text == "" and chat.recordings
        assert kernel.value(f"[last_chat.stop_reason, {CONTENTS}]") == ["interrupted", ["Go.", "One.", ""]]


def test_an_interrupt_at_the_buttons_and_going_on(kernel):
    chat = kernel.start("%%initiate_chat me bot\nGo.")
    kernel.widget(description="Send")
    kernel.manager.interrupt_kernel()
    assert kernel.finish(chat).traceback
    assert "Back." in kernel.run("%%initiate_chat me bot --continue --answer Back. --answer exit").text


def test_with_nobody_there_the_chat_ends_at_once(kernel):
    chat = kernel.run("%%initiate_chat me bot\nGo.", attended=False)
    assert "(no_human)" in chat.text and not kernel.widgets


def test_input_prompt_makes_no_widgets(kernel, server):
    server.say({"text": "Slowly does it", "pause": 0.1})
    kernel.run("%agent_config input=prompt")
    chat = kernel.start("%%initiate_chat me bot\nGo.")
    assert "Enter: Continue" in kernel.type_at_prompt("exit")
    assert (
        "(human_exit)" in kernel.finish(chat).text
        and kernel.value("'ipywidgets' in __import__('sys').modules") is False
    )


def test_a_front_end_that_draws_no_buttons_gets_a_prompt(kernel):
    kernel.run("import agent_magics.display.live.screen as notebook; notebook.SECONDS_TO_DRAW = 0.2")
    chat = kernel.start("%%initiate_chat me bot\nGo.")
    kernel.type_at_prompt("exit")
    assert "(human_exit)" in kernel.finish(chat).text


def test_a_long_chat_stays_under_fifty_outputs_and_in_order(kernel, server):
    server.otherwise = lambda body: {"text": f"<{server.count}>", "delay": 0.03 * (server.count < 60)}
    chat = kernel.run("%%initiate_chat idle bot --max-turns 150\nGo.")
    assert len(chat.outputs) < 50 and chat.outputs[-1] and chat.recordings == [*chat.outputs[-1].values()][-1:]
    assert [line for line in chat.text.splitlines() if line.startswith("<")] == [f"<{n}>" for n in range(1, 151)]


def test_every_outermost_call_leaves_a_recording_unless_that_is_off(kernel):
    kernel.run("bot.llm_config['price'] = [1, 1]")  # an unknown price gets a note
    for source in ("%%initiate_chat idle bot --max-turns 1 --silent\nGo.", "bot.generate_reply([{'content': 'Hi'}]);"):
        execution = kernel.run(source)
        assert len(execution.recordings) == 1 and not execution.text.strip() and not execution.html.strip()
    assert not kernel.run("%agent_config record=off", "%%initiate_chat idle bot --max-turns 1\nGo.").recordings


def test_a_mistake_shows_no_traceback(kernel):
    failed = kernel.finish(kernel.start("%%initiate_chat me bto\nGo."))
    assert failed.traceback == ["UsageError: No agent named 'bto'. Did you mean 'bot'?"]


def test_a_cell_magic_below_code_is_explained(kernel):
    failed = kernel.finish(kernel.start("x = 1\n%%agent bob\nYou are Bob."))
    assert failed.traceback and failed.text.count("%%agent must be the first line") == 1


SCOPE_AGENTS = """import agent_magics as am
person, helper = am.UserAgent("person"), am.ReActAgent("helper", "Be brief.", am.OpenAIChatModel("m"))"""
ROUNDS = "for _ in range({}): await helper(await person(None))"


def test_a_click_does_not_reset_the_budget(kernel, server):
    kernel.run("%agent_config max_calls=3", SCOPE_AGENTS)
    loop = kernel.start(ROUNDS.format(8))
    for _ in range(4):
        kernel.send("More.")
    assert "max_calls" in kernel.finish(loop).traceback[0] and server.count == 3
    assert "reply 4" in kernel.run("%%initiate_chat idle bot --max-turns 1\nA new cell has a new budget.").text


def test_a_click_does_not_reset_the_count_of_outputs(kernel):
    kernel.run(SCOPE_AGENTS)
    loop = kernel.start(ROUNDS.format(14))
    for _ in range(14):
        kernel.widget(description="Send")
        assert [place for place, output in enumerate(loop.outputs) if WIDGET in output][-1] < 50
        kernel.send("More.")
    assert "reply 14" in kernel.finish(loop).text


def test_each_press_of_the_users_own_button_has_one_budget(kernel, server):
    kernel.run(
        "%agent_config max_calls=1\nimport ipywidgets\nown = ipywidgets.Button(description='Own')",
        "own.on_click(lambda _: bot.generate_reply([{'content': 'Hi'}]))\nown",
    )
    button = kernel.widget(description="Own")
    for _ in range(2):
        kernel.press(button)
    assert kernel.value("len(bot.usages)") == 2


@pytest.mark.parametrize(
    ("label", "reply"),
    [("Run code", python("print('old')")), ("Continue", "Hm."), ("Finish", "TERMINATE"), ("Run tool", call("f"))],
)
def test_text_in_the_box_is_sent_whichever_button_goes_on(kernel, server, label, reply):
    server.say(reply)
    kernel.start("%%initiate_chat me bot\nGo.")
    kernel.type("No, a pie chart")
    kernel.click(label)
    kernel.click("End chat")
    assert kernel.value(CONTENTS)[2] == "No, a pie chart" and "exitcode" not in server.seen()


def test_text_in_the_box_is_kept_on_the_page_when_the_chat_ends(kernel, server):
    chat = kernel.start("%%initiate_chat me bot\nGo.")
    kernel.type("A <long> thought")
    kernel.click("End chat")
    assert "A &lt;long&gt; thought" in kernel.finish(chat).html and "(human_exit)" in chat.text and server.count == 1


def test_no_update_changes_an_outputs_metadata(kernel, server):
    """VS Code would draw all of the cell's outputs again."""
    server.otherwise = lambda body: {"text": f"reply number {server.count}", "pause": 0.04 * (server.count < 3)}
    chat = kernel.run("%%initiate_chat idle bot --max-turns 30\nGo.")
    assert len(chat.metadata) > len(chat.outputs) and not any(chat.metadata)
