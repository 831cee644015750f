"""Word files, in sections by their headings and pages.

They are read here because mammoth, markitdown, python-docx and docx2python each lose equations and the numbers of
headings, and only python-docx knows where pages end.
"""

from __future__ import annotations

import itertools
import re
from xml.etree.ElementTree import Element

from agent_magics.tools.search.readers import tables
from agent_magics.tools.search.readers.office.package import NOTHING, Package, child, value
from agent_magics.tools.search.readers.office.word_styles import Numbering, Styles
from agent_magics.tools.search.readers.office.word_text import (
    LAID_OUT_BREAK,
    TYPED_BREAK,
    Table,
    Writer,
    without_breaks,
)
from agent_magics.tools.search.readers.sections import Outline, Section
from agent_magics.tools.search.readers.source import Source


def read(source: Source) -> list[Section]:
    document = Package(source, "Word", ".docx").main_part("document")
    body, styles = child(document.root, "body"), Styles(document)
    numbering = Numbering(document, styles)
    blocks = list(Writer(document, styles, numbering).blocks(body))
    has_headings = any(styles.heading_level(element) for element, _ in blocks)
    # Only Word stores where it ended the pages. Typed breaks alone would give numbers that are too low.
    has_pages = any(True for _ in body.iter("lastRenderedPageBreak"))
    pages = _Pages(body, has_pages)
    for element, block in blocks:
        source.check()
        if isinstance(block, Table):
            pages.add_table(block)
        else:
            level = styles.heading_level(element) or int(has_headings and styles.is_title(element))
            pages.add_paragraph(element, block, level)
    sections = [one._replace(by_paragraph=not (has_headings or has_pages)) for one in pages.outline.finished()]
    for kind in ("header", "footer"):
        texts = (Writer(part, styles, numbering).text(part.root) for part in document.all_related(kind))
        sections.append(Section("", without_breaks("\n".join(dict.fromkeys(texts))), kind))
    return sections


class _Pages:
    """Puts each block on its page."""

    def __init__(self, body: Element, is_counted: bool) -> None:
        self.outline = Outline("page 1" if is_counted else "")
        self._is_counted, self._number = is_counted, 1
        self._is_typed = False
        """Whether a typed break began the page, and no text has come since. Word then often stores one more."""
        ends = [*body.iterfind(".//pPr/sectPr"), *body.iterfind("sectPr")]
        self._ends_page = {end: value(after, "type") != "continuous" for end, after in itertools.pairwise(ends)}

    def _turn(self, mark: str) -> None:
        if self._is_counted and not (self._is_typed and mark == LAID_OUT_BREAK):
            self._number += 1
            self.outline.turn_to(f"page {self._number}")
        self._is_typed = mark == TYPED_BREAK

    def add_paragraph(self, paragraph: Element, text: str, level: int) -> None:
        title = " ".join(without_breaks(text).split()) if level else ""
        pieces = re.split(f"([{LAID_OUT_BREAK}{TYPED_BREAK}])", text) if self._is_counted else [without_breaks(text)]
        for piece in pieces:
            if piece in (LAID_OUT_BREAK, TYPED_BREAK):
                self._turn(piece)
            elif piece.strip():
                self._is_typed = False
                if title:
                    self.outline.add_heading(level, title)
                    title = ""
                elif not level:
                    self.outline.add(re.sub(r"\n\s*\n", "\n", piece).strip("\n"))
        if (end := child(paragraph, "pPr", "sectPr")) is not NOTHING and self._ends_page.get(end):
            self._turn(TYPED_BREAK if not self._is_typed else LAID_OUT_BREAK)
            self._is_typed = True

    def add_table(self, table: Table) -> None:
        """Adds a table, repeating its first row on each further page."""
        rows: list[list[str]] = []
        for row, breaks in zip(table.rows, table.breaks, strict=True):
            if breaks and rows:
                self.outline.add(tables.as_markdown(rows))
                rows = [table.rows[0]]
            for _ in range(breaks):
                self._turn(LAID_OUT_BREAK)
            self._is_typed = False
            rows.append(row)
        self.outline.add(tables.as_markdown(rows))
