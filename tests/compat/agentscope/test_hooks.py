import asyncio

import pydantic
import pytest

from agent_magics.compat.agentscope.agent import AgentBase, ReActAgent, UserAgent
from agent_magics.compat.agentscope.message import Msg
from agent_magics.compat.agentscope.pipeline import MsgHub, stream_printing_messages
from tests.support.agentscope_lessons import double, tell, tool_results, toolkit_of
from tests.support.server import call, error


@pytest.fixture
def echo_class():
    class Echo(AgentBase):
        async def reply(self, msg, *, end=""):
            return Msg("echo", msg.content + end, "assistant")

    yield Echo
    Echo.clear_class_hooks()


def adding(mark):
    def hook(agent, arguments):
        arguments["msg"].content += mark
        return arguments

    return hook


def test_an_agents_own_hooks_run_before_its_classs_and_on_copies(echo_class):
    async def after(agent, arguments, output):
        return Msg("echo", f"{output.content}|{sorted(arguments)}", "assistant")

    echo, said = echo_class(), Msg("me", "x", "user")
    echo_class.register_class_hook("pre_reply", "c", adding("c"))
    echo.register_instance_hook("pre_reply", "a", adding("a"))
    echo.register_instance_hook("pre_reply", "lost", lambda agent, arguments: adding("?")(agent, arguments) and None)
    echo.register_instance_hook("post_reply", "after", after)
    assert asyncio.run(echo(said, end="!")).content == "xac!|['end', 'msg']" and said.content == "x"
    echo.remove_instance_hook("pre_reply", "a")
    echo.clear_instance_hooks("post_reply")
    assert tell(echo, "x").content == "xc"
    echo_class.remove_class_hook("pre_reply", "c")
    assert tell(echo, "x").content == "x"


def test_a_reply_that_calls_super_runs_each_hook_once(echo_class):
    class Louder(echo_class):
        async def reply(self, *args, **kwargs):
            return await super().reply(*args, end="!", **kwargs)

    louder, seen = Louder(), []
    louder.register_instance_hook("pre_reply", "look", lambda agent, arguments: seen.append(sorted(arguments)))
    assert tell(louder, "x").content == "x!" and seen == [["args", "kwargs"]]


def test_a_class_hook_reaches_subclasses_and_no_others(echo_class):
    class Child(echo_class):
        pass

    class Sibling(echo_class):
        pass

    echo_class.register_class_hook("pre_reply", "parent", adding("p"))
    Child.register_class_hook("pre_reply", "child", adding("c"))
    assert [tell(kind(), "").content for kind in (Child, Sibling)] == ["pc", "p"]
    echo_class.clear_class_hooks()
    assert tell(Child(), "").content == ""


def test_mistakes_with_hooks_are_named(echo_class):
    echo = echo_class()
    with pytest.raises(ValueError, match="Did you mean 'pre_reply'"):
        echo.register_instance_hook("pre_replay", "a", print)
    with pytest.raises(ValueError, match="no pre_reply hook 'a'"):
        echo.remove_instance_hook("pre_reply", "a")
    echo.register_instance_hook("pre_reply", "wrong", lambda agent, arguments: arguments["msg"])
    with pytest.raises(ValueError, match=r"hook wrong returned Msg.*a dict of the arguments: msg, end"):
        tell(echo)


def test_the_order_of_all_hooks_in_a_reply_with_a_tool(react, server):
    server.say(call("double", n=2), "Four.")
    bot, order = react(toolkit=toolkit_of(double)), []
    for kind in bot.supported_hook_types:

        def note(agent, arguments, *output, kind=kind):
            if arguments.get("last", True):
                order.append(kind)

        bot.register_instance_hook(kind, "note", note)
    assert tell(bot).get_text_content() == "Four."
    reasoning, acting = ([f"pre_{step}", "pre_print", "post_print", f"post_{step}"] for step in ("reasoning", "acting"))
    assert order == ["pre_reply", *reasoning, *acting, *reasoning, "post_reply"]
    assert [msg.role for msg in asyncio.run(bot.memory.get_memory())] == ["user", "assistant", "system", "assistant"]


def test_hooks_steer_the_model_and_the_tools(react, server):
    async def remind(agent, arguments):
        await agent.memory.add(Msg("me", f"Reminder {await agent.memory.size()}.", "user"))
        return {"tool_choice": "auto" if server.count else "required"}

    def other_number(agent, arguments):
        arguments["tool_call"]["input"]["n"] = 5
        return arguments

    async def edit_result(agent, arguments, output):
        (await agent.memory.get_memory())[-1].content[0]["output"][0]["text"] += " apples"

    def shout(agent, arguments, output):
        words = output.get_text_content()
        return Msg("bot", words.upper(), "assistant") if words else None

    server.say(call("double", n=2), "Ten.")
    bot = react(toolkit=toolkit_of(double))
    hooks = {"pre_reasoning": remind, "pre_acting": other_number, "post_acting": edit_result, "post_reasoning": shout}
    for kind, hook in hooks.items():
        bot.register_instance_hook(kind, "steer", hook)
    assert tell(bot).get_text_content() == "TEN." and tool_results(server) == ["10 apples"]
    assert [request["tool_choice"] for request in server.requests] == ["required", "auto"]
    assert server.seen(0).endswith("Reminder 1.") and server.seen(1).endswith("Reminder 4.")


