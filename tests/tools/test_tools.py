import asyncio
import functools
import threading
from typing import Annotated, Literal

import pydantic
import pytest

from agent_magics import ModelError, UsageError, register_function
from agent_magics.tools.schemas import describe
from tests.support.chats import said
from tests.support.server import call


class Point(pydantic.BaseModel):
    title: str
    x: int = 0


def move(where: Point, steps: Annotated[int, "How far"], schema: Literal["a", "b"] = "a") -> str:
    """Moves a point.

    Args:
        where: The start.
    """
    return f"{where.title} {where.x + steps} {schema}"


@pytest.fixture
def chat(bot, plain):
    def run(function, **options):
        caller, executor = bot("caller"), plain("executor", **options)
        register_function(function, caller=caller, executor=executor, name="tool")
        return executor.initiate_chat(caller, message="Go.", max_turns=2)

    return run


def test_the_schema_comes_from_annotations_and_docstring_and_is_the_callers_own(bot, plain, server):
    shared = server.config()
    caller, other = plain("caller", llm_config=shared), plain("other", llm_config=shared)
    assert other.register_for_execution()(caller.register_for_llm()(move)) is move
    [tool] = caller.llm_config["tools"]
    parameters = tool["function"]["parameters"]
    assert tool["function"]["description"] == "Moves a point." and parameters["required"] == ["where", "steps"]
    assert parameters["properties"]["steps"] == {"description": "How far", "type": "integer"}
    assert parameters["properties"]["where"]["description"] == "The start."
    assert "title" in parameters["properties"]["where"]["properties"]
    assert "tools" not in shared and "tools" not in other.llm_config and other.can_execute_function("move")


def test_several_calls_and_each_kind_of_error(chat, server):
    good = '{"where": {"title": "p"}, "steps": "2"}'
    server.say({"calls": [("tool", good), ("tool", '{"steps": "x"}'), ("tol", "{}"), ("tool", "{oops")]})
    results = [result.content for result in chat(move).messages[2].tool_results]
    assert results[0] == "p 2 a" and "where: Field required" in results[1]
    assert "Did you mean 'tool'" in results[2] and "JSON object" in results[3]
    assert [message["role"] for message in server.requests[-1]["messages"]][-4:] == ["tool"] * 4


def test_a_tools_error_goes_back_to_the_model(chat, server):
    server.say(call("tool"))
    chat(lambda: 1 / 0)
    assert "Error: ZeroDivisionError" in server.seen()


def test_what_a_partial_fixes_is_not_the_models_to_change(chat, server):
    server.say(call("tool", key="stolen"))
    assert "Extra inputs" in said(chat(functools.partial(lambda key: key, key="mine")))[2]
    assert "mine" not in str(server.requests)


def test_an_async_tool_runs_on_the_callers_thread(chat, server):
    async def where():
        await asyncio.sleep(0.01)
        return threading.get_ident()

    server.say(call("tool"))
    assert said(chat(where))[2] == str(threading.get_ident())


def test_typing_over_a_call_interrupts_it(chat, server, person):
    server.say(call("tool"))
    person += ["No."]
    chat(lambda: pytest.fail("it ran"), human_input_mode="ALWAYS")
    assert "Run tool" in person.prompts[0] and "USER INTERRUPTED" in server.seen() and server.seen().endswith("No.")


def test_an_agent_runs_its_own_tools_within_its_turn(cell, server):
    server.say(call("add", a=1, b=2), "It is 3.")
    cell("def add(a: int, b: int): return a + b\n%agent asker --no-model\n%agent maths --tools add")
    result = cell("%%initiate_chat asker maths --max-turns 1\n1 + 2?")
    assert said(result) == ["1 + 2?", None, "3", "It is 3."] and len(result.chat_history) == 2


def test_endless_own_calls_are_cut_short(cell, server):
    server.otherwise = lambda body: call("ping") if "tools" in body else "Enough."
    cell("def ping(): return 'pong'\n%agent asker --no-model\n%agent pinger --tools ping")
    assert cell("%%initiate_chat asker pinger --max-turns 1\nGo.").summary == "Enough." and server.count == 11


def test_a_structured_reply_gets_one_retry_that_shows_the_mistake(bot, plain, server):
    server.say('{"x": "far"}', 'Here:\n```json\n{"title": "p", "x": "3"}\n```')
    result = plain("me").initiate_chat(bot("b", {"response_format": Point}), message="Go.", max_turns=1)
    assert result.messages[1].metadata == {"title": "p", "x": 3} and len(result.chat_history) == 2
    assert '{"x": "far"}' in server.seen() and "title: Field required" in server.seen()
    assert server.requests[0]["response_format"]["json_schema"]["schema"] == Point.model_json_schema()
    with pytest.raises(ModelError, match="twice"):
        plain("me").initiate_chat(bot("b", {"response_format": Point}), message="Go.")


def test_an_agent_without_a_model_cannot_call(plain):
    with pytest.raises(UsageError, match="no model"):
        plain("a").register_for_llm()(move)


def test_a_title_in_an_example_is_data_and_stays():
    def shelve(book: Annotated[dict, pydantic.Field(examples=[{"title": "Emma"}])]):
        pass

    assert describe(shelve)["function"]["parameters"]["properties"]["book"]["examples"] == [{"title": "Emma"}]
