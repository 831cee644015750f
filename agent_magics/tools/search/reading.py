"""Reads a document as text, with the reader for its kind."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import CancelledError
from pathlib import PurePath
from typing import NamedTuple

from agent_magics.core.errors import UsageError, one_line
from agent_magics.core.redaction import clean
from agent_magics.tools.search.readers import notation, pdf, text, web
from agent_magics.tools.search.readers.office import sheets, slides, word
from agent_magics.tools.search.readers.sections import Section
from agent_magics.tools.search.readers.source import Source, Unreadable

READERS: dict[str, Callable[[Source], list[Section]]] = {
    ".pdf": pdf.read,
    **dict.fromkeys((".docx", ".docm", ".doc"), word.read),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls"), sheets.read),
    **dict.fromkeys((".pptx", ".pptm", ".ppt"), slides.read),
    **dict.fromkeys((".md", ".markdown"), text.read_markdown),
    ".ipynb": text.read_notebook,
    **dict.fromkeys((".html", ".htm"), web.read),
    **dict.fromkeys((".csv", ".tsv"), text.read_separated),
    **dict.fromkeys((".txt", ".text", ".rst", ".tex", ".py", ""), text.read),
}
_ARCHIVE = b"PK\x03\x04"


class Document(NamedTuple):
    sections: list[Section]
    gap: str = ""
    """Sentences on the parts that weren't read, if any."""

    @property
    def text(self) -> str:
        return "\n\n".join(f"[{one.place}]\n{one.text}" if one.place else one.text for one in self.sections)


def read_document(source: Source, suffix: str | None = None) -> Document:
    """Reads a document by `suffix`, which defaults to its name's. A file of no known kind is read as text."""
    name = source.name
    reader = READERS.get((PurePath(name).suffix if suffix is None else suffix).lower(), _unknown)
    try:
        found = reader(source) if source.size else []
    except (UsageError, CancelledError):
        raise
    except Exception as error:  # on a damaged file, a parser may raise anything
        raise Unreadable(
            f"{name} is damaged, or not what its name says ({one_line(error, 80)}). Save it again."
        ) from None
    sections = [
        one._replace(heading=clean(one.heading), text=clean(one.text.strip()), column_names=clean(one.column_names))
        for one in found
        if one.text.strip()
    ]
    if not any(one.text.replace(notation.PICTURE, "").strip() for one in sections):
        if sections or (found and reader is pdf.read):
            raise Unreadable(f"{name} has no text. If it holds only pictures, run text recognition (OCR) on it.")
        raise Unreadable(source.gap or f"{name} is empty. Check that it is the right file, and that it was saved.")
    return Document(sections, clean(source.gap))


def _unknown(source: Source) -> list[Section]:
    if source.file.read(len(_ARCHIVE)) == _ARCHIVE:
        raise Unreadable(f"{source.name} is of a kind that can't be read. Save it as PDF, .docx, .xlsx or .pptx.")
    source.file.seek(0)
    return text.read(source)