def test_a_print_hook_changes_what_is_shown_and_nothing_else(react, server, capsys):
    def mask(agent, arguments):
        return arguments | {"msg": Msg("bot", "(hidden)", "assistant")}

    server.say("The code is 1234.")
    bot = react()
    bot.register_instance_hook("pre_print", "mask", mask)
    assert tell(bot).get_text_content() == "The code is 1234."
    assert (shown := capsys.readouterr().out).count("(hidden)") == 1 and "1234" not in shown


def test_printed_calls_and_results_are_shown(react, server, capsys):
    server.say(call("double", n=21), "Done.")
    bot = react(toolkit=toolkit_of(double))
    bot.register_instance_hook("post_print", "nothing", lambda *_: None)
    tell(bot)
    assert [(shown := capsys.readouterr().out).count("double"), shown.count("42"), shown.count("Done.")] == [1, 1, 1]


def test_the_persons_answer_is_printed_too(person):
    person.append("Hello.")
    me, printed = UserAgent("me"), []
    me.register_instance_hook("pre_print", "note", lambda agent, arguments: printed.append(arguments["msg"].content))
    assert asyncio.run(me()).content == "Hello." and printed == ["Hello."]


def test_an_observe_hook_changes_what_is_heard_in_a_hub(react):
    ann, bob = react("ann"), react("bob")
    bob.register_instance_hook("pre_observe", "muffle", lambda *_: {"msg": Msg("ann", "Mumble.", "assistant")})

    async def main():
        async with MsgHub([ann, bob]):
            await ann(Msg("me", "Speak.", "user"))
        return [msg.content for msg in await bob.memory.get_memory()]

    assert asyncio.run(main()) == ["Mumble."]


def test_a_subclass_may_have_its_own_steps(react, server):
    class Counting(ReActAgent):
        steps = ""

        async def _reasoning(self, tool_choice=None):
            self.steps += "r"
            return await super()._reasoning(tool_choice)

        async def _acting(self, tool_call):
            self.steps += "a"
            return await super()._acting(tool_call)

    server.say(call("double", n=1), call("double", n=2), "Enough.")
    bot = react(kind=Counting, toolkit=toolkit_of(double), max_iters=2)
    assert tell(bot).get_text_content() == "Enough." and bot.steps == "rara" and server.offered() == []


def test_a_structured_reply_passes_the_hooks(react, server):
    class Vote(pydantic.BaseModel):
        score: int

    server.say('{"score": 3}')
    bot, seen = react(), []
    bot.register_instance_hook("post_reasoning", "note", lambda agent, arguments, output: seen.append(output.metadata))
    assert tell(bot, structured_model=Vote).metadata == {"score": 3} and seen == [{"score": 3}]


def test_printed_messages_stream_while_the_reply_goes_on(react, server):
    server.say(call("double", n=2), "Four.")
    bot = react(toolkit=toolkit_of(double))

    async def main():
        stream = stream_printing_messages([bot], bot(Msg("me", "Go.", "user")))
        return [(msg.content[0]["type"], server.count) async for msg, last in stream if last]

    assert asyncio.run(main()) == [("tool_use", 1), ("tool_result", 1), ("text", 2)]


def test_a_stream_raises_its_works_error_and_takes_its_queue_back(react, server):
    server.say(error(401))
    bot = react()

    async def main():
        return [item async for item in stream_printing_messages([bot], bot(Msg("me", "Go.", "user")))]

    with pytest.raises(Exception, match="401"):
        asyncio.run(main())
    assert bot.msg_queue is None


class Sleeper(AgentBase):
    async def reply(self, msg):
        await asyncio.sleep(60)

    async def handle_interrupt(self, msg):
        return Msg("sleeper", f"Woken during {msg.content}", "assistant")


def test_an_interrupted_call_gives_what_handle_interrupt_does():
    async def main():
        task = asyncio.create_task((sleeper := Sleeper())(Msg("me", "a nap", "user")))
        await asyncio.sleep(0)
        await sleeper.interrupt()
        return await task

    assert asyncio.run(main()).content == "Woken during a nap"


def test_a_timeout_is_not_taken_for_an_interrupt():
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(Sleeper()(Msg("me", "a nap", "user")), 0.01))


def test_a_hook_can_interrupt_its_agent(react, server):
    server.say(call("double", n=2))
    bot = react(toolkit=toolkit_of(double))

    async def stop(agent, arguments, output):
        await agent.interrupt()

    bot.register_instance_hook("post_acting", "stop", stop)
    assert tell(bot).metadata == {"interrupted": True} and server.count == 1
