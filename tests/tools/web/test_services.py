"""`search_web`. A server of the test's own stands in for each service, with answers in that service's form."""

import json

import ddgs
import pytest
from ddgs.exceptions import DDGSException
from yarl import URL

from agent_magics import Agent, UsageError
from agent_magics.tools.web import services
from tests.support.chats import everything_stored
from tests.support.server import call

SEARCH = call("search_web", query="ferry & boat")
KEY = "tvly-0123456789abcdefghij"


def answering(value):
    return lambda request: request.answer(200, json.dumps(value), "application/json")


def test_searxng(site, browse):
    chat = browse(SEARCH, call("read_page", url=f"{site.url}/ferry"), task="How long?")
    assert chat.tool_calls[0].result == f"Ferry\n{site.url}/ferry\nThe boat"
    assert site.requests == ["/search?q=ferry+%26+boat&format=json", "/ferry"]


def test_hits_on_other_sites_are_left_out(site, browse):
    site.search = lambda query: [{"url": "https://elsewhere.test/"}, {"url": "javascript:x"}]
    assert browse(SEARCH).tool_calls[0].result.startswith(f"Nothing was found on {site.host}.")


def test_wikipedia(site, browse, cell, monkeypatch):
    monkeypatch.setattr(services, "WIKIPEDIA", URL(site.url))
    found = {"key": "Ferry_(boat)", "title": "Ferry", "excerpt": 'A <span class="searchmatch">boat</span> &amp; more'}
    site.pages["/w/rest.php/v1/search/page"] = answering({"pages": [found]})
    cell("%agent_config search=wikipedia")
    assert browse(SEARCH).tool_calls[0].result == f"Ferry\n{site.url}/wiki/Ferry_(boat)\nA boat & more"


def test_tavily_gets_its_key_which_is_stored_nowhere(site, browse, cell, monkeypatch):
    monkeypatch.setattr(services, "TAVILY", URL(site.url))
    monkeypatch.setenv("TAVILY_API_KEY", KEY)
    site.pages["/search"] = answering({"results": [{"url": f"{site.url}/ferry", "title": "Ferry", "content": KEY}]})
    cell("%agent_config search=tavily")
    browse(SEARCH, call("read_page", url=f"{site.url}/ferry")).save("chat.json")
    assert [headers["authorization"] for headers in site.headers] == [f"Bearer {KEY}", None]
    assert KEY.encode() not in everything_stored()


def test_a_missing_key_is_named_before_any_model_call(browse, cell, server, monkeypatch):
    monkeypatch.delenv("TAVILY_API_KEY", raising=False)
    cell("%agent_config search=tavily")
    with pytest.raises(UsageError, match="Set TAVILY_API_KEY"):
        browse(SEARCH)
    assert server.requests == []


@pytest.mark.parametrize(
    ("outcome", "said"),
    [
        ([{"title": "Ferry", "href": "https://a.test/", "body": "Boats."}], "Ferry\nhttps://a.test/\nBoats."),
        (DDGSException("No results found."), "rate limit"),
        (DDGSException("ConnectError"), "There may be no network"),
    ],
)
def test_ddgs_is_the_default(browse, cell, monkeypatch, outcome, said):
    class Searcher:
        def __init__(self, timeout):
            pass

        def text(self, query, max_results):
            assert query == "ferry & boat site:a.test"
            if isinstance(outcome, Exception):
                raise outcome
            return outcome

    monkeypatch.setattr(ddgs, "DDGS", Searcher)
    cell("%agent_config search=")
    assert said in browse(SEARCH, sites="a.test").tool_calls[0].result


@pytest.mark.parametrize(
    ("answer", "sentence"),
    [(lambda request: request.answer(429), "a rate limit"), ("<p>Hello", "must allow that format")],
)
def test_a_failed_search_is_told_to_the_model_and_the_person(site, browse, capsys, answer, sentence):
    site.pages["/search"] = answer
    assert sentence in browse(SEARCH).tool_calls[0].result
    assert sentence in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "about"),
    [("bot --web --plan", "the web"), ("--web bot", "the web"), ("bot --web a.test,b.test:81", "a.test, b.test:81")],
)
def test_the_sites_may_be_left_out(cell, line, about):
    cell(f"%agent {line}")
    assert [toolset.about for toolset in cell.ns["bot"].lazy_toolsets] == [f"reads {about}"]


def test_an_empty_list_of_sites_does_not_open_the_whole_web(cell):
    with pytest.raises(UsageError, match="empty list"):
        cell("sites = ''\n%agent bot --web {{sites}}")
    assert Agent("bot", web=[]).tool_names == []
