"""Gathered chats, and users' coroutines."""

import asyncio
import threading

import pytest

from agent_magics import GroupChat, GroupChatManager, ScriptedModel, a_initiate_chats, register_function
from tests.support.chats import said
from tests.support.server import call


def gathered(*chats):
    async def gather():
        return await asyncio.gather(*chats)

    return asyncio.run(gather())


def echo_task(body):
    return {
        "text": f"On {next(m['content'] for m in body['messages'] if m['content'].startswith('Task'))}",
        "delay": 0.02,
    }


def test_gathered_chats_of_the_same_agents_each_keep_their_own_history(bot, server):
    ann, bob = bot("ann"), bot("bob")
    server.otherwise = echo_task
    results = gathered(*(ann.a_initiate_chat(bob, message=f"Task {n}", max_turns=2) for n in range(3)))
    for n, result in enumerate(results):
        assert (
            said(result) == [entry["content"] for entry in result.chat_history] == [f"Task {n}", *[f"On Task {n}"] * 3]
        )
    assert ann.chat_messages[bob] == results[-1].chat_history


def test_so_do_groups_and_chats_by_id(bot, server):
    members = [bot(name) for name in "abc"]
    manager = GroupChatManager(GroupChat(members, max_round=3, speaker_selection_method="round_robin"))
    server.otherwise = lambda body: {"text": "On " + body["messages"][-1]["content"].split()[-1], "delay": 0.02}
    queue = [{"sender": members[0], "recipient": manager, "message": f"Task {n}", "chat_id": n} for n in range(2)]
    results = asyncio.run(a_initiate_chats(queue))
    assert [said(results[n]) for n in range(2)] == [[f"Task {n}", f"On {n}", f"On {n}"] for n in range(2)]
    assert [entry["content"] for entry in manager.groupchat.messages] == said(results[1])


def test_gathered_chats_leave_all_their_histories_behind(bot):
    ann, bob, cy = bot("ann"), bot("bob"), bot("cy")
    ann.initiate_chat(bob, message="First.", max_turns=1)
    more = [ann.a_initiate_chat(bob, message=text, max_turns=1, clear_history=False) for text in ("One.", "Two.")]
    gathered(*more, ann.a_initiate_chat(cy, message="Other.", max_turns=1))
    assert [entry["content"] for entry in ann.chat_messages[bob][::2]] == ["First.", "One.", "Two."]
    assert len(ann.chat_messages[cy]) == len(cy.chat_messages[ann]) == 2


def user_of(tool, plain):
    def reply(messages):
        return "Done." if messages[-1]["role"] == "tool" else {"tool": "tool"}

    me, helper = plain("me"), plain("helper", llm_config=ScriptedModel(reply))
    register_function(tool, caller=helper, executor=me, name="tool")
    return me, helper


def test_an_async_tool_keeps_its_connection_from_chat_to_chat(plain, server):
    kept = []

    async def tool():
        if not kept:
            kept.extend(await asyncio.open_connection("127.0.0.1", server.server_port))
        reader, writer = kept
        body = b'{"model": "m", "messages": [{"role": "user", "content": "Hello"}]}'
        writer.write(b"POST / HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        await reader.readuntil(b"total_tokens")
        return threading.current_thread().name

    me, helper = user_of(tool, plain)
    answers = [said(me.initiate_chat(helper, message="Go.", max_turns=2))[2] for _ in range(3)]
    assert answers == [threading.current_thread().name] * 3 and server.count == 3
    kept[1].close()


def test_the_async_tools_of_gathered_chats_wait_together(plain):
    all_there = asyncio.Barrier(6)

    async def tool():
        await asyncio.wait_for(all_there.wait(), 20)
        return "Met."

    me, helper = user_of(tool, plain)
    results = gathered(*(me.a_initiate_chat(helper, message="Go.", max_turns=2) for _ in range(6)))
    assert [said(result)[2] for result in results] == ["Met."] * 6


def test_gathered_async_tools_that_start_chats_each_nest_them_in_their_own(plain, bot, server):
    expert, numbers = bot("expert"), iter(range(3))
    server.otherwise = echo_task

    async def inner_tool():
        await asyncio.sleep(0)
        return "Deep."

    async def tool():
        deep_me, deep_helper = user_of(inner_tool, plain)
        assert said(deep_me.initiate_chat(deep_helper, message="Go.", max_turns=2))[2] == "Deep."
        return await expert.a_generate_reply([{"content": f"Task {next(numbers)}"}])

    me, helper = user_of(tool, plain)
    for result in gathered(*(me.a_initiate_chat(helper, message="Go.", max_turns=2) for _ in range(3))):
        assert [message.depth for message in result.messages] == [0, 0, 1, 1, 1, 1, 1, 0, 0]
        assert said(result)[6] == said(result)[7] and said(result)[6].startswith("On Task")


@pytest.mark.kernel
@pytest.mark.parametrize("waiting", ["await task", "await asyncio.wait([task])", "await asyncio.wait_for(task, 500)"])
def test_a_tool_that_awaits_the_kernels_loop_fails_with_the_reason(kernel, server, waiting):
    server.say(call("tool"))
    kernel.run(f"import asyncio\ntask = asyncio.ensure_future(asyncio.sleep(500))\nasync def tool(): {waiting}")
    chat = kernel.run("%agent me --no-model\n%agent bot --tools tool", "%%initiate_chat me bot --max-turns 1\nGo.")
    assert "that loop stands still" in chat.text


@pytest.mark.kernel
def test_stop_cancels_an_async_tool(kernel, server):
    server.say(call("tool"))
    tool = "async def tool():\n try: print('begun'); await asyncio.sleep(500)\n finally: tidied.append(1)"
    kernel.run(f"import asyncio\ntidied = []\n{tool}\n%agent me --no-model\n%agent bot --tools tool")
    chat = kernel.start("%%initiate_chat me bot --max-turns 1\nGo.")
    kernel.until(lambda: "begun" in chat.text)
    kernel.manager.interrupt_kernel()
    assert kernel.finish(chat).traceback and kernel.value("[tidied, last_chat.stop_reason]") == [[1], "interrupted"]
