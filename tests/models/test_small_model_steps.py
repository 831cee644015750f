"""The steps to which a small model's grammar is held."""

import json

import pytest

from agent_magics.core.history import HistoryItem
from agent_magics.core.messages import Message
from agent_magics.core.parts import UNTIL, PlanStep, ToolCall, ToolResult
from agent_magics.models import json_tools
from agent_magics.models.prompt import Request

WEB = {"search_web": ["query"], "read_page": ["url"]}
REPO = {"read_file": ["path"], "search_files": ["text"], "edit_file": ["path", "old"], "write_file": ["path"]}
PLAN = {"update_plan": ["steps"], **WEB}
A, B = "https://a.example/1", "https://a.example/2"


def used(name, content="Text.", arguments=(), **fields):
    call = ToolCall("id", name, json.dumps(dict(arguments)))
    result = ToolResult("id", name, content, **fields)
    return [
        HistoryItem(Message("bot", source="model", tool_calls=(call,)), "assistant"),
        HistoryItem(Message("bot", source="tool", parts=(result,)), "tool"),
    ]


def allowed(tools, *rounds, task="Do it.", are_ours=True):
    """Each tool with the only values of its first argument, and "reply"."""
    listed = [
        {"function": {"name": name, "parameters": {"properties": {one: {"type": "string"} for one in arguments}}}}
        for name, arguments in tools.items()
    ]
    history = [HistoryItem.written("user", task), *(item for one in rounds for item in one)]
    request = Request("", history, tools=listed, built_in_tools=list(tools) * are_ours)
    choices = [one["properties"] for one in json_tools.schema(request, None)["anyOf"]]
    calls = {one["tool"]["const"]: one["arguments"]["properties"] for one in choices if "arguments" in one}
    found = {name: next(iter(arguments.values())).get("enum") for name, arguments in calls.items()}
    return found | ({"reply": None} if any("reply" in one for one in choices) else {})


SEARCH, READ = used("search_web", links=(A, B)), used("read_page", arguments={"url": A}, pages=(A,))


def test_a_page_is_offered_only_once_its_address_is_known():
    assert allowed(WEB) == {"search_web": None, "reply": None}
    assert allowed(WEB, task=f"Read {A}.")["read_page"] == [A]


def test_after_a_search_one_of_its_pages_must_be_read():
    assert allowed(WEB, SEARCH) == {"read_page": [A, B]}


def test_a_page_is_read_again_only_for_its_next_part():
    assert allowed(WEB, SEARCH, READ) == {"search_web": None, "read_page": [B], "reply": None}
    long = used("read_page", "(Part 1 of 2. For more, give part=2.)", {"url": A}, pages=(A,))
    assert allowed(WEB, SEARCH, long)["read_page"] == [A, B]


def test_a_search_that_finds_the_same_again_is_not_repeated():
    assert allowed(WEB, used("search_web", "Nothing."), used("search_web", "Nothing.")) == {"reply": None}


def test_a_file_is_read_before_any_is_changed():
    assert allowed(REPO).keys() == {"read_file", "search_files", "reply"}
    assert allowed(REPO, used("read_file", arguments={"path": "a.py"}))["edit_file"] == ["a.py"]


def test_a_failed_command_is_answered_with_tools():
    failed = used(UNTIL, is_error=True)
    assert allowed(REPO, failed).keys() == {"read_file"}
    assert "reply" not in allowed(REPO, failed, used("read_file", arguments={"path": "a.py"}))


@pytest.mark.parametrize(("status", "may_reply"), [("todo", False), ("done", True)])
def test_a_plan_comes_first_and_is_brought_up_to_date_before_the_reply(status, may_reply):
    plan = used("update_plan", plan=(PlanStep("Read", status),))
    assert allowed(PLAN).keys() == {"update_plan"}
    assert ("reply" in allowed(PLAN, plan, SEARCH, READ)) == may_reply


def test_a_users_own_tools_are_never_held_back():
    assert allowed(WEB, SEARCH, SEARCH, are_ours=False) == {"search_web": None, "read_page": None, "reply": None}
