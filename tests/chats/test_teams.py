"""Agents as tools, and handoffs."""

import pytest

from agent_magics import ConversableAgent, ModelError, ScriptedModel, UsageError, load
from agent_magics.core import limits
from tests.support.chats import ask, python, results, said, speakers
from tests.support.server import call, error

DESK = """
%agent me --no-model --auto-reply More.
%agent triage --handoff billing
%agent billing --handoff triage --description "Knows invoices."
"""
TO_BILLING, TO_TRIAGE = call("transfer_to_billing"), call("transfer_to_triage")


def heard(chat):
    return [(message.name, message.content) for message in chat.messages if not message.aside]


def test_an_agent_as_a_tool_sees_only_its_task(cell, server):
    cell("%%agent poet\nYou write verse.")
    cell("%agent me --no-model\n%agent boss --tools poet")
    server.say(call("poet", task="A line on rain."), "Rain falls. TERMINATE", "Here it is.")
    chat = cell("%%initiate_chat me boss --max-turns 1\nA secret brief.")
    tool = server.requests[0]["tools"][0]["function"]
    assert (tool["name"], tool["parameters"]["required"]) == ("poet", ["task"]) and "verse" in tool["description"]
    assert server.seen(1) == "You write verse.\nA line on rain." and results(chat)[0].content == "Rain falls."
    assert [message.depth for message in chat.messages] == [0, 0, 1, 1, 0, 0]
    assert "Agent as a tool: boss → poet" in chat.save("chat.md").read_text()
    assert not cell.ns["poet"].state.histories


def test_each_task_starts_afresh_and_a_list_holds_tools_of_both_kinds(cell, server):
    cell('def add(a: int): return a\n%agent poet --name "詩人 one"\n%agent me --no-model\nkit = [add, poet]')
    cell("%agent boss --tools kit")
    name = cell.ns["boss"].tool_names[1]
    server.say(call(name, task="First."), "One.", call(name, task="Second."), "Two.", call(name, job=1), "Done.")
    chat = cell("%%initiate_chat me boss --max-turns 1\nGo.")
    assert server.offered(0) == ["add", name] and name.isascii() and server.seen(3) == "Second."
    assert 'as in {"task": "..."}' in results(chat)[2].content


def test_an_agent_as_a_tool_has_its_code_run(cell, server):
    cell("%agent coder --code\n%agent me --no-model\n%agent boss --tools coder")
    server.say(call("coder", task="6 times 7?"), python("print(6 * 7)"), "It is 42.", "42.")
    chat = cell("%%initiate_chat me boss --max-turns 1\nGo.")
    assert "\n42" in server.seen(2) and results(chat)[0].content == "It is 42."


def test_a_failure_of_an_agent_as_a_tool_is_the_chats_and_goes_on(cell, server):
    cell("%agent poet\n%agent me --no-model\n%agent boss --tools poet")
    server.say(call("poet", task="A line."), error(400), "Rain.", "Here.")
    with pytest.raises(ModelError):
        cell(talk := "%%initiate_chat me boss --max-turns 1\nGo.")
    assert said(cell(talk))[2:] == ["A line.", "Rain.", "Rain.", "Here."] and server.count == 4


def test_a_handoff_answers_in_the_same_turn_and_keeps_the_place(cell, server):
    cell(DESK)
    server.say(TO_BILLING, "Paid.", "Still here.", TO_TRIAGE, "Back.")
    chat = cell("%%initiate_chat me triage --max-turns 3\nMy invoice?")
    assert [name for name, _ in heard(chat)] == ["me", "billing", "me", "billing", "me", "triage"]
    assert "Knows invoices." in server.requests[0]["tools"][0]["function"]["description"]
    assert "My invoice?" in server.seen(1) and server.offered(1) == ["transfer_to_triage"]
    assert [message.recipient for message in chat.messages if message.name == "me"] == ["triage", "billing", "billing"]
    assert load(chat.save("chat.json"))[0].messages == chat.messages
    assert "in place of triage" in chat.save("chat.md").read_text()


def test_the_place_is_kept_by_continue_but_not_by_a_new_chat(cell, server, new_kernel):
    cell(DESK)
    server.say(TO_BILLING)
    cell("%%initiate_chat me triage --max-turns 1\nGo.").save("chat.json")
    assert speakers(cell("%%initiate_chat me triage --max-turns 1 --continue\nAnd?"))[1] == "billing"
    assert speakers(cell("%%initiate_chat me triage --max-turns 1\nAnew."))[1] == "triage"
    new_kernel(DESK)
    assert speakers(cell("%%initiate_chat --continue-from chat.json --max-turns 1\nAnd?"))[1] == "billing"


