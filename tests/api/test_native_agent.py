"""`Agent` from Python, with the options of `%%agent`."""

import PIL.Image
import pytest

from agent_magics import Agent, Blocked, ConversableAgent, UsageError, configure
from agent_magics.api.agent import EQUIPMENT
from agent_magics.commands.magics.options import MAGICS
from tests.support.chats import python, said
from tests.support.server import call


def chat_with(agent, message="Go.", **options):
    return Agent("me", no_model=True).initiate_chat(agent, message=message, max_turns=1, **options)


def test_it_takes_every_option_of_the_magic():
    flags = {option.flag[2:].replace("-", "_") for option in MAGICS["agent"].options}
    assert flags == {"name", "model", *EQUIPMENT, *Agent.define.__kwdefaults__}


def test_its_model_is_a_spec_and_its_options_reach_it(server):
    chat_with(Agent("bot", "Be brief.", "other", temperature=0.5, max_tokens=7))
    [body] = server.requests
    assert (body["model"], body["temperature"], body["messages"][0]["content"]) == ("other", 0.5, "Be brief.")


def test_shared_values_reach_the_code_and_results_come_back(server):
    server.say(python("total = sum(numbers)"), "Done. TERMINATE")
    runner = Agent("runner", no_model=True, share={"numbers": [1, 2]}, get="total")
    assert runner.initiate_chat(Agent("coder", assistant=True), message="Add.").variables == {"total": 3}
    assert "`numbers`" in server.seen(0)


def test_an_agentscope_agent_gets_shared_values_too(cell, server):
    server.say(call("execute_python_code", code="print(sum(numbers))"))
    cell("""
from agent_magics import Msg, OpenAIChatModel, ReActAgent, Toolkit
from agent_magics.compat.agentscope.tool import execute_python_code
toolkit = Toolkit(); toolkit.register_tool_function(execute_python_code)
await ReActAgent("bot", "", OpenAIChatModel("m"), toolkit=toolkit, share={"numbers": [40, 2]})(Msg("me", "Go", "user"))
""")
    assert "`numbers`" in server.seen(0)
    assert "42" in server.seen()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"temprature": 0}, "Did you mean 'temperature'"),
        ({"share": ["sales"]}, "share is a dict"),
        ({"user": True, "model": "m"}, "needs a model"),
        ({"model": 3}, "not a int"),
        ({"guard_tool": lambda text: None}, r"\(name, arguments\)"),
        ({"human": "sometimes"}, "ALWAYS"),
    ],
)
def test_a_mistake_names_its_cause(options, cause):
    with pytest.raises(UsageError, match=cause):
        Agent("bot", **options)


def test_a_misspelt_recorded_tool_is_refused(server):
    with pytest.raises(UsageError, match="--recorded names 'sned'"):
        chat_with(Agent("bot", tools={"send": lambda: 1}, recorded="sned"))


def test_tool_calls_lists_each_call_as_it_ran(server, person):
    def double(n: int):
        return 2 * n

    server.say(call("double", n=1), call("double", n="many"))
    person += ['{"n": 4}', ""]
    first, second = chat_with(Agent("bot", tools=double, confirm=double)).tool_calls
    assert (first.name, first.arguments, first.result[-1], first.is_error) == ("double", {"n": 4}, "8", False)
    assert (second.arguments, second.is_error) == ({"n": "many"}, True)


def test_blocked_arguments_are_never_cached_and_an_executors_guard_holds(server, tmp_path):
    def refuse(name, arguments):
        raise Blocked("No.")

    configure(cache="cache")
    server.say(call("send", to="hidden-name"))
    caller = ConversableAgent("caller", llm_config={})
    caller.update_function_signature({"name": "send"})
    runner = ConversableAgent("runner", human_input_mode="NEVER", function_map={"send": print}, guard_tool=refuse)
    chat = runner.initiate_chat(caller, message="Go.", max_turns=2)
    assert "No." in chat.tool_calls[0].result
    assert b"hidden-name" not in (tmp_path / "cache" / "replies.sqlite3").read_bytes()
    assert "hidden-name" not in chat.save("chat.json").read_text()


class TestGuardsComeLast:
    def test_after_a_hook_for_sending(self, bot):
        agent = bot("bot", guard=lambda text: text.replace("secret", "***"))
        agent.register_hook("process_message_before_send", lambda message, **_: f"{message} secret")
        assert said(chat_with(agent))[1] == "reply 1 ***"

    def test_around_a_direct_call(self, bot, server):
        agent = bot("bot", guard=str.upper, guard_input=lambda text: "Changed.")
        assert agent.client.create(prompt="Go.").choices[0].message.content == "REPLY 1"
        assert server.seen() == "Changed."

    def test_a_message_that_is_only_a_picture_is_checked(self, server):
        def refuse(text):
            raise Blocked("No pictures.")

        assert chat_with(Agent("bot", guard_input=refuse), [PIL.Image.new("RGB", (9, 9))]).stop_reason == "blocked"
        assert server.count == 0

    def test_pictures_stay_between_their_texts(self, server):
        red, blue = (PIL.Image.new("RGB", (9, 9), colour) for colour in ("red", "blue"))
        chat_with(Agent("bot", guard_input=lambda text: text.upper()), ["a", red, "b", blue, "c"])
        blocks = server.requests[0]["messages"][0]["content"]
        assert [block.get("text") for block in blocks] == ["A", None, "B", None, "C"]


def no_ann(name, arguments):
    if "ann" in arguments.values():
        raise Blocked("Not her.")


def test_two_tool_guards_of_one_name_both_run(server):
    sent = []
    server.say(call("send", to="ann"))
    caller = ConversableAgent("caller", llm_config={}, guard_tool=lambda name, arguments: None)
    caller.update_function_signature({"name": "send"})
    runner = Agent("runner", tools={"send": lambda to: sent.append(to)}, guard_tool=lambda *call: no_ann(*call))
    chat = runner.initiate_chat(caller, message="Go.", max_turns=2)
    assert sent == []
    assert '"ann' not in chat.save("chat.json").read_text()


def test_arguments_that_the_person_typed_are_guarded_before_they_are_stored(server, person):
    sent = []
    server.say(call("send", to="bob"))
    person += ['{"to": "ann"}']
    chat = chat_with(Agent("bot", tools={"send": lambda to: sent.append(to)}, confirm="send", guard_tool=no_ann))
    assert sent == []
    assert '"ann' not in chat.save("chat.json").read_text()
