"""The search services that the setting `search` can name."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from yarl import URL

from agent_magics.core import extras, limits
from agent_magics.core.errors import Refused, UsageError, one_line
from agent_magics.core.redaction import protect
from agent_magics.models import background, keys
from agent_magics.models.providers import Provider
from agent_magics.tools.web.fetching import ask_service
from agent_magics.tools.web.sites import Site

WIKIPEDIA, TAVILY = URL("https://en.wikipedia.org"), URL("https://api.tavily.com")
_ASKED_FOR = 10


class Hit(NamedTuple):
    title: str
    url: str
    extract: str


def check_ready(service: str) -> None:
    """Raises if the service lacks its library or its key."""
    if service == "ddgs":
        extras.require("web", "--web", "ddgs")
    elif service == "tavily":
        _tavily_key()


def _tavily_key() -> str:
    if not (found := keys.find_key(Provider("tavily", keys=("TAVILY_API_KEY",)))):
        raise UsageError(
            "search=tavily needs a key. Set TAVILY_API_KEY in the environment, in a .env file or in Colab's secrets. "
            "To need none: %agent_config search=ddgs"
        )
    return protect(keys.checked(found).value)


def search(service: str, query: str, sites: Sequence[Site]) -> Future[list[Hit]]:
    """A service that can be told the sites is told. The caller must still check each hit."""
    if service == "ddgs":
        only = " OR ".join(f"site:{site.host}" for site in sites)
        return background.in_thread(lambda _: _by_ddgs(f"{query} {only}".strip()))
    if service == "wikipedia":
        own = next((URL(f"https://{one}") for one in sites if one.host.endswith(".wikipedia.org")), WIKIPEDIA)
        url = (own / "w/rest.php/v1/search/page").with_query(q=query, limit=_ASKED_FOR)
        return background.submit(_hits(lambda answer: (_article(own, one) for one in answer["pages"]), url))
    if service == "tavily":
        body = {"query": query, "max_results": _ASKED_FOR, "include_domains": [site.host for site in sites]}
        return background.submit(_hits(_results, TAVILY / "search", body, {"authorization": f"Bearer {_tavily_key()}"}))
    url = URL(service.rstrip("/").removesuffix("/search")) / "search"
    return background.submit(_hits(_results, url.with_query(q=query, format="json")))


async def _hits(read: Callable[[Any], Iterable[Hit]], url: URL, *request: Any) -> list[Hit]:
    answer = await ask_service(url, *request)
    try:
        return list(read(json.loads(answer)))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Refused(f"{url.host} gave no search results in JSON. A SearXNG server must allow that format.") from None


def _results(answer: Any) -> Iterable[Hit]:
    """Tavily and SearXNG name their fields alike."""
    return (
        Hit(str(one.get("title") or ""), str(one["url"]), str(one.get("content") or "")) for one in answer["results"]
    )


def _article(wikipedia: URL, page: Any) -> Hit:
    extract = html.unescape(re.sub("<[^<>]*>", "", page.get("excerpt") or ""))
    return Hit(page["title"], str(wikipedia / "wiki" / page["key"]), extract)


def _by_ddgs(query: str) -> list[Hit]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException, RatelimitException

    try:
        found = DDGS(timeout=limits.PAGE_SECONDS // 4).text(query, max_results=_ASKED_FOR)
    except DDGSException as error:
        # It reports most rate limits as an empty search.
        if isinstance(error, RatelimitException) or "No results" in str(error):
            raise Refused("Nothing was found, or ddgs has met a rate limit. Other words may work, or later.") from None
        raise Refused(
            f"ddgs can't reach its search engines. There may be no network ({one_line(error, 60)})."
        ) from None
    return [Hit(one.get("title", ""), one.get("href", ""), one.get("body", "")) for one in found]
