"""Word files, in sections by their headings and pages, as they read with all tracked changes accepted.

They are read here because mammoth, markitdown, python-docx and docx2python each lose equations and the numbers of
headings, and only python-docx knows where pages end.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from agent_magics.tools.search.readers import notation, tables
from agent_magics.tools.search.readers.office import drawings, equations
from agent_magics.tools.search.readers.office.package import NOTHING, Part, child, chosen, is_set, main_part, value
from agent_magics.tools.search.readers.office.word_styles import Numbering, Styles
from agent_magics.tools.search.readers.sections import Outline, Section
from agent_magics.tools.search.readers.source import Source

# XML can't hold these characters, so they are free to mark where pages end.
_LAID_OUT_BREAK, _TYPED_BREAK = "\x01", "\x02"
_BREAKS = re.compile("[\x01\x02]")
_CHARACTERS = {"tab": "\t", "ptab": "\t", "cr": "\n", "noBreakHyphen": "-", "lastRenderedPageBreak": _LAID_OUT_BREAK}
_NOTES = {"footnoteReference": "footnote", "endnoteReference": "endnote", "commentReference": "comment"}
_SKIPPED = {"del", "moveFrom", "pPr", "rPr", "sdtPr", "sdtEndPr", "rt", "sectPr"}
_LINK_FIELD = re.compile(r'\s*HYPERLINK\s+"([^"]*)"')


def read(source: Source) -> list[Section]:
    document = main_part(source, "document", "Word", ".docx")
    body, styles = child(document.root, "body"), Styles(document)
    numbering = Numbering(document, styles)
    blocks = list(_Writer(document, styles, numbering).blocks(body))
    has_headings = any(styles.heading_level(element) for element, _ in blocks)
    # Only Word stores where it ended the pages. Typed breaks alone would give numbers that are too low.
    has_pages = body.find(".//lastRenderedPageBreak") is not None
    pages = _Pages(body, has_pages)
    for element, block in blocks:
        source.check()
        if isinstance(block, _Table):
            pages.add_table(block)
        else:
            level = styles.heading_level(element) or int(has_headings and styles.is_title(element))
            pages.add_paragraph(element, block, level)
    sections = [one._replace(by_paragraph=not (has_headings or has_pages)) for one in pages.outline.finished()]
    for kind in ("header", "footer"):
        texts = (_Writer(part, styles, numbering).text(part.root) for part in document.all_related(kind))
        sections.append(Section("", _without_breaks("\n".join(dict.fromkeys(texts))), kind))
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
        if self._is_counted and not (self._is_typed and mark == _LAID_OUT_BREAK):
            self._number += 1
            self.outline.turn_to(f"page {self._number}")
        self._is_typed = mark == _TYPED_BREAK

    def add_paragraph(self, paragraph: Element, text: str, level: int) -> None:
        title = " ".join(_without_breaks(text).split()) if level else ""
        pieces = re.split(f"([{_LAID_OUT_BREAK}{_TYPED_BREAK}])", text) if self._is_counted else [_without_breaks(text)]
        for piece in pieces:
            if piece in (_LAID_OUT_BREAK, _TYPED_BREAK):
                self._turn(piece)
            elif piece.strip():
                self._is_typed = False
                if title:
                    self.outline.add_heading(level, title)
                    title = ""
                elif not level:
                    self.outline.add(re.sub(r"\n\s*\n", "\n", piece).strip("\n"))
        if self._ends_page.get(child(paragraph, "pPr", "sectPr")) and not self._is_typed:
            self._turn(_TYPED_BREAK)

    def add_table(self, table: _Table) -> None:
        """Adds a table, repeating its first row on each further page."""
        rows: list[list[str]] = []
        for row, breaks in zip(table.rows, table.breaks, strict=True):
            if breaks and rows:
                self.outline.add(tables.as_markdown(rows))
                rows = [table.rows[0]]
            for _ in range(breaks):
                self._turn(_LAID_OUT_BREAK)
            self._is_typed = False
            rows.append(row)
        self.outline.add(tables.as_markdown(rows))


class _Table(NamedTuple):
    rows: list[list[str]]
    breaks: list[int]
    """For each row, how many pages end before it does."""


class _Piece(NamedTuple):
    text: str
    sign: str = ""
    is_struck: bool = False


def _without_breaks(text: str) -> str:
    return _BREAKS.sub("", text)


def _inner(container: Element, *tags: str) -> Iterator[Element]:
    """The children with those tags, also where a content control or a tracked change wraps them."""
    for element in container:
        if element.tag in tags:
            yield element
        elif element.tag not in _SKIPPED:
            yield from _inner(chosen(element) if element.tag == "AlternateContent" else element, *tags)


class _Writer:
    """Writes the text of one part of a Word file: the body, a header, or the notes."""

    def __init__(self, part: Part, styles: Styles, numbering: Numbering) -> None:
        self._part, self._styles, self._numbering, self._source = part, styles, numbering, part.source
        self._fields: list[str] = []
        """The instructions of the fields that are open."""
        self._notes: dict[str, dict[str | None, Element]] = {}

    def blocks(self, container: Element) -> Iterator[tuple[Element, str | _Table]]:
        for element in _inner(container, "p", "tbl", "altChunk"):
            self._source.check()
            if element.tag == "altChunk":
                self._source.leave_out("has text that is stored in another format. Open it in Word, and save it.")
            else:
                yield element, self._paragraph(element) if element.tag == "p" else self._table(element)

    def text(self, container: Element) -> str:
        blocks = (one if isinstance(one, str) else tables.as_markdown(one.rows) for _, one in self.blocks(container))
        return "\n".join(block for block in blocks if block.strip())

    def _paragraph(self, paragraph: Element) -> str:
        text = self._joined(paragraph)
        if not text and child(paragraph, "pPr", "rPr", "del") is not NOTHING:
            return ""
        label, words = self._numbering.label(paragraph), text.lstrip(_LAID_OUT_BREAK + _TYPED_BREAK)
        return text[: len(text) - len(words)] + self._source.count(label) + words if words.strip() else text

    def _joined(self, parent: Element) -> str:
        """An element's text. Word splits runs anywhere, so those with the same formatting are joined first."""
        groups = itertools.groupby(self._pieces(parent), lambda piece: (piece.sign, piece.is_struck))
        return "".join(notation.styled("".join(piece.text for piece in pieces), *looks) for looks, pieces in groups)

    def _pieces(self, parent: Element) -> Iterator[_Piece]:
        for element in _inner(parent, "r", "hyperlink", "fldSimple", "oMath", "oMathPara"):
            if element.tag == "r":
                yield from (piece for piece in self._run(element) if piece.text)
            elif element.tag in ("oMath", "oMathPara"):
                yield _Piece(self._source.count(equations.as_text(element)))
            else:
                address = self._part.address(element.get("r:id")) or _address_in(element.get("instr", ""))
                address += f"#{element.get('anchor')}" if address and element.get("anchor") else ""
                yield _Piece(notation.link(self._joined(element), self._source.count(address)))

    def _run(self, run: Element) -> Iterator[_Piece]:
        sign, is_struck, font = "", False, ""
        if run.find("rPr") is not None:
            vanish, strike, double, shift, fonts = (
                self._styles.setting(run, "rPr", tag) for tag in ("vanish", "strike", "dstrike", "vertAlign", "rFonts")
            )
            if is_set(vanish):
                if run.findtext("t", "").strip():
                    self._source.leave_out("has hidden text, which is not read. Unhide any that you need.")
                return
            sign, is_struck = notation.SIGNS.get(value(shift), ""), is_set(strike) or is_set(double)
            font = fonts.get("ascii", "")
        for element in run:
            if element.tag == "t":
                yield _Piece(self._source.count(notation.in_unicode(element.text or "", font)), sign, is_struck)
            else:
                yield _Piece(self._special(element))

    def _special(self, element: Element) -> str:
        match tag := element.tag:
            case "br":
                return _TYPED_BREAK if element.get("type") == "page" else "\n"
            case "sym":
                return notation.in_unicode(chr(int(element.get("char", "20"), 16)), element.get("font", ""))
            case "instrText" if self._fields:
                self._fields[-1] += element.text or ""
            case "fldChar":
                return self._field_mark(element)
            case "ruby":
                return self._joined(child(element, "rubyBase"))
            case "AlternateContent":
                return "".join(map(self._special, chosen(element)))
            case "object":
                self._source.leave_out(drawings.EMBEDDED)
                return "[object]"
            case "drawing" | "pict":
                return self._drawing(element)
        return self._note(_NOTES[tag], element) if tag in _NOTES else _CHARACTERS.get(tag, "")

    def _field_mark(self, mark: Element) -> str:
        if mark.get("fldCharType") == "begin":
            self._fields.append("")
            box, menu = child(mark, "ffData", "checkBox"), child(mark, "ffData", "ddList")
            if box is not NOTHING:
                return "[x]" if is_set(box, "default" if box.find("checked") is None else "checked") else "[ ]"
            choices, place = menu.findall("listEntry"), int(value(menu, "result") or 0)
            return value(choices[place]) if place < len(choices) else ""
        address = _address_in(self._fields.pop()) if self._fields and mark.get("fldCharType") == "end" else ""
        return f" ({address})" if address else ""

    def _drawing(self, drawing: Element) -> str:
        texts = [self.text(box) for box in _inner(drawing, "txbxContent")]
        texts += [drawings.graphic(data, self._part) for data in _inner(drawing, "graphicData")]
        if text := _without_breaks("\n".join(filter(None, texts))):
            return f"\n{text}\n"
        has_picture = any(one.tag in ("blip", "imagedata") for one in drawing.iter())
        return notation.picture(child(drawing, "*", "docPr").get("descr", "")) if has_picture else ""

    def _note(self, kind: str, reference: Element) -> str:
        """A footnote, endnote or comment as inline text, so that a passage holds it with its sentence."""
        if not (part := self._part.related(f"{kind}s")):
            return ""
        if kind not in self._notes:
            self._notes[kind] = {one.get("id"): one for one in part.root}
        label = kind if kind == "comment" else self._numbering.note_label(kind, reference)
        text = _Writer(part, self._styles, self._numbering).text(self._notes[kind].get(reference.get("id"), NOTHING))
        return f" [{label}: {' '.join(_without_breaks(text).split())}]"

    def _table(self, table: Element) -> _Table:
        found = _Table([], [])
        for row in _inner(table, "tr"):
            if child(row, "trPr", "del") is not NOTHING:
                continue
            skipped, breaks = int(value(row, "trPr", "gridBefore") or 0), 0
            texts = self._spread("", skipped) if skipped else []
            for cell in _inner(row, "tc"):
                text, about = self.text(cell), child(cell, "tcPr")
                breaks = max(breaks, text.count(_LAID_OUT_BREAK))  # each cell that spans the break repeats it
                if _goes_on(about, "vMerge") and found.rows and len(texts) < len(found.rows[-1]):
                    text = self._source.count(found.rows[-1][len(texts)])
                elif _goes_on(about, "hMerge") and texts:
                    text = self._source.count(texts[-1])
                texts += self._spread(_without_breaks(text), int(value(about, "gridSpan") or 1))
            found.rows.append(texts)
            found.breaks.append(breaks)
        return found

    def _spread(self, text: str, columns: int) -> list[str]:
        return tables.laid_out([[tables.Cell(text, columns)]], self._source)[0]


def _goes_on(about: Element, merge: str) -> bool:
    return child(about, merge) is not NOTHING and value(about, merge) != "restart"


def _address_in(instruction: str) -> str:
    return found[1] if (found := _LINK_FIELD.match(instruction)) else ""
