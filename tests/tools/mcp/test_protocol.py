"""What the protocol asks of a client: pages, changes, cancelling and tokens."""

import json
from pathlib import Path

import pytest

from agent_magics import UsageError
from tests.support.mcp_configs import heard, plain_server, shop, shop_over_http, write_servers
from tests.support.programs import has_ended
from tests.support.server import call


def page(tools, cursor=None):
    return {"tools": list(tools), "nextCursor": cursor}


@pytest.mark.parametrize(
    "pages",
    [
        pytest.param({"first": page("ab", ""), "": page("c")}, id="an empty cursor leads on"),
        pytest.param({"first": page("abc", "")}, id="an empty cursor is refused"),
        pytest.param({"first": page("abc", ""), "": page("abc", "")}, id="an empty cursor starts again"),
        pytest.param({"first": page("ab", "x"), "x": page("bc", "x")}, id="a cursor repeats"),
        pytest.param(
            {"first": page("a", "x"), "x": page("", "y"), "y": page("bc", "x")}, id="an empty page, in a ring"
        ),
    ],
)
def test_each_tool_is_offered_once(use, server, pages):
    use(f"--mcp {write_servers(plain=plain_server(pages=pages))}")
    assert server.offered() == ["a", "b", "c"]


def test_a_page_that_fails_is_not_passed_over(use):
    with pytest.raises(UsageError, match="plain failed to list its tools"):
        use(f"--mcp {write_servers(plain=plain_server(pages={'first': page('a', 'lost')}))}")


def test_tools_are_listed_again_when_an_older_server_says_that_they_changed(use, server):
    file = write_servers(plain=plain_server("swap", "old"))
    _, added, gone = use(f"--mcp {file}", *map(call, ["swap", "added", "old"]))
    assert [server.offered(0), server.offered(1)] == [["swap", "old"], ["added"]]
    assert json.loads(added.content)["tool"] == "added" and "no longer offers" in gone.content
    assert len(heard("tools/call")) == 2


def test_a_tool_that_a_call_adds_is_offered_next(use, server):
    assert use(f"--mcp {write_servers(shop=shop())}", call("unlock"), call("vault"))[1].content == "Gold."
    assert "vault" not in server.offered(0) and "vault" in server.offered(1)


def test_a_tool_that_is_added_later_can_be_excluded(use, server):
    _, refused = use(f"--mcp {write_servers(shop=shop(excludeTools=['vault']))}", call("unlock"), call("vault"))
    assert refused.is_error and "vault" not in server.offered()


def test_a_slow_call_is_cancelled_and_its_server_lives_on(use):
    file = write_servers(plain=plain_server("quick", "slow", tool_timeout_sec=2))
    before, slow, after = use(f"--mcp {file}", *map(call, ["quick", "slow", "quick"]))
    assert "didn't answer within 2 seconds, and was told to cancel" in slow.content and slow.is_error
    assert [one["params"]["requestId"] for one in heard("notifications/cancelled")] == [heard("tools/call")[1]["id"]]
    assert json.loads(before.content)["process"] == json.loads(after.content)["process"]


def test_a_server_that_stays_deaf_is_ended_and_starts_again(use):
    file = write_servers(plain=plain_server("quick", "freeze", tool_timeout_sec=2))
    before, frozen, after = use(f"--mcp {file}", *map(call, ["quick", "freeze", "quick"]))
    assert "and was stopped" in frozen.content and not after.is_error
    assert has_ended(json.loads(before.content)["process"])


@pytest.mark.parametrize("transport", ["streamable-http", "sse"])
def test_a_wrong_missing_or_expired_token_is_named_as_the_cause(use, transport):
    def with_token(token):
        return f"--mcp {write_servers(shop={'url': url, 'headers': {'Authorization': f'Bearer {token}'}})}"

    def expire(body):
        Path("expired").touch()
        return call("count")

    with shop_over_http(transport, SHOP_TOKEN="right-0123456789") as url:
        with pytest.raises(UsageError, match=r"refused its token \(status 401\).*header Authorization") as refusal:
            use(with_token("wrong-0123456789"))
        assert "wrong-0123456789" not in str(refusal.value) and "address" not in str(refusal.value)
        with pytest.raises(UsageError, match="wants a valid token"):
            use(f"--mcp {url}")
        counted, expired = use(with_token("right-0123456789"), call("count"), expire)
    assert counted.content.startswith("call 1") and "refused its token" in expired.content


def test_an_older_server_is_found_at_an_address_that_doesnt_say_so(use):
    with shop_over_http("sse") as url:
        assert use(f"--mcp {url.replace('/sse', '/ss%65')}", call("count"))[0].content.startswith("call 1")
