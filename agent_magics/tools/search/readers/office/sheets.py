"""Excel files: each sheet as tables, with its comments, links, text boxes and charts.

openpyxl only interprets formats here: loading a workbook makes an object of each cell that a merged range covers, with
no limit, and its read-only mode doesn't tell what is merged or hidden.
"""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from agent_magics.tools.search.readers import notation, tables
from agent_magics.tools.search.readers.office import cell_formats, drawings
from agent_magics.tools.search.readers.office.package import NOTHING, Part, child, is_on, is_set, main_part, value
from agent_magics.tools.search.readers.sections import Section
from agent_magics.tools.search.readers.source import Source

_REFERENCE = re.compile(r"\$?([A-Z]{1,3})\$?(\d+)")
_ESCAPED = re.compile(r"_x([0-9A-F]{4})_")
_NOT_CALCULATED = "has formulas with no stored result in {}. Open it in a spreadsheet program, and save it."
Cells = dict[int, dict[int, str]]
"""Cell texts by row, then by column."""


def read(source: Source) -> list[Section]:
    book = _Book(main_part(source, "workbook", "Excel", ".xlsx"))
    sections = []
    for sheet in child(book.part.root, "sheets"):
        name = sheet.get("name", "")
        if sheet.get("state", "visible") != "visible":
            source.leave_out("has hidden sheets, which are not read: {}. Unhide any that you need.", name)
        elif part := book.part.by_id(sheet.get("r:id")):
            blocks = [*_tables(book.cells(part, name), source), *_drawn(part)]
            sections.append(Section(f"sheet {name}", "\n\n".join(filter(None, blocks))))
        else:
            raise ValueError(f"its sheet {name} is missing")
    return sections


class _Book:
    def __init__(self, part: Part) -> None:
        self.part, self._source = part, part.source
        self._from_1904 = is_on(child(part.root, "workbookPr").get("date1904"))
        self._strings = list(part.root_of("sharedStrings"))
        styles = part.root_of("styles")
        own = {int(one.get("numFmtId", 0)): one.get("formatCode", "") for one in child(styles, "numFmts")}
        numbers = [int(one.get("numFmtId", 0)) for one in child(styles, "cellXfs")]
        codes = {number: own.get(number) or cell_formats.built_in(number) for number in set(numbers)}
        self._formats = {str(place): codes[number] for place, number in enumerate(numbers)}
        fonts = {str(place) for place, font in enumerate(child(styles, "fonts")) if is_set(font, "strike")}
        self._struck = {str(place) for place, one in enumerate(child(styles, "cellXfs")) if one.get("fontId") in fonts}
        # Programs that can't calculate store 0 for each formula, and ask Excel to calculate on opening.
        self._has_stand_ins = is_on(child(part.root, "calcPr").get("fullCalcOnLoad"))

    def cells(self, sheet: Part, name: str) -> Cells:
        cells: Cells = {}
        hidden_rows, row_number = set(), 0

        def take(row: Element) -> None:
            nonlocal row_number
            row_number, column = int(row.get("r", row_number + 1)), 0
            if is_on(row.get("hidden")):
                hidden_rows.add(row_number)
            for cell in row.findall("c"):
                column = _places(cell.get("r", ""))[0][1] if "r" in cell.attrib else column + 1
                if (text := self._text(cell, name)).strip():
                    text = notation.struck(text) if cell.get("s") in self._struck and "~~" not in text else text
                    cells.setdefault(row_number, {})[column] = self._source.count(text)

        sheet.root = sheet.package.parse(sheet.name, take)
        _add_links_and_comments(cells, sheet)
        _fill_merged(cells, sheet)
        spans = (one for one in child(sheet.root, "cols") if is_on(one.get("hidden")))
        hidden = [range(int(one.get("min", 0)), int(one.get("max", 0)) + 1) for one in spans]
        hidden_columns = {one for one in _columns(cells) if any(one in span for span in hidden)}
        if hidden_columns or hidden_rows & cells.keys():
            self._source.leave_out(
                "has hidden or filtered rows or columns in {}, which are not read. Show any that you need.", name
            )
        return {
            number: {column: text for column, text in row.items() if column not in hidden_columns}
            for number, row in cells.items()
            if number not in hidden_rows
        }

    def _text(self, cell: Element, sheet: str) -> str:
        kind, stored, formula = cell.get("t", "n"), cell.findtext("v"), child(cell, "f")
        is_missing = stored is None or (kind != "str" and not stored) or (self._has_stand_ins and stored == "0")
        if formula is not NOTHING and is_missing:
            self._source.leave_out(_NOT_CALCULATED, sheet)
            return f"[not calculated: ={formula.text}]" if formula.text else "[not calculated]"
        if kind == "inlineStr":
            return _rich_text(child(cell, "is"))
        if not stored:
            return ""
        if kind == "s":
            return _rich_text(self._strings[int(stored)])
        if kind == "b":
            return "TRUE" if is_on(stored) else "FALSE"
        code = self._formats.get(cell.get("s", "0"), "General")
        return cell_formats.shown(stored, code, from_1904=self._from_1904) if kind == "n" else stored


