"""--guard and --guard-input."""

import pytest

from agent_magics import Blocked, ConversableAgent, ScriptedModel, UsageError, configure, listen, load, replay
from tests.support.chats import ask, everything_stored, python, said
from tests.support.server import call

SECRET = "sword" + "fish"
GUARDS = f"""
from agent_magics import Blocked
checked = []
def hide(text): checked.append(text); return text.replace("{SECRET}", "***")
def shout(text): return text.upper()
def refuse(text):
    if "{SECRET}" in text: raise Blocked("It names the password.")
def broken(text): raise KeyError(text)
def says_true(text): return True
async def later(text): return "Later."
%agent me --no-model --auto-reply More.
"""
TALK = "%%initiate_chat me bot --max-turns 1\nGo."


@pytest.fixture(autouse=True)
def guards(cell):
    cell(GUARDS)


def test_guards_pass_and_replace_in_order(cell, server):
    cell("%agent bot --guard hide --guard shout")
    server.say(f"It is {SECRET}.", "FINE.")
    chat = cell(TALK.replace("1", "2"))
    assert said(chat)[1::2] == ["IT IS ***.", "FINE."] and "IT IS ***." in server.seen()
    assert [message.verdicts[0].action for message in chat.messages[1::2]] == ["replaced", "passed"]
    assert cell.ns["checked"] == [f"It is {SECRET}.", "FINE."]
    assert "changed by the guard shout" in chat.save("chat.html").read_text()


@pytest.mark.parametrize(
    ("guard", "stop_reason", "shown"),
    [
        ("hide", "max_turns", "It is ***"),
        ("later", "max_turns", "Later."),
        ("refuse", "blocked", "The guard refuse blocked what bot was to say. It names the password."),
        ("broken", "blocked", "The guard itself failed, with KeyError"),
        ("says_true", "blocked", "The guard returned a bool"),
    ],
)
def test_guarded_text_is_never_streamed_shown_stored_or_told(cell, server, capsys, guard, stop_reason, shown):
    configure(cache="cache")
    cell(f"%agent bot --guard {guard}")
    server.say({"text": f"It is {SECRET} " + "indeed " * 5, "reasoning": f"So, {SECRET}.", "pause": 0.02})
    with listen((events := []).append):
        chat = cell(TALK)
    printed = "".join(capsys.readouterr())
    assert chat.stop_reason == stop_reason and shown in printed and chat.cost["usage_including_cached_inference"]["m"]
    for suffix in ("json", "md", "html"):
        chat.save(f"chat.{suffix}")
    assert SECRET not in printed + repr(events) + repr(cell.ns["bot"].chat_messages)
    assert SECRET.encode() not in everything_stored()


def test_a_cached_reply_is_guarded_too(cell, server):
    configure(cache="cache")
    server.say(SECRET)
    cell("%agent bot")
    cell(TALK)
    cell("%agent bot --guard hide")
    assert said(cell(TALK))[1] == "***" and server.count == 1


@pytest.mark.parametrize("guard", ["hide", "refuse"])
def test_a_verdict_is_replayed_until_its_guard_is_gone(cell, server, guard, capsys):
    cell(f"%agent bot --guard {guard}")
    server.say(SECRET)
    live = cell(TALK)
    replay(live.save("chat.json"))
    again = cell(TALK)
    assert (said(again), again.stop_reason, again.error, server.count) == (said(live), live.stop_reason, live.error, 1)
    cell("%agent bot")
    assert said(cell(TALK))[1] == "reply 2" and "bot no longer has it" in capsys.readouterr().err


def test_a_guard_that_is_added_checks_a_replay(cell, server):
    cell("%agent bot")
    server.say(SECRET)
    replay(cell(TALK).save("chat.json"))
    cell("%agent bot --guard refuse")
    assert cell(TALK).stop_reason == "blocked" and server.count == 1


def test_a_guard_that_asks_a_model_pays_for_it_and_leaks_nothing(cell, server, capsys):
    configure(cache="cache")
    cell("%agent judge\ndef judged(text): return me.initiate_chat(judge, message=text, max_turns=1).summary[:6]")
    cell("%agent bot --guard judged")
    server.say(SECRET, f"Wrong: {SECRET}")
    chat = cell(TALK)
    assert said(chat) == ["Go.", "Wrong:"] and len(load(chat.save("chat.json"))[0].log.usages) == 2
    assert SECRET.encode() not in everything_stored() + "".join(capsys.readouterr()).encode()
    configure(max_calls=1)
    assert cell(TALK).stop_reason == "budget"


