"""Web pages. Nothing that a page links to or embeds is opened.

lxml parses them, but the text is made here, because markdownify can't refuse a long page before it has built the whole
tree, at 100 times the file's size, and the lighter converters misplace merged cells or drop deeply nested text.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from agent_magics.core import extras
from agent_magics.core.fences import fenced
from agent_magics.tools.search.readers import notation, tables
from agent_magics.tools.search.readers.sections import Outline, Section
from agent_magics.tools.search.readers.source import Source

_UNSEEN = {"script", "style", "template", "annotation", "annotation-xml", "datalist", "defs", "metadata"}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "caption", "center", "dd", "details", "div", "dl", "dt"),
    *("fieldset", "figcaption", "figure", "footer", "form", "header", "hr", "legend", "main", "nav", "p"),
    *("section", "summary", "title", "text", "textarea"),
}
_LEVELS = {f"h{level}": level for level in range(1, 7)}
_MATHS = {
    "msup": "{}^{}",
    "msub": "{}_{}",
    "msubsup": "{}_{}^{}",
    "mover": "{}^{}",
    "munder": "{}_{}",
    "munderover": "{}_{}^{}",
    "mfrac": "({}/{})",
    "mroot": "{}^(1/{})",
}
_REWRITTEN = {
    *("a", "sup", "sub", "s", "del", "strike", "pre", "ol", "ul", "li", "table", "tr", "td", "th", "option"),
    *("code", "kbd", "samp", "msqrt", "mrow", "mtd", "mtr", *_MATHS, *_LEVELS),
}
_WHOLE_ADDRESS = re.compile(r"\w+:|//")  # a relative link is useless without the page's URL
_SHIFT_IN_STYLE = re.compile(r"vertical-align\s*:\s*(super|sub)")
# Control characters, which no page's text keeps, mark a heading until the page is cut into sections.
_HEADING = re.compile("\x01([1-6])([^\x01\x02]*)\x02")
_SPACE = re.compile("[\\s\x01\x02]+")
_PIECE_CHARS = 50_000


@dataclass
class _Element:
    tag: str
    attributes: Mapping[str, str]
    pieces: list[str] = field(default_factory=list)
    rows: list[list[tables.Cell]] = field(default_factory=list)
    number: int = 0
    """In a numbered list, the next item's number."""

    def integer(self, name: str, default: int) -> int:
        found = re.match(r"\s*(-?\d{1,9})", self.attributes.get(name, ""))
        return int(found[1]) if found else default


