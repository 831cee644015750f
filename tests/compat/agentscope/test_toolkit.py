import asyncio
from pathlib import Path

import pydantic
import pytest

from agent_magics.compat.agentscope import text_files
from agent_magics.compat.agentscope.tool import Toolkit, insert_text_file, view_text_file, write_text_file
from agent_magics.sandbox.workdir import WorkDir
from tests.support.agentscope_lessons import double, offered, responses, tell, text, tool_results, toolkit_of, use
from tests.support.server import call


def halve(n: int):
    """Halves a number.

    It rounds down.
    """
    return text(str(n // 2))


def grouped():
    toolkit = toolkit_of(double)
    toolkit.create_tool_group("division", "Makes numbers smaller.", notes="Mind the remainder.")
    toolkit.register_tool_function(halve, "division")
    return toolkit


def test_only_the_tools_of_active_groups_are_offered_and_run():
    toolkit = grouped()
    assert offered(toolkit) == ["double"] and toolkit.get_activated_notes() == ""
    assert "division" in use(toolkit, "halve", n=8)[0]
    toolkit.update_tool_groups(["division"], active=True)
    assert offered(toolkit) == ["double", "halve"] and use(toolkit, "halve", n=8) == ["4"]
    assert "Mind the remainder." in toolkit.get_activated_notes()
    assert toolkit.state_dict() == {"active_groups": ["division"]}
    toolkit.remove_tool_groups("division")
    assert list(toolkit.tools) == ["double"] and not toolkit.groups


@pytest.mark.parametrize(
    "mistake",
    [
        lambda toolkit: toolkit.create_tool_group("division", "Again."),
        lambda toolkit: toolkit.create_tool_group("basic", "Again."),
        lambda toolkit: toolkit.remove_tool_groups(["basic"]),
        lambda toolkit: toolkit.register_tool_function(halve, "divison", func_name="other"),
        lambda toolkit: toolkit.remove_tool_function("doubel", allow_not_exist=False),
        lambda toolkit: toolkit.register_tool_function(double, namesake_strategy="merge"),
    ],
)
def test_mistakes_change_nothing(mistake):
    with pytest.raises(ValueError, match=r"group|doubel|namesake_strategy"):
        mistake(toolkit := grouped())
    assert list(toolkit.tools) == ["double", "halve"]


def test_a_model_switches_groups_within_one_reply(react, server):
    switch = "reset_equipped_tools"
    server.say(call("halve", n=8), call(switch, division=True), call("halve", n=8), call(switch), "Done.")
    tell(react(toolkit=grouped(), enable_meta_tool=True))
    assert ["halve" in server.offered(index) for index in range(5)] == [False, False, True, True, False]
    refused, switched, halved, _ = tool_results(server)
    assert "division" in refused and "Mind the remainder." in switched and halved == "4"
    assert server.requests[0]["tools"][-1]["function"]["parameters"]["properties"] == {
        "division": {"type": "boolean", "default": False, "description": "Makes numbers smaller."}
    }


def test_a_misspelt_group_switches_nothing():
    toolkit = grouped()
    toolkit.update_tool_groups(["division"], active=True)
    assert "The groups are: division" in str(toolkit.reset_equipped_tools(divide=True)) and "halve" in offered(toolkit)
    with pytest.raises(ValueError, match="Did you mean 'division'"):
        toolkit.update_tool_groups(["divison"], active=False)


def wrapping(mark):
    async def middleware(kwargs, next_handler):
        kwargs["tool_call"]["input"]["word"] += mark
        async for response in await next_handler(**kwargs):
            yield text(response.content[0]["text"] + mark)

    return middleware


def spell(word: str):
    yield text(word[0], stream=True, is_last=False)
    yield text(f"{word}.", stream=True)


def test_middleware_wraps_each_response_in_order_and_outside_postprocessing(react, server):
    toolkit = toolkit_of(spell, postprocess_func=lambda call, response: text(response.content[0]["text"].upper()))
    for mark in "ab":
        toolkit.register_middleware(wrapping(mark))
    assert use(toolkit, "spell", word="x") == ["Xba", "XAB.ba"]
    server.say(call("spell", word="y"), "Done.")
    tell(react(toolkit=toolkit))
    assert tool_results(server) == ["YAB.ba"]


def test_middleware_may_answer_in_a_tools_place_and_runs_once_in_a_replay(react, server, start_replay):
    async def refuse_large(kwargs, next_handler):
        seen.append(kwargs["tool_call"]["id"])
        if kwargs["tool_call"]["input"]["n"] > 9:
            yield text("Too large.")
            return
        async for response in await next_handler(**kwargs):
            yield text(f"{response.content[0]['text']}!")

    seen, toolkit = [], toolkit_of(double)
    toolkit.register_middleware(refuse_large)
    server.say(call("double", n=10), call("double", n=1), "Done.")
    tell(react(toolkit=toolkit))
    assert tool_results(server) == ["Too large.", "2!"]
    start_replay()
    assert tell(react(toolkit=toolkit)).get_text_content() == "Done." and seen == ["call_1_0", "call_2_0"] * 2


def test_a_tools_error_passes_the_middleware_as_text(react, server):
    def fail(word: str):
        raise OSError(f"no {word}")

    toolkit = toolkit_of(fail)
    toolkit.register_middleware(wrapping("!"))
    server.say(call("fail", word="ink"), "Done.")
    tell(react(toolkit=toolkit))
    assert tool_results(server) == ["Error: no ink!!"]


def test_middleware_that_yields_nothing_is_named():
    async def forgetful(kwargs, next_handler):
        await next_handler(**kwargs)

    toolkit = toolkit_of(double)
    toolkit.register_middleware(forgetful)
    with pytest.raises(ValueError, match=r"forgetful must be .* yields"):
        use(toolkit, "double", n=1)


def test_a_cancelled_tool_keeps_what_it_had_said():
    async def count():
        yield text("1, 2", stream=True, is_last=False)
        raise asyncio.CancelledError

    async def sleep():
        raise asyncio.CancelledError

    toolkit = toolkit_of(count, sleep)
    counted, slept = (asyncio.run(responses(toolkit, name))[-1] for name in ("count", "sleep"))
    assert counted.is_interrupted and counted.is_last and counted.content[0]["text"] == "1, 2" and slept.is_interrupted


def test_an_extended_model_adds_arguments(react, server):
    class Why(pydantic.BaseModel):
        reason: str = pydantic.Field(description="Why it is needed.")

    def order(item: str, shop: str, **more):
        return text(f"{item} from {shop}, {more}")

    toolkit = toolkit_of(order, preset_kwargs={"shop": "north"})
    toolkit.set_extended_model("order", Why)
    parameters = toolkit.get_json_schemas()[0]["function"]["parameters"]
    assert parameters["required"] == ["item", "reason"]
    assert parameters["properties"]["reason"] == {"type": "string", "description": "Why it is needed."}
    server.say(call("order", item="tea", reason="thirst"), "Done.")
    tell(react(toolkit=toolkit))
    assert tool_results(server) == ["tea from north, {'reason': 'thirst'}"]
    with pytest.raises(ValueError, match="item"):
        toolkit.set_extended_model("order", pydantic.create_model("Clash", item=(int, ...)))
        toolkit.get_json_schemas()


@pytest.mark.parametrize(("strategy", "results"), [("skip", ["8"]), ("override", ["2"]), ("rename", ["8", "2"])])
def test_namesakes(strategy, results):
    toolkit = toolkit_of(double)
    toolkit.register_tool_function(halve, func_name="double", namesake_strategy=strategy)
    assert [use(toolkit, name, n=4)[0] for name in offered(toolkit)] == results


def test_a_short_description():
    [schema] = toolkit_of(halve, include_long_description=False).get_json_schemas()
    assert schema["function"]["description"] == "Halves a number."


def skill(front_matter):
    Path("tea").mkdir(exist_ok=True)
    Path("tea/SKILL.md").write_text(f"---\n{front_matter}\n---\nBoil water.\n")
    return "tea"


@pytest.mark.parametrize(
    "description",
    ["Makes tea, well.", '"Makes tea, well."', "'Makes tea, well.'", ">-\n  Makes tea,\n  well.", "Makes\n tea, well."],
)
def test_a_skill_is_listed_in_the_system_prompt(react, server, description):
    toolkit = Toolkit(agent_skill_instruction="Skills:", agent_skill_template="{name} in {dir}: {description}")
    bot = react(toolkit=toolkit)
    toolkit.register_agent_skill(skill(f"description: {description}\nname: brewing\nmore:\n  name: other"))
    tell(bot)
    assert server.seen().startswith("Be brief.\n\nSkills:\nbrewing in tea: Makes tea, well.\n")
    toolkit.remove_agent_skill("brewing")
    assert bot.sys_prompt == "Be brief."


def test_a_skill_needs_a_description():
    with pytest.raises(ValueError, match="description"):
        Toolkit().register_agent_skill(skill("description:\nname: brewing"))


def test_file_tools_reach_only_the_sandbox_and_skills():
    toolkit = toolkit_of(view_text_file, write_text_file, insert_text_file)
    toolkit.register_agent_skill(skill("name: brewing\ndescription: Makes tea."))
    (diary := Path("diary.txt").resolve()).write_text("Private.")
    Path("tea/link.txt").symlink_to(diary)
    assert use(toolkit, "view_text_file", file_path="tea/SKILL.md", ranges=[-1, -1]) == ["5: Boil water."]
    for path in (diary, "tea/link.txt", "tea/../diary.txt"):
        assert use(toolkit, "view_text_file", file_path=str(path))[0].startswith("Error: ")
    use(toolkit, "write_text_file", file_path=str(diary), content="Changed.")
    use(toolkit, "write_text_file", file_path="list.txt", content="a\n```\nc")
    use(toolkit, "write_text_file", file_path="list.txt", content="'C'", ranges=[3, 3])
    use(toolkit, "insert_text_file", file_path="list.txt", content="é", line_number=1)
    assert use(toolkit, "view_text_file", file_path="list.txt") == ["1: é\n2: a\n3: ```\n4: 'C'"]
    assert "from 1 to 5" in use(toolkit, "insert_text_file", file_path="list.txt", content="z", line_number=9)[0]
    assert diary.read_text() == "Private." and not Path("list.txt").exists()


def test_a_given_schema_takes_the_description_and_hides_the_presets():
    def fetch(city: str, key: str):
        return city + key

    parameters = {"type": "object", "properties": {"city": {}, "key": {}}, "required": ["key"]}
    schema = {"type": "function", "function": {"name": "fetch", "description": "Old.", "parameters": parameters}}
    toolkit = toolkit_of(fetch, json_schema=schema, func_description="New.", preset_kwargs={"key": "!"})
    told = {"name": "fetch", "description": "New.", "parameters": {"type": "object", "properties": {"city": {}}}}
    assert toolkit.get_json_schemas()[0]["function"] == told and use(toolkit, "fetch", city="Oslo") == ["Oslo!"]
    assert parameters["required"] == ["key"] and "key" in parameters["properties"]
    with pytest.raises(ValueError, match="json_schema must be"):
        toolkit_of(fetch, json_schema=told)


def test_removing_a_misspelt_group_names_the_right_ones():
    (toolkit := toolkit_of()).create_tool_group("weather", "Forecasts.")
    with pytest.raises(ValueError, match="It has: basic, weather"):
        toolkit.remove_tool_groups("rain")


def test_editing_a_file_leaves_the_other_lines_endings():
    (work_dir := WorkDir()).write("notes.txt", b"a\r\nb\r\n")
    text_files.insert(work_dir, "notes.txt", "c", 3)
    text_files.write(work_dir, "notes.txt", "d", [2, 2])
    assert (work_dir.path / "notes.txt").read_bytes() == b"a\r\nd\r\nc\r\n"
