"""The text of Word's paragraphs and tables, as it reads with all tracked changes accepted."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from agent_magics.tools.search.readers import notation, tables
from agent_magics.tools.search.readers.office import drawings, equations, symbols
from agent_magics.tools.search.readers.office.package import NOTHING, Part, child, chosen, is_set, value
from agent_magics.tools.search.readers.office.word_styles import Numbering, Styles

# XML can't hold these characters, so they are free to mark where pages end.
LAID_OUT_BREAK, TYPED_BREAK = "\x01", "\x02"
_BREAKS = re.compile("[\x01\x02]")
_CHARACTERS = {"tab": "\t", "ptab": "\t", "cr": "\n", "noBreakHyphen": "-", "lastRenderedPageBreak": LAID_OUT_BREAK}
_SIGNS = {"superscript": "^", "subscript": "_"}
_NOTES = {"footnoteReference": "footnote", "endnoteReference": "endnote", "commentReference": "comment"}
_SKIPPED = {"del", "moveFrom", "pPr", "rPr", "sdtPr", "sdtEndPr", "rt", "sectPr"}
_LINK_FIELD = re.compile(r'\s*HYPERLINK\s+"([^"]*)"')


class Table(NamedTuple):
    rows: list[list[str]]
    breaks: list[int]
    """For each row, how many pages end before it does."""


class _Piece(NamedTuple):
    text: str
    sign: str = ""
    is_struck: bool = False


def without_breaks(text: str) -> str:
    return _BREAKS.sub("", text)


def _inner(container: Element, *tags: str) -> Iterator[Element]:
    """The children with those tags, also where a content control or a tracked change wraps them."""
    for element in container:
        if element.tag in tags:
            yield element
        elif element.tag not in _SKIPPED:
            yield from _inner(chosen(element) if element.tag == "AlternateContent" else element, *tags)


class Writer:
    """Writes the text of one part of a Word file: the body, a header, or the notes."""

    def __init__(self, part: Part, styles: Styles, numbering: Numbering) -> None:
        self._part, self._styles, self._numbering, self._source = part, styles, numbering, part.source
        self._fields: list[str] = []
        """The instructions of the fields that are open."""
        self._notes: dict[str, dict[str | None, Element]] = {}

    def blocks(self, container: Element) -> Iterator[tuple[Element, str | Table]]:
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
        label, words = self._numbering.label(paragraph), text.lstrip(LAID_OUT_BREAK + TYPED_BREAK)
        return text[: len(text) - len(words)] + self._source.count(label) + words if words.strip() else text

    def _joined(self, parent: Element) -> str:
        """An element's text. Word splits runs anywhere, so those with the same formatting are joined first."""
        texts = []
        for (sign, is_struck), pieces in itertools.groupby(self._pieces(parent), lambda piece: piece[1:]):
            text = notation.shifted("".join(piece.text for piece in pieces), sign)
            texts.append(notation.struck(text) if is_struck else text)
        return "".join(texts)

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
            sign, is_struck = _SIGNS.get(value(shift), ""), is_set(strike) or is_set(double)
            font = fonts.get("ascii", "")
        for element in run:
            if element.tag == "t":
                yield _Piece(self._source.count(symbols.as_shown(element.text or "", font)), sign, is_struck)
            else:
                yield _Piece(self._special(element))

    def _special(self, element: Element) -> str:
        match tag := element.tag:
            case "br":
                return TYPED_BREAK if element.get("type") == "page" else "\n"
            case "sym":
                return symbols.as_shown(chr(int(element.get("char", "20"), 16)), element.get("font", ""))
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
        if text := without_breaks("\n".join(filter(None, texts))):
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
        text = Writer(part, self._styles, self._numbering).text(self._notes[kind].get(reference.get("id"), NOTHING))
        return f" [{label}: {' '.join(without_breaks(text).split())}]"

    def _table(self, table: Element) -> Table:
        found = Table([], [])
        for row in _inner(table, "tr"):
            if child(row, "trPr", "del") is not NOTHING:
                continue
            skipped, breaks = int(value(row, "trPr", "gridBefore") or 0), 0
            texts = self._spread("", skipped) if skipped else []
            for cell in _inner(row, "tc"):
                text, about = self.text(cell), child(cell, "tcPr")
                breaks = max(breaks, text.count(LAID_OUT_BREAK))  # each cell that spans the break repeats it
                if _goes_on(about, "vMerge") and found.rows and len(texts) < len(found.rows[-1]):
                    text = self._source.count(found.rows[-1][len(texts)])
                elif _goes_on(about, "hMerge") and texts:
                    text = self._source.count(texts[-1])
                texts += self._spread(without_breaks(text), int(value(about, "gridSpan") or 1))
            found.rows.append(texts)
            found.breaks.append(breaks)
        return found

    def _spread(self, text: str, columns: int) -> list[str]:
        return tables.laid_out([[tables.Cell(text, columns)]], self._source)[0]


def _goes_on(about: Element, merge: str) -> bool:
    return child(about, merge) is not NOTHING and value(about, merge) != "restart"


def _address_in(instruction: str) -> str:
    return found[1] if (found := _LINK_FIELD.match(instruction)) else ""
