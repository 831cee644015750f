"""Tables as lines of Markdown, in which every value keeps its column."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agent_magics.tools.search.readers.source import Source

_ROWS_LOOKED_AT = 20
_WIDEST_SPAN = 1000  # as in browsers


class Cell(NamedTuple):
    text: str
    columns: int = 1
    rows: int = 1


def laid_out(rows: Iterable[Sequence[Cell]], source: Source) -> list[list[str]]:
    """Lays cells out as a grid, repeating a merged cell's text. Rows list no cell for a place that a span covers."""
    grid: list[list[str]] = []
    above: dict[int, tuple[str, int]] = {}
    """By column, the text of a cell and the number of the first row that it doesn't cover."""
    for number, cells in enumerate(rows):
        above = {column: cell for column, cell in above.items() if cell[1] > number}
        row, column = {column: source.count(text) for column, (text, _) in above.items()}, 0
        for cell in cells:
            while column in row:
                column += 1
            for place in range(column, column + min(max(cell.columns, 1), _WIDEST_SPAN)):
                row[place] = cell.text if place == column else source.count(cell.text)
                above[place] = cell.text, number + cell.rows
        grid.append([row.get(place, "") for place in range(max(row, default=-1) + 1)])
        source.count("|" * len(grid[-1]))
    return grid


def line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def as_markdown(grid: Sequence[Sequence[str]]) -> str:
    """A grid as a Markdown table, with its first row as the header. Empty if all its cells are blank."""
    if not any(cell.strip() for row in grid for cell in row):
        return ""
    width = max(map(len, grid))
    names = [*grid[0], *[""] * (width - len(grid[0]))]
    return "\n".join([line(names), line(["---"] * width), *map(line, grid[1:])])


def row_of_names(rows: Sequence[Sequence[str]]) -> int:
    """The place of the row that names the columns. People put titles above it, which fill few cells."""
    filled = [len({cell.strip() for cell in row} - {""}) for row in rows[:_ROWS_LOOKED_AT]]
    return next((place for place, count in enumerate(filled) if count > max(filled) / 2), 0)