def test_what_code_prints_a_function_says_and_a_summary_tells_is_guarded(cell, server):
    cell("%agent me --no-model --code --guard hide\n%agent bot --guard hide")
    server.say(python("text = 'sword' + 'fish'\nopen('a.txt', 'w').write(text)\nprint(text)"), "Seen.", SECRET)
    chat = cell("%%initiate_chat me bot --max-turns 2 --summary reflect\nGo.")
    assert "\n***" in said(chat)[2] and chat.summary == "***"
    assert SECRET.encode() not in everything_stored(chat.save("chat.json").parent)
    cell.ns["bot"].register_reply("me", lambda *_, **__: (True, SECRET))
    assert said(cell(TALK))[1] == "***"


def test_an_input_guard_hides_text_only_from_its_agents_model(cell, server):
    cell(f"def look(): return 'a {SECRET}'\n%agent bot --guard-input hide --tools look\n%agent cy")
    server.say(call("look"))
    chat = cell(f"%%initiate_chat me bot cy --max-turns 2\nMine is {SECRET}.")
    assert said(chat)[0] == f"Mine is {SECRET}." and SECRET in server.seen(2)
    assert all("Mine is ***." in server.seen(place) and SECRET not in server.seen(place) for place in (0, 1, 3))
    assert "a ***" in server.seen(1) and len(set(cell.ns["checked"])) == len(cell.ns["checked"])
    assert "heard text that was changed by the guard hide" in chat.save("chat.md").read_text()


def test_a_blocked_input_ends_the_chat_keeps_what_was_typed_and_stays_hidden(cell, server, person):
    cell("%agent bot --guard-input refuse")
    person += [f"Say {SECRET}."]
    chat = cell("%%initiate_chat bot\nGo.")
    assert (chat.stop_reason, said(chat)[-1], server.count) == ("blocked", f"Say {SECRET}.", 1)
    assert said(cell("%%initiate_chat bot --continue --max-turns 1\nSorry."))[1] == "reply 2"
    assert SECRET not in server.seen()


def test_an_input_guard_stops_code_before_it_runs(cell, server):
    cell("%agent me --no-model --code --guard-input refuse\n%agent bot")
    server.say(python(f"print('{SECRET}')"))
    chat = cell(TALK.replace("1", "2"))
    assert chat.stop_reason == "blocked" and not any(message.code for message in chat.messages)


def test_a_block_inside_an_agent_as_a_tool_ends_the_whole_chat(cell, server):
    cell("%agent poet --guard refuse\n%agent bot --tools poet")
    server.say(call("poet", task="Go."), SECRET)
    assert cell(TALK).stop_reason == "blocked"


def test_in_python_and_mistakes(cell, capsys):
    def never(text):
        raise Blocked("No.")

    assert ask(ConversableAgent("bot", llm_config=ScriptedModel(["Hi."]), guard=never)) is None
    assert "The guard never blocked" in capsys.readouterr().err
    for options, problem in [
        ("--guard checked", "checked is a list"),
        ("--user --guard hide", "never changes what you"),
    ]:
        with pytest.raises(UsageError, match=problem):
            cell(f"%agent bot {options}")


def test_reasoning_beside_a_tool_call_is_not_stored(cell, server):
    cell("def look(): return 1\n%agent bot --guard hide --tools look")
    server.say(call("look") | {"reasoning": SECRET, "text": SECRET})
    assert SECRET.encode() not in everything_stored(cell(TALK).save("chat.json").parent)


def test_an_agents_own_code_is_guarded_when_the_person_runs_it(cell, server, capsys):
    cell("%agent bot --get word --guard hide")
    server.say(python("word = 'sword' + 'fish'\nprint(word)"))
    assert "***" in said(cell('%%initiate_chat bot --max-turns 2 --answer ""\nGo.'))[2]
    assert "word" not in cell.ns and "the guard hide withheld" in capsys.readouterr().err


def test_no_agent_remembers_what_a_guard_asked_it(cell, server):
    cell("%agent judge\ndef judged(text): me.initiate_chat(judge, message=text, max_turns=1); return 'No.'")
    cell("%agent bot --guard judged")
    server.say(SECRET)
    assert said(cell(TALK))[1] == "No." and not any(cell.ns["judge"].chat_messages.values())


def test_the_choice_of_speaker_and_a_summary_after_a_handoff_are_guarded(cell, server):
    cell("%agent bot --guard-input hide --guard hide\n%agent cy --guard-input hide\n%agent desk --handoff bot")
    cell(f"%%initiate_chat me bot cy --speaker auto --max-turns 1\n{SECRET}")
    assert server.count > 2 and SECRET not in str(server.requests)
    server.say(call("transfer_to_bot"), "Hello.", SECRET)
    assert cell("%%initiate_chat me desk --max-turns 1 --summary reflect\nGo.").summary == "***"


def test_a_replacement_need_not_fit_the_schema(cell, server):
    cell("import pydantic\nclass Mark(pydantic.BaseModel): stars: int\n%agent bot --schema Mark --guard later")
    server.say('{"stars": 1}')
    assert said(cell(TALK))[1] == "Later." and server.count == 1