class _Page:
    """Takes the parser's events, and turns each element into text when it ends."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._root = _Element("", {})
        self._open = [self._root]
        self._by_tag: dict[str, list[_Element]] = {tag: [] for tag in ("table", "list", "pre", "unseen")}

    def _stack_for(self, tag: str) -> list[_Element] | None:
        return self._by_tag.get("unseen" if tag in _UNSEEN else "list" if tag in ("ol", "ul") else tag)

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if shift := _SHIFT_IN_STYLE.search(attributes.get("style", "") if tag == "span" else ""):
            tag = shift[1][:3]
        element, parent = _Element(tag, attributes), self._open[-1]
        element.number = element.integer("start", 1)
        if tag not in _REWRITTEN and parent.tag not in _MATHS:
            element.pieces = parent.pieces  # so that deep pages cost no copying
        self._open.append(element)
        if (stack := self._stack_for(tag)) is not None:
            stack.append(element)
        if tag == "tr" and self._by_tag["table"]:
            self._by_tag["table"][-1].rows.append([])
        if not self._by_tag["unseen"] and (text := "\n\n" if tag in _BLOCKS else _stands_for(tag, attributes)):
            element.pieces.append(text)

    def data(self, text: str) -> None:
        element = self._open[-1]
        if self._by_tag["unseen"] or (element.tag in _MATHS and text.isspace()):
            return
        if not self._by_tag["pre"]:
            text = _SPACE.sub(" ", text)
            text = text.lstrip() if element.pieces and element.pieces[-1][-1:].isspace() else text
        if text:
            element.pieces.append(text)
            self._source.count(text.strip())

    def end(self, tag: str) -> None:
        element = self._open.pop()
        parent = self._open[-1]
        if (stack := self._stack_for(element.tag)) is not None:
            stack.pop()
        if self._by_tag["unseen"]:
            return
        if element.pieces is not parent.pieces:
            parent.pieces.append(self._as_text(element, "".join(element.pieces)))
        elif element.tag in _BLOCKS:
            parent.pieces.append("\n\n")

    def close(self) -> str:
        while self._open[-1] is not self._root:
            self.end("")
        return "".join(self._root.pieces)

    def _as_text(self, element: _Element, text: str) -> str:
        match tag := element.tag:
            case "a":
                address = element.attributes.get("href", "").strip()
                return notation.link(text, address) if _WHOLE_ADDRESS.match(address) and "\x01" not in text else text
            case "sup" | "sub":
                return notation.shifted(text, "^" if tag == "sup" else "_")
            case "s" | "del" | "strike":
                return notation.struck(text)
            case "code" | "kbd" | "samp" if text.strip() and not self._by_tag["pre"]:
                return text.replace(text.strip(), f"`{text.strip()}`", 1)
            case "pre":
                return "\n\n" + fenced(text.strip("\n")) + "\n\n"
            case "ol" | "ul":
                return f"\n{text}\n\n"
            case "li":
                return self._item(element, text)
            case "td" | "th" if self._by_tag["table"]:
                return self._cell(element, text)
            case "table":
                return f"\n\n{text.strip()}\n\n{self._table(element.rows)}\n\n"
            case "option":
                return f" [{'x' if 'selected' in element.attributes else ' '}] {text}"
            case "msqrt":
                return f"sqrt({text.strip()})"
            case "mtd" | "mtr":
                return text + (", " if tag == "mtd" else "; ")
        if tag in _LEVELS and text.strip():
            return f"\n\n\x01{_LEVELS[tag]}{' '.join(_without_marks(text).split())}\x02\n\n"
        if tag in _MATHS and len(element.pieces) == _MATHS[tag].count("{}"):
            return _MATHS[tag].format(*(notation.term(piece.strip()) for piece in element.pieces))
        return text

    def _item(self, item: _Element, text: str) -> str:
        label, lists = "-", self._by_tag["list"]
        if lists and (numbered := lists[-1]).tag == "ol":
            number, counts_down = item.integer("value", numbered.number), "reversed" in numbered.attributes
            numbered.number = number + (-1 if counts_down else 1)
            if counts_down and "start" not in numbered.attributes:
                self._source.leave_out("has a list that counts down, whose numbers are not read.")
            else:
                label = notation.numeral(number, numbered.attributes.get("type", "1")) + "."
        return f"\n{label} " + re.sub(r"\n+", "\n  ", text.strip()) if text.strip() else ""

    def _cell(self, cell: _Element, text: str) -> str:
        rows = self._by_tag["table"][-1].rows
        if not rows:
            rows.append([])
        to_the_end = 2**31  # what a rowspan of 0 means
        rows[-1].append(tables.Cell(text, cell.integer("colspan", 1), cell.integer("rowspan", 1) or to_the_end))
        return ""

    def _table(self, rows: list[list[tables.Cell]]) -> str:
        """A table as Markdown. A layout table, with headings or other tables in its cells, is read cell by cell."""
        texts = [cell.text for row in rows for cell in row]
        if len(texts) == 1 or (len(rows) < 4 and any("\x01" in text or "\n| --- |" in text for text in texts)):
            return "\n\n".join(texts)
        plain = ([cell._replace(text=_without_marks(cell.text)) for cell in row] for row in rows)
        return tables.as_markdown([row for row in tables.laid_out(plain, self._source) if row])


def _without_marks(text: str) -> str:
    return _HEADING.sub(r"\2", text)


def _stands_for(tag: str, attributes: Mapping[str, str]) -> str:
    """The text for an element that has none inside it."""
    if tag == "img":
        return "" if attributes.get("alt") == "" else notation.picture(attributes.get("alt", ""))
    if tag in ("iframe", "video", "audio", "object", "embed"):
        return "[embedded content]"
    if tag == "input" and (kind := attributes.get("type", "").lower()) not in ("hidden", "password"):
        if kind in ("checkbox", "radio"):
            return "[x] " if "checked" in attributes else "[ ] "
        return f" {attributes.get('value', '')} "
    return "\n" if tag == "br" else ""


def read(source: Source) -> list[Section]:
    extras.require("docs", f"Reading {source.name}", "bs4", "lxml")
    from bs4.dammit import UnicodeDammit
    from lxml import etree

    markup = UnicodeDammit(source.data(), is_html=True, user_encodings=["utf-8"]).unicode_markup or " "
    parser = etree.HTMLParser(target=_Page(source), huge_tree=True, no_network=True)
    for start in range(0, len(markup), _PIECE_CHARS):
        source.check()
        parser.feed(markup[start : start + _PIECE_CHARS])
    first, *rest = _HEADING.split(re.sub(r" ?\n(?: ?\n)+", "\n\n", parser.close()))
    outline = Outline()
    outline.add(first)
    for level, title, text in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        outline.add_heading(int(level), title)
        outline.add(text)
    return outline.finished()
