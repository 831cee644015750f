"""AutoGen's dicts as a view of the engine's histories."""

import asyncio
import copy
import dataclasses
import json
import re

import pytest

from agent_magics import Message, Msg, OpenAIChatModel, ReActAgent, UsageError, load
from agent_magics.core.parts import Picture, Text, ToolCall
from tests.support.chats import python, said
from tests.support.server import error


def mask(recipient, messages, sender, config):
    messages[-1]["content"] = re.sub(r"\d{4}", "****", messages[-1]["content"])
    return False, None


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_hooks_edit_holds_in_a_fork(bot, server, is_loaded):
    ann, bob = bot("ann"), bot("bob")
    bob.register_reply(ann, mask)
    result = ann.initiate_chat(bob, message="My card is 1234.", max_turns=2)
    original = load(result.save("chat.json"))[0] if is_loaded else result
    for replaced in (
        original.fork(3, agents=[ann, bob] if is_loaded else None),
        original.fork(2, "Again.", agents=[ann, bob]),
    ):
        assert "****" in str(replaced.prompt(3)) and "1234" not in str(replaced.prompt(3))
    assert said(result)[0] == ann.chat_messages[bob][0]["content"] == "My card is 1234."


@pytest.mark.parametrize(
    ("change", "seen"),
    [
        (lambda past: past[0].update(content="Edited."), "Edited.\nreply 1"),
        (lambda past: past.pop(), "Go.\n\nMore."),
        (lambda past: past.clear(), "You are bob.\nMore."),
        (lambda past: past.insert(1, {"role": "user", "content": "Added."}), "Go.\n\nAdded.\nreply 1"),
        (lambda past: past.reverse(), "reply 1\nGo."),
    ],
)
def test_any_change_to_a_held_list_reaches_the_model(bot, server, change, seen):
    ann, bob = bot("ann"), bot("bob")
    ann.initiate_chat(bob, message="Go.", max_turns=1)
    change(held := bob.chat_messages[ann])
    ann.initiate_chat(bob, message="More.", max_turns=1, clear_history=False)
    assert seen in server.seen() and held[-1]["content"] == "reply 2"
    assert type(held) is list and json.loads(json.dumps(held)) == held


def test_histories_can_be_set_and_passed_on(bot, server):
    ann, bob = bot("ann"), bot("bob")
    bob.chat_messages[ann] = [{"role": "user", "content": "Earlier."}]
    twin = bot("twin", chat_messages=bob.chat_messages)
    assert twin.generate_reply(sender=ann) and server.seen().endswith("Earlier.")
    assert bob.chat_messages.get(twin) is None and list(bob.chat_messages) == [ann]
    bob.chat_messages[ann].append("No dict.")
    with pytest.raises(UsageError, match="list of dicts"):
        bob.generate_reply(sender=ann)


@pytest.mark.parametrize("copied", [list, copy.deepcopy, lambda past: [entry.copy() for entry in past]])
def test_a_copy_of_messages_behaves_as_the_original(plain, copied):
    sender, runner = plain("sender"), plain("runner", code_execution_config={})
    sender.initiate_chat(runner, message=python(f"print({python('print(1)')!r})"), max_turns=1)
    other = plain("other", code_execution_config={})
    assert other.generate_reply(copied(sender.chat_messages[runner])) == ""  # what code printed is never run


def test_a_message_is_its_parts_and_never_changes():
    picture, call = Picture("image/png", b"x"), ToolCall("1", "look", "{}")
    message = Message("ann", parts=(Text("See "), picture, Text("this."), call))
    assert (message.content, message.tool_calls) == ("See this.", (call,))
    assert dataclasses.replace(message, content="Edited.").parts == (Text("Edited."), picture, call)
    assert dataclasses.replace(message, recipient="bob").parts == message.parts
    with pytest.raises(dataclasses.FrozenInstanceError):
        message.content = "Changed."


def react(server, **options):
    model = OpenAIChatModel("m", "key", client_kwargs={"base_url": server.url}, **options)
    agent = ReActAgent("bot", "Be brief.", model)
    return agent, lambda text: asyncio.run(agent(Msg("me", text, "user")))


def test_a_react_agent_learns_of_a_refused_field_once(server):
    server.otherwise = lambda body: error(400, "temperature is deprecated") if "temperature" in body else "Fine."
    _, tell = react(server, generate_kwargs={"temperature": 0})
    assert [tell("Hello.").get_text_content() for _ in range(3)] == ["Fine."] * 3 and server.count == 4


def test_a_react_agent_learns_of_its_context_once_and_forgets_that_with_its_memory(server):
    agent, tell = react(server)
    for number in range(8):
        tell(f"Message {number}.")
    server.otherwise = lambda body: error(400, "context length exceeded") if len(body["messages"]) > 14 else "Fine."
    assert [tell("More.").get_text_content() for _ in range(3)] == ["Fine."] * 3 and server.count == 8 + 4
    asyncio.run(agent.memory.clear())
    for number in range(7):
        tell(f"Anew {number}.")
    assert all(f"Anew {number}." in server.seen() for number in range(7))


def test_a_list_that_is_assigned_becomes_the_history_and_the_old_one_stays(bot, server):
    ann, bob = bot("ann"), bot("bob")
    ann.initiate_chat(bob, message="First.", max_turns=1)
    saved, bob.chat_messages[ann] = bob.chat_messages[ann], (new := [])
    new.append({"role": "user", "content": "Added \udc80."})
    ann.initiate_chat(bob, message="Second.", max_turns=1, clear_history=False)
    assert len(saved) == 2 and len(new) == 3 and "Added" in server.seen() and "First." not in server.seen()
    assert isinstance(bob.chat_messages, dict) and dict(bob.chat_messages) == {ann: new}
