"""PDF files: each page's text, with the values of its form fields, its comments and its links."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from typing import Any

from agent_magics.core import extras, limits
from agent_magics.tools.search.readers import pdf_annotations
from agent_magics.tools.search.readers.pdf_annotations import entry
from agent_magics.tools.search.readers.pdf_text import PageText
from agent_magics.tools.search.readers.sections import Section
from agent_magics.tools.search.readers.source import Source, Unreadable

_FEWEST_PAGE_CHARS = 25  # a page number is no text
_LONGEST_STAMP, _SCANNED_SHARE = 400, 0.5
_ESCAPE = re.compile(rb"\\(?:\d{1,3}|.)", re.S)
_STRING = re.compile(rb"\(([^()]*)\)|<([0-9a-fA-F]*)>")
_INLINE_PICTURE = re.compile(rb"\sID\s")


def read(source: Source) -> list[Section]:
    extras.require("docs", f"Reading {source.name}", "pypdf")
    import pypdf
    from pypdf.errors import LimitReachedError

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # it would print each flaw that it works around
    kinds = ("zlib", "lzw", "run_length", "brotli", "array_based_stream")
    most: dict[str, Any] = {f"{kind}_maximum_output_length": limits.PDF_PART_BYTES for kind in kinds}
    try:
        with pypdf.apply_configuration(**most):
            return _sections(pypdf.PdfReader(source.file), source)
    except LimitReachedError:
        raise Unreadable(
            f"{source.name} has a part that unpacks to over {limits.PDF_PART_BYTES:,} bytes, or is too intricate to "
            "read. Save a copy without its largest drawings."
        ) from None


def _sections(reader: Any, source: Source) -> list[Section]:
    if reader.is_encrypted and not reader.decrypt(""):
        raise Unreadable(f"{source.name} is encrypted. Save a copy with no password.")
    _check_size(reader, source)
    sections, has_text, scanned = [], False, []
    for number, page in enumerate(reader.pages, 1):
        drawn = PageText(page, source)
        text, chars = drawn.text, len("".join(drawn.text.split()))
        share = drawn.picture_area / (abs(page.mediabox.width * page.mediabox.height) or 1)
        if (share and chars < _FEWEST_PAGE_CHARS) or (share > _SCANNED_SHARE and chars < _LONGEST_STAMP):
            scanned.append(number)
        added = source.count("\n".join(pdf_annotations.lines(page, text)))
        has_text = has_text or chars >= _FEWEST_PAGE_CHARS or bool(added) or scanned[-1:] != [number]
        sections.append(Section("", f"{text}\n\n{added}", f"page {number}"))
    if scanned and not has_text:
        raise Unreadable(f"{source.name} is scanned: its pages are pictures. Run text recognition (OCR) on it.")
    for number in scanned:
        pages = "pages" if scanned[1:] else "page"
        source.leave_out(
            f"has little but a picture on {pages} {{}}. If that is a scan, run text recognition (OCR) on it.", number
        )
    if "/XFA" in entry(reader.root_object, "/AcroForm", {}) and not reader.get_fields():
        source.leave_out("is an XFA form, whose values are not read. Print it to a new PDF.")
    if "/EmbeddedFiles" in entry(reader.root_object, "/Names", {}):
        source.leave_out("has other files inside it, which are not read. Save them beside it.")
    return sections


def _check_size(reader: Any, source: Source) -> None:
    """Refuses an oversized file before any page is parsed, since unpacking is quick and parsing is slow."""
    unpacked = chars = 0
    seen: set[int] = set()
    streams = [stream for page in reader.pages for stream in _drawings(page, seen)]
    for stream in streams:
        source.check()
        if (unpacked := unpacked + len(stream.get_data())) > limits.UNPACKED_BYTES:
            raise Unreadable(f"{source.name} unpacks to over {limits.UNPACKED_BYTES:,} bytes. Split it.")
    for stream in streams if unpacked > source.allowance.chars else ():
        if not _INLINE_PICTURE.search(data := stream.get_data()):
            for found in _STRING.finditer(_ESCAPE.sub(b".", data)):
                chars += len(found[1] or b"") + len(found[2] or b"") // 2
                source.expect(chars // 2)  # a character takes at most two bytes


def _drawings(owner: Any, seen: set[int]) -> Iterator[Any]:
    """The streams that draw a page, with the forms that it uses."""
    contents = entry(owner, "/Contents", [])
    streams = (one.get_object() for one in (contents if isinstance(contents, list) else [contents]))
    yield from (stream for stream in streams if hasattr(stream, "get_data"))
    for one in entry(entry(owner, "/Resources"), "/XObject", {}).values():
        if entry(form := one.get_object(), "/Subtype") == "/Form" and id(form) not in seen:
            seen.add(id(form))
            yield form
            yield from _drawings(form, seen)
