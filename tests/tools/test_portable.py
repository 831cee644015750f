"""Tools reach a provider with a name and a schema that it takes."""

import json
import re

import jsonschema
import pytest

from agent_magics import replay
from agent_magics.tools.portable import portable
from tests.support.chats import results
from tests.support.mcp_configs import TALK, heard, plain_server, write_servers
from tests.support.server import call

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
BY_NAME = {"type": "object", "properties": {"name": TEXT}, "required": ["name"]}
BY_ID = {"type": "object", "properties": {"id": NUMBER}, "required": ["id"]}
EITHER = {"type": "object", "anyOf": [BY_NAME, BY_ID]}


@pytest.mark.parametrize(
    ("schema", "right", "wrong"),
    [
        (EITHER, [{"name": "a"}, {"id": 1}], [{"id": "a"}]),
        ({"oneOf": [BY_NAME, {"properties": {"name": NUMBER}, "required": ["name"]}]}, [{"name": 1}], [{}]),
        ({"allOf": [BY_NAME, BY_ID]}, [{"name": "a", "id": 1}], [{"name": "a"}]),
        ({"$ref": "#/$defs/A", "$defs": {"A": BY_NAME}}, [{"name": "a"}], [{"name": 1}, {}]),
        (
            {"properties": {"a": TEXT, "b": TEXT}, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
            [{"b": ""}],
            [{"b": 1}],
        ),
        ({"anyOf": [{"properties": {"a": TEXT, "b": {"$ref": "#/anyOf/0/properties/a"}}}]}, [{"b": ""}], [{"b": 1}]),
        ({"anyOf": [BY_NAME, {"$ref": "#"}]}, [{"name": "a"}], [{"name": 1}]),
        ({"properties": {"at": {"type": "array", "items": [NUMBER, TEXT]}}}, [{"at": [1, "a"]}], [{"at": ["a", 1]}]),
    ],
)
def test_a_mended_schema_is_one_object_that_takes_the_same_arguments(schema, right, wrong):
    mended = portable(schema)
    assert mended["type"] == "object" and not mended.keys() & {"anyOf", "oneOf", "allOf", "$ref"}
    jsonschema.Draft202012Validator.check_schema(mended)
    is_valid = jsonschema.Draft202012Validator(mended).is_valid
    assert all(map(is_valid, right)) and not any(map(is_valid, wrong))


def test_the_model_is_told_which_arguments_go_together():
    assert portable(EITHER)["description"] == "Give one of these sets of arguments: (name) or (id)."


def test_a_list_gets_items_and_a_good_schema_is_left_alone():
    assert portable({"properties": {"a": {"type": "array"}}})["properties"]["a"] == {"type": "array", "items": {}}
    assert portable(BY_NAME) == BY_NAME


def test_only_the_model_sees_the_changed_names(cell, server, person, new_kernel):
    filtered = {"type": "object", "properties": {"$filter": TEXT}, "required": ["$filter"]}
    tools = [{"name": "3d_view", "inputSchema": filtered}, {"name": "tool_3d_view", "inputSchema": EITHER}, "é" * 70]
    agents = f"%agent me --no-model\n%agent bot --mcp {write_servers(plain=plain_server(*tools))} --confirm 3d_view"
    cell(agents)
    person += ["y", "y"]
    server.say(call("_tool_3d_view", _filter="tea"))
    chat = cell(TALK)
    assert len(set(server.offered())) == 3 and all(re.fullmatch(r"[A-Za-z_]\w{0,63}", one) for one in server.offered())
    sent = [tool["function"]["parameters"] for tool in server.requests[0]["tools"]]
    assert sent[0]["required"] == ["_filter"] and list(sent[1]["properties"]) == ["name", "id"]
    asked = heard("tools/call")[0]["params"]
    assert (asked["name"], asked["arguments"]) == ("3d_view", {"$filter": "tea"})
    assert results(chat)[0].name == "3d_view" and "approved" in results(chat)[0].note
    earlier = server.requests[1]["messages"][-2]["tool_calls"][0]["function"]
    assert (earlier["name"], json.loads(earlier["arguments"])) == ("_tool_3d_view", {"_filter": "tea"})
    chat.save("chat.json")
    new_kernel(agents)
    replay("chat.json")
    assert results(cell(TALK))[0].content == results(chat)[0].content and server.count == 2