def test_a_ring_of_handoffs_ends(cell, server, capsys):
    cell(DESK)
    server.otherwise = lambda body: call(body["tools"][0]["function"]["name"])
    chat = cell("%%initiate_chat me triage\nGo.")
    assert (chat.stop_reason, server.count) == ("stalled", limits.HANDOFFS)
    assert "triage, billing handed the chat on 10 times" in capsys.readouterr().out


def test_only_the_first_of_two_handoffs_counts(cell, server):
    cell(f"{DESK}%agent tech\n%agent triage --handoff billing,tech")
    server.say({"calls": [("transfer_to_tech", "{}"), ("transfer_to_billing", "{}")]})
    chat = cell("%%initiate_chat me triage --max-turns 1\nGo.")
    assert speakers(chat)[-1] == "tech" and "passed to tech already" in results(chat)[1].content


def test_names_are_looked_up_when_the_chat_starts(cell, server):
    cell("%agent me --no-model\n%agent triage --handoff biling\n%agent billing")
    with pytest.raises(UsageError, match=r"hands off to 'biling', which is no agent. Did you mean 'billing'"):
        cell("%%initiate_chat me triage\nGo.")
    assert server.count == 0


def test_the_person_is_asked_by_whoever_holds_the_place_and_can_be_handed_the_chat(cell, server, person):
    cell("%agent clerk --user\n%agent triage --handoff billing\n%agent billing --handoff clerk")
    server.say(TO_BILLING, "Paid.", call("transfer_to_clerk"))
    person += ["A human, please.", "Clerk here.", "exit"]
    chat = cell("%%initiate_chat triage\nGo.")
    assert heard(chat)[-1] == ("clerk", "Clerk here.")
    assert [prompt.partition(" (")[0] for prompt in person.prompts[::2]] == ["Reply to billing", "Reply to clerk"]


def test_whoever_takes_over_has_its_system_message_filled_and_its_code_run(cell, server):
    cell("%agent triage --handoff coder")
    cell("%%agent coder --code\nUse {{unit}}.")
    cell("unit = 'metres'")
    server.say(call("transfer_to_coder"), python("print(6 * 7)"))
    chat = cell('%%initiate_chat triage --answer "" --max-turns 2\nGo.')
    assert "Use metres." in server.seen(1) and "\n42" in said(chat)[-2]


@pytest.mark.parametrize("members", ["me triage billing", "me billing triage"])
def test_in_a_group_nobody_is_starved_or_speaks_twice_in_a_row(cell, server, members):
    cell(DESK)
    server.otherwise = lambda body: TO_BILLING if "to_billing" in str(body["tools"]) else f"reply {server.count}"
    names = [name for name, _ in heard(cell(f"%%initiate_chat {members} --max-turns 3\nGo."))]
    assert names[-4:] in (["me", "billing"] * 2, ["billing", "me"] * 2)


def test_in_python():
    billing = ConversableAgent(
        "billing", llm_config=ScriptedModel([{"tool": "poet", "arguments": {"task": "Go."}}, "!"])
    )
    billing.equip(tools=ConversableAgent("poet", llm_config=ScriptedModel(["Rain."])))
    triage = ConversableAgent("triage", llm_config=ScriptedModel([{"tool": "transfer_to_billing"}]), handoff=[billing])
    assert ask(triage) == "!"


def test_tool_rounds_and_clashing_names(cell, server):
    cell("def look(): return 1\n%agent me --no-model\n%agent bot --tools look --tool-rounds 2")
    server.otherwise = lambda body: call("look") if "tools" in body else "Enough."
    assert len(results(cell("%%initiate_chat me bot --max-turns 1\nGo."))) == 2
    with pytest.raises(UsageError, match="two tools named recall"):
        cell("recall = look\n%agent bot --tools recall --memory notes.json")


def test_whoever_takes_over_brings_its_stop_phrase_and_no_second_sandbox(cell, server):
    cell(f"{DESK}%agent billing --stop-on DONE")
    server.say(TO_BILLING, "It is DONE.")
    assert cell("%%initiate_chat me triage\nGo.").stop_reason == "stop_message"
    cell("%agent triage --handoff billing --code\n%agent billing --network")
    with pytest.raises(UsageError, match="both have code options"):
        cell("%%initiate_chat triage\nGo.")
