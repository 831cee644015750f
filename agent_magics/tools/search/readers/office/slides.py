"""PowerPoint files: each slide's shapes, tables and charts, with the speaker's notes.

They are read here because python-pptx, and markitdown with it, reads 10³ as 103 and skips any shape with an equation.
"""

from __future__ import annotations

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from agent_magics.tools.search.readers import notation, tables
from agent_magics.tools.search.readers.office import drawings
from agent_magics.tools.search.readers.office.package import Part, child, chosen, is_on, main_part
from agent_magics.tools.search.readers.sections import Outline, Section
from agent_magics.tools.search.readers.source import Source

_TITLES = ("title", "ctrTitle")


def read(source: Source) -> list[Section]:
    show = main_part(source, "presentation", "PowerPoint", ".pptx")
    sections = []
    for number, listed in enumerate(child(show.root, "sldIdLst"), 1):
        if not (slide := show.by_id(listed.get("r:id"))):
            raise ValueError(f"its slide {number} is missing")
        if is_on(slide.root.get("show", "1")):
            sections += _sections(slide, number)
        else:
            source.leave_out("has hidden slides, which are not read: {}. Unhide any that you need.", number)
    return sections


def _sections(slide: Part, number: int) -> list[Section]:
    shapes, outline = list(_shapes(child(slide.root, "cSld", "spTree"), slide)), Outline(f"slide {number}")
    if title := " ".join(" ".join(text for role, text in shapes if role in _TITLES).split()):
        outline.add_heading(1, title)
    for role, text in shapes:
        outline.add("" if role in (*_TITLES, "sldNum") else text)
    if notes := slide.related("notesSlide"):
        for role, text in _shapes(child(notes.root, "cSld", "spTree"), notes):
            outline.add(f"Speaker's notes: {text}" if role in ("body", "") and text.strip() else "")
    for comments in slide.all_related("comments"):
        for comment in comments.root.iter():
            if comment.tag in ("cm", "reply"):
                text = comment.findtext("text") or drawings.text_of(child(comment, "txBody"), comments)
                outline.add(f"[comment: {text}]")
    return outline.finished()


def _shapes(group: Element, part: Part) -> Iterator[tuple[str, str]]:
    """Each shape's role in the layout, if any, and its text, in the order that a screen reader follows."""
    for shape in group:
        part.source.check()
        about = next((one for one in shape if one.tag.startswith("nv")), shape)
        if is_on(child(about, "cNvPr").get("hidden")):
            part.source.leave_out("has hidden shapes, which are not read. Show any that you need.")
        elif shape.tag in ("grpSp", "AlternateContent"):
            yield from _shapes(shape if shape.tag == "grpSp" else chosen(shape), part)
        elif shape.tag == "sp":
            text = drawings.text_of(child(shape, "txBody"), part)
            address = part.address(child(about, "cNvPr", "hlinkClick").get("r:id"))
            yield child(about, "nvPr", "ph").get("type", ""), notation.link(text, address)
        elif shape.tag == "pic":
            yield "", notation.picture(child(about, "cNvPr").get("descr", ""))
        elif shape.tag == "graphicFrame":
            data = child(shape, "graphic", "graphicData")
            yield "", _table(child(data, "tbl"), part) or drawings.graphic(data, part)


def _table(table: Element, part: Part) -> str:
    rows = (
        [
            tables.Cell(
                drawings.text_of(child(cell, "txBody"), part), int(cell.get("gridSpan", 1)), int(cell.get("rowSpan", 1))
            )
            for cell in row.findall("tc")
            if not (is_on(cell.get("hMerge")) or is_on(cell.get("vMerge")))
        ]
        for row in table.findall("tr")
    )
    return tables.as_markdown(tables.laid_out(rows, part.source))
