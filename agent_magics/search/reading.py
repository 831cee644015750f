"""Reads a document as text, in sections that are known by their page or heading."""

from __future__ import annotations

import io
import itertools
import json
import logging
import zipfile
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from agent_magics import extras, limits
from agent_magics.errors import UsageError, one_line
from agent_magics.fences import fenced
from agent_magics.files import as_text
from agent_magics.redaction import clean

TEXT_SUFFIXES = (".txt", ".text", ".rst", ".tex", ".csv", ".tsv", ".py", "")
_OFFICE_CONTAINER = b"\xd0\xcf\x11\xe0"
_FEWEST_PAGE_CHARS = 25  # a scanner's stamp or a page number is no text


class Unreadable(UsageError):
    """One file can't be read. The message names it, the cause and the fix."""


class Section(NamedTuple):
    place: str
    """Its page or its headings, if it has any."""
    text: str


class Document(NamedTuple):
    sections: list[Section]
    gap: str = ""
    """A sentence on the part that couldn't be read, if any."""

    @property
    def text(self) -> str:
        return "\n\n".join(f"[{place}]\n{text}" if place else text for place, text in self.sections)


def read_document(name: str, data: bytes) -> Document:
    """By the name's suffix. A file of no known kind is read as text."""
    reader = READERS.get(PurePath(name).suffix.lower(), _plain)
    try:
        document = reader(name, data)
    except UsageError:
        raise
    except Exception as error:  # on a damaged file, a parser may raise anything
        raise Unreadable(
            f"{name} is damaged, or not what its name says ({one_line(error, 80)}). Save it again."
        ) from None
    if not (
        sections := [Section(clean(place), clean(text.strip())) for place, text in document.sections if text.strip()]
    ):
        raise Unreadable(f"{name} has no text. If it holds only pictures, run text recognition (OCR) on it.")
    return Document(sections, document.gap)


def _text(name: str, data: bytes) -> str:
    return as_text(data, name, Unreadable).replace("\r\n", "\n").replace("\r", "\n")


def _plain(name: str, data: bytes) -> Document:
    return Document([Section("", _text(name, data))])


def _markdown(name: str, data: bytes) -> Document:
    return Document(list(_under_headings(_text(name, data))))


def _under_headings(markdown: str) -> Iterator[Section]:
    from markdown_it import MarkdownIt

    lines, tokens = markdown.split("\n"), MarkdownIt().disable("inline").parse(markdown)
    headings: dict[str, str] = {}
    start, previous = 0, ""
    for token, title in itertools.pairwise(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            # A heading with nothing under it is its own text, unless it goes on to head the next section.
            text = "\n".join(lines[start : token.map[0]]).strip() or (
                "" if token.tag > previous else headings[previous]
            )
            yield Section(_path(headings), text)
            headings = {level: text for level, text in headings.items() if level < token.tag} | {
                token.tag: title.content
            }
            start, previous = token.map[1], token.tag
    yield Section(_path(headings), "\n".join(lines[start:]).strip() or headings.get(previous, ""))


def _path(headings: dict[str, str]) -> str:
    return " › ".join(one_line(text, 200) for text in headings.values())


def _html(name: str, data: bytes | str) -> Document:
    extras.require("docs", f"Reading {name}", "markdownify")
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(data, "html.parser")
    for unseen in page(["script", "style", "template", "svg"]):
        unseen.decompose()
    converter = MarkdownConverter(
        heading_style="ATX", escape_asterisks=False, escape_underscores=False, strip=["a", "img", "b", "strong"]
    )
    return Document(list(_under_headings(converter.convert_soup(page))))


def _word(name: str, data: bytes) -> Document:
    extras.require("docs", f"Reading {name}", "mammoth")
    import mammoth

    if data.startswith(_OFFICE_CONTAINER):
        raise Unreadable(f"{name} is encrypted, or in Word's old format. Save it as .docx, with no password.")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > limits.DOCUMENT_BYTES:
            raise Unreadable(f"{name} unpacks to over {limits.DOCUMENT_BYTES:,} bytes. Split it.")
    markup = mammoth.convert_to_html(io.BytesIO(data), convert_image=lambda image: [], style_map="p.Title => h1:fresh")
    return _html(name, markup.value)


def _pdf(name: str, data: bytes) -> Document:
    extras.require("docs", f"Reading {name}", "pypdf")
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # it would print each flaw that it works around
    reader = pypdf.PdfReader(io.BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        raise Unreadable(f"{name} is encrypted. Save a copy with no password.")
    sections, scanned = [], []
    for number, page in enumerate(reader.pages, 1):
        sections.append(Section(f"page {number}", text := page.extract_text()))
        scanned += [number] if len(text.strip()) < _FEWEST_PAGE_CHARS and len(page.images) else []
    if scanned and len(scanned) == len(sections):
        raise Unreadable(f"{name} is scanned: its pages are pictures. Run text recognition (OCR) on it.")
    pages = f"{'pages' if scanned[1:] else 'page'} {one_line(', '.join(map(str, scanned)), 60)}"
    gap = f"{name} has only a picture on {pages}. If that is a scan, run text recognition (OCR) on it."
    return Document(sections, gap if scanned else "")


def _notebook(name: str, data: bytes) -> Document:
    """Its text and code, without outputs."""
    cells = [(cell["cell_type"], "".join(cell["source"])) for cell in json.loads(_text(name, data))["cells"]]
    markdown = "\n\n".join(text if kind == "markdown" else fenced(text, "") for kind, text in cells if text.strip())
    return Document(list(_under_headings(markdown)))


READERS: dict[str, Callable[[str, bytes], Document]] = {
    ".pdf": _pdf,
    ".docx": _word,
    ".doc": _word,
    ".md": _markdown,
    ".markdown": _markdown,
    ".html": _html,
    ".htm": _html,
    ".ipynb": _notebook,
    **dict.fromkeys(TEXT_SUFFIXES, _plain),
}
