"""A page as text, in parts. The readers of `--docs` make the text, so tables and powers are read as carefully."""

from __future__ import annotations

import contextlib
import io
import re
import threading
from typing import Any

from yarl import URL

from agent_magics.core import limits
from agent_magics.core.errors import Refused
from agent_magics.tools.search.readers.source import Source, Unreadable, for_search
from agent_magics.tools.search.reading import read_document
from agent_magics.tools.web.fetching import Response

_AROUND = "//nav | //aside | //footer[not(ancestor::article)] | //*[@role='navigation']"
_PAYWALL = re.compile(rb'"isAccessibleForFree"\s*:\s*"?false', re.I)
PAYWALL = "This page is behind a paywall, so only its free part is here."
_PLAIN_TYPES = ("application/json", "application/xml", "application/javascript")


def parts_of(response: Response, cancelled: threading.Event) -> tuple[list[str], str]:
    """The page's text in parts, and a sentence on what is missing from it, if anything is."""
    from semantic_text_splitter import TextSplitter

    suffix, data = _as_document(response)
    allowance = for_search()._replace(chars=limits.MESSAGE_CHARS, refusal="to read.")
    try:
        document = read_document(Source("The page", io.BytesIO(data), allowance, cancelled), suffix)
    except Unreadable as problem:
        why = str(problem).partition(". ")[0].rstrip(".")
        raise Refused(f"{why}." + " It may need a browser, which runs its scripts." * (suffix == ".html")) from None
    gaps = [document.gap, PAYWALL if _PAYWALL.search(response.data) else ""]
    return TextSplitter(limits.PAGE_PART_CHARS).chunks(document.text), " ".join(filter(None, gaps))


def _as_document(response: Response) -> tuple[str, bytes]:
    """The suffix that picks a reader, and what to give it."""
    from bs4.dammit import UnicodeDammit

    kind, is_html = response.media_type, "html" in response.media_type
    if response.data.startswith(b"%PDF"):
        return ".pdf", response.data
    if not (is_html or kind.startswith("text/") or kind in _PLAIN_TYPES or kind.endswith(("+json", "+xml"))):
        raise Refused(f"It is {kind}, and only web pages, PDFs and plain text can be read.")
    known = [*filter(None, [response.charset])]
    text = UnicodeDammit(response.data, known, is_html=is_html, user_encodings=["utf-8"]).unicode_markup or ""
    return (".html", _main_first(text, response.url)) if is_html else (".txt", text.encode(errors="replace"))


def _main_first(markup: str, url: URL) -> bytes:
    """The page with its menus moved to the end, and whole addresses in its links. Nothing is dropped."""
    import lxml.html

    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)
    page = lxml.html.document_fromstring(markup.encode(errors="replace") + b"<p>", parser)
    base = _joined(url, "".join(page.xpath("//base/@href")[:1])) or url
    for link in page.iter("a"):
        address = link.get("href", "#").strip()
        link.set("href", "" if address.startswith("#") else str(_joined(base, address) or ""))
    if (body := page.find("body")) is not None:
        for around in body.xpath(_AROUND):
            _move(around, body, len(body))
        for main in body.xpath("//main | //*[@role='main']")[:1]:
            _move(main, body, 0)
    return b"\xef\xbb\xbf" + bytes(lxml.html.tostring(page, encoding="utf-8"))  # the mark overrules a stated encoding


def _move(element: Any, body: Any, place: int) -> None:
    if body in element.iterancestors():
        element.drop_tree()
        element.tail = None
        body.insert(place, element)


def _joined(base: URL, address: str) -> URL | None:
    with contextlib.suppress(ValueError):
        if (url := base.join(URL(address))).scheme in ("http", "https"):
            return url
    return None
