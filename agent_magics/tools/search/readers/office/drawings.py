"""What Word, Excel and PowerPoint draw alike: text in shapes, charts and diagrams."""

from __future__ import annotations

import itertools
from xml.etree.ElementTree import Element

from agent_magics.tools.search.readers import notation, tables
from agent_magics.tools.search.readers.office import cell_formats, equations
from agent_magics.tools.search.readers.office.package import NOTHING, Part, child, chosen

EMBEDDED = "has objects from other programs in it, which are not read. Save them as files of their own."
_NUMERALS = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}
_DEEPEST_LEVEL = 8


def text_of(body: Element, part: Part) -> str:
    """The paragraphs of a shape or of a table's cell, each on its own line."""
    lines: list[str] = []
    counts: dict[int, int] = {}
    for paragraph in body.findall("p"):
        if not (text := _runs(paragraph, part)).strip():
            continue
        level = min(int(child(paragraph, "pPr").get("lvl", 0)), _DEEPEST_LEVEL)
        numbering = child(paragraph, "pPr", "buAutoNum")
        counts = {above: count for above, count in counts.items() if above < level + (numbering is not NOTHING)}
        if numbering is not NOTHING:
            counts[level] = counts.get(level, int(numbering.get("startAt", 1)) - 1) + 1
            text = f"{notation.numeral(counts[level], _NUMERALS.get(numbering.get('type', '')[:7], '1'))}. {text}"
        lines.append(part.source.count("  " * level + text))
    return "\n".join(lines)


def _runs(paragraph: Element, part: Part) -> str:
    def looks(run: Element) -> tuple[str, bool, str]:
        style = child(run, "rPr")
        shift = float(style.get("baseline", "0").rstrip("%"))
        is_struck = style.get("strike", "noStrike") != "noStrike"
        address = part.address(child(style, "hlinkClick").get("r:id"))
        return "^" if shift > 0 else "_" if shift else "", is_struck, address

    def said(run: Element) -> str:
        if run.tag == "AlternateContent":
            return _runs(chosen(run), part)
        if run.tag == "m":
            return "".join(map(equations.as_text, run))
        fonts = (child(run, "rPr", tag).get("typeface", "") for tag in ("latin", "sym"))
        return "\n" if run.tag == "br" else notation.in_unicode(run.findtext("t", ""), *fonts)

    pieces = []
    for (sign, is_struck, address), runs in itertools.groupby(paragraph, looks):
        text = notation.styled("".join(map(said, runs)), sign, is_struck)
        pieces.append(notation.link(text, part.source.count(address)))
    return "".join(pieces)


def graphic(data: Element, part: Part) -> str:
    """The chart or diagram that a graphicData element refers to."""
    if chart := part.by_id(child(data, "chart").get("r:id")):
        return _chart(chart)
    if diagram := part.by_id(child(data, "relIds").get("r:dm")):
        texts = (text_of(child(point, "t"), diagram) for point in diagram.root.iter("pt"))
        return "\n".join(["[diagram]", *filter(None, texts)])
    if data.find(".//oleObj") is not None:
        part.source.leave_out(EMBEDDED)
    return ""


def _chart(part: Part) -> str:
    """A chart as text: its titles, and the values that are stored with it."""
    titles = (
        text_of(child(title, "tx", "rich"), part) or " ".join(_points(child(title, "tx")).values())
        for title in part.root.iter("title")
    )
    rows = [["Series", "Category", "Value"]]
    for number, series in enumerate(part.root.iter("ser"), 1):
        name = " ".join(_points(child(series, "tx")).values()) or series.findtext("tx/v") or str(number)
        labels = _points(child(series, "cat")) or _points(child(series, "xVal"))
        values = _points(child(series, "val")) or _points(child(series, "yVal"))
        for place, amount in values.items():
            rows.append([part.source.count(text) for text in (name, labels.get(place, str(place + 1)), amount)])
    if not rows[1:]:
        part.source.leave_out("has a chart whose values are not read. Put them in a table.")
    heading = "; ".join(filter(None, titles))
    return f"[chart{f': {heading}' if heading else ''}]\n\n{tables.as_markdown(rows) if rows[1:] else ''}".strip()


def _points(data: Element) -> dict[int, str]:
    """A series' labels or values, by index. In multi-level labels, an outer one applies until the next."""
    if levels := [_points(level) for level in data.iterfind("*/*/lvl")]:
        current, labels = [""] * len(levels), {}
        for place in sorted({place for level in levels for place in level}):
            current = [level.get(place, last) for level, last in zip(levels, current, strict=True)]
            labels[place] = " ".join(reversed(current))
        return labels
    code = next((one.text or "" for one in data.iter("formatCode")), None)
    texts = {int(point.get("idx", 0)): point.findtext("v", "") for point in data.iter("pt")}
    return texts if code is None else {place: cell_formats.shown(text, code) for place, text in texts.items()}