def _rich_text(element: Element) -> str:
    runs = map(_run, element.findall("r"))
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), element.findtext("t", "") + "".join(runs))


def _run(run: Element) -> str:
    text = notation.in_unicode(run.findtext("t", ""), value(run, "rPr", "rFont"))
    return notation.styled(text, notation.SIGNS.get(value(run, "rPr", "vertAlign"), ""), is_set(run, "rPr", "strike"))


def _places(reference: str) -> list[tuple[int, int]]:
    """The row and column of a cell such as B3, or of the corners of a range."""
    return [
        (int(row), sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters))))
        for letters, row in _REFERENCE.findall(reference.upper())
    ]


def _columns(cells: Cells) -> list[int]:
    return sorted({column for row in cells.values() for column in row})


def _add_links_and_comments(cells: Cells, sheet: Part) -> None:
    for link in child(sheet.root, "hyperlinks"):
        for row, column in _places(link.get("ref", ""))[:1]:
            if text := cells.get(row, {}).get(column):
                cells[row][column] = notation.link(text, sheet.source.count(sheet.address(link.get("r:id"))))
    for comment in sheet.root_of("comments").iter("comment"):
        for row, column in _places(comment.get("ref", ""))[:1]:
            text = sheet.source.count(f" [comment: {_rich_text(child(comment, 'text'))}]")
            cells.setdefault(row, {})[column] = cells.get(row, {}).get(column, "") + text


def _fill_merged(cells: Cells, sheet: Part) -> None:
    """Copies each merged cell's text across its range, but only in used rows and columns, since a range may be huge."""
    rows, columns = sorted(cells), _columns(cells)
    for merged in child(sheet.root, "mergeCells"):
        corners = _places(merged.get("ref", ""))
        if len(corners) == 2 and (text := cells.get(corners[0][0], {}).get(corners[0][1])):
            (top, left), (bottom, right) = corners
            covered = itertools.product(
                rows[bisect.bisect_left(rows, top) : bisect.bisect_right(rows, bottom)],
                columns[bisect.bisect_left(columns, left) : bisect.bisect_right(columns, right)],
            )
            for row, column in itertools.islice(covered, 1, None):
                cells[row][column] = sheet.source.count(text)


def _tables(cells: Cells, source: Source) -> Iterator[str]:
    columns, grid = _columns(cells), []
    for number in (number for number in sorted(cells) if cells[number]):
        source.count("|" * len(columns))
        grid.append([cells[number].get(column, "") for column in columns])
    names = tables.row_of_names(grid)
    while names and _groups_columns(grid[names - 1]):
        names -= 1
    yield from (" ".join(cell for cell, _ in itertools.groupby(row) if cell) for row in grid[:names])
    yield tables.as_markdown(grid[names:])


def _groups_columns(row: list[str]) -> bool:
    """Whether the row has merged cells that each head a group of columns, unlike a title across all of them."""
    return len(set(row)) > 1 and any(one and one == other for one, other in itertools.pairwise(row))


def _drawn(sheet: Part) -> Iterator[str]:
    for drawing in sheet.all_related("drawing"):
        yield from (drawings.text_of(body, drawing) for body in drawing.root.iter("txBody"))
        yield from (drawings.graphic(data, drawing) for data in drawing.root.iter("graphicData"))
        for picture in drawing.root.iter("pic"):
            yield notation.picture(child(picture, "nvPicPr", "cNvPr").get("descr", ""))
    if sheet.related("oleObject") or sheet.related("package"):
        sheet.source.leave_out(drawings.EMBEDDED)
