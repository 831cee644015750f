"""The text of one page of a PDF, with its powers marked and tables lined up, and how much of it is pictures."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from agent_magics.tools.search.readers import notation
from agent_magics.tools.search.readers.pdf_annotations import entry
from agent_magics.tools.search.readers.source import Source

_SHOWS_TEXT = (b"Tj", b"TJ", b"'", b'"')
# Raised and lowered text is smaller than the text before it, and off its line by a share of that text's height.
# Small print that is centred in a table's cell is raised too, but by less.
_SMALLER, _LEAST_RAISED, _LEAST_LOWERED, _MOST_SHIFT = 0.9, 0.2, 0.08, 0.7
_LONGEST_SHIFTED = 12  # anything longer is a label or a table's cell in small print
_FEWEST_TABLE_GAPS = 3


class _Piece(NamedTuple):
    text: str
    size: float = 0.0
    height: float = 0.0
    left: float = 0.0
    end: tuple[float, float] = (0.0, 0.0)
    """Bounds on where the piece ends, since pypdf doesn't tell how wide letters are."""

    def sign_for(self, piece: _Piece) -> str:
        """^ or _ if the piece is raised or lowered at the end of this one."""
        shift = (piece.height - self.height) / (self.size or 1)
        is_beside = self.end[0] <= piece.left <= self.end[1]
        is_small = piece.size < self.size * _SMALLER and len(piece.text.strip()) <= _LONGEST_SHIFTED
        sign = "^" if shift > _LEAST_RAISED else "_" if shift < -_LEAST_LOWERED else ""
        return sign if is_beside and is_small and abs(shift) < _MOST_SHIFT else ""


class PageText:
    def __init__(self, page: Any, source: Source) -> None:
        self.picture_area = 0.0
        self._source = source
        self._objects = [entry(entry(page, "/Resources"), "/XObject")]
        """A stack of XObject dictionaries: the page's, and that of each form being drawn."""
        self._scales = [1.0]
        self._pieces: list[_Piece] = []
        self._rise = 0.0
        self._start: tuple[float, float, float] | None = None
        """The scale, the height and the left end of the text that pypdf is gathering."""
        self._end, self._size, self._height = (0.0, 0.0), 0.0, 0.0
        self._gaps = 0
        """How often text starts well clear of the text before it on its line, as a table's cell does."""
        plain = page.extract_text(
            visitor_operand_before=self._before, visitor_operand_after=self._after, visitor_text=self._take
        )
        is_whole = "".join("".join(piece.text for piece in self._pieces).split()) == "".join(plain.split())
        text = self._marked() if is_whole else plain
        self.text: str = source.count(_lined_up(text, page) if self._gaps >= _FEWEST_TABLE_GAPS else text)

    def _before(self, operator: bytes, operands: Sequence[Any], page: Sequence[float], line: Sequence[float]) -> None:
        self._source.check()
        if operator == b"Ts" and operands:
            self._rise = float(operands[0])
        elif operator == b"Tf" and len(operands) == 2:
            self._size = abs(float(operands[1]))
        elif operator in (b"Do", b"INLINE IMAGE"):
            area = _area(page) * self._scales[-1]
            drawn = entry(self._objects[-1], operands[0]) if operator == b"Do" and operands else None
            if operator != b"Do" or entry(drawn, "/Subtype") == "/Image":
                self.picture_area += area
            if operator == b"Do":
                self._objects.append(entry(entry(drawn, "/Resources"), "/XObject"))
                self._scales.append(area * _area(entry(drawn, "/Matrix", (1, 0, 0, 1))))

    def _after(self, operator: bytes, operands: Sequence[Any], page: Sequence[float], line: Sequence[float]) -> None:
        if operator == b"Do":
            self._objects.pop()
            self._scales.pop()
        elif operator in _SHOWS_TEXT and operands:
            scale = math.hypot(line[2], line[3]) * math.hypot(page[2], page[3])
            height = line[4] * page[1] + line[5] * page[3] + page[5] + self._rise * scale
            left = line[4] * page[0] + line[5] * page[2] + page[4]
            shown = operands[-1] if isinstance(operands[-1], list) else operands[-1:]
            # No letter is wider than the font's size. A number moves the text back, in thousandths of that.
            width = sum(len(one) if isinstance(one, str | bytes) else -float(one) / 1000 for one in shown)
            self._gaps += height == self._height and left > self._end[1]
            self._gaps += sum(not isinstance(one, str | bytes) and one < -1000 for one in shown)
            self._height = height
            goes_on = left == self._end[0]  # text that continues without a move has the same position
            self._end = left, (max(self._end[1], left) if goes_on else left) + width * self._size * scale
            self._start = self._start or (scale, height, left)

    def _take(self, text: str, page: object, line: object, font: object, size: float) -> None:
        scale, height, left = self._start or (0.0, 0.0, 0.0)
        self._pieces += [_Piece(text, abs(size) * scale, height, left, self._end)] if text else []
        self._start = None

    def _marked(self) -> str:
        runs: list[tuple[str, str]] = []
        base = _Piece("")
        for piece in self._pieces:
            if not piece.text.strip():
                sign = runs[-1][0] if runs and "\n" not in piece.text else ""
            elif sign := base.sign_for(piece):
                base = base._replace(end=(base.end[0], max(base.end[1], piece.end[1])))
            else:
                base = piece
            if sign and runs[-1][0] == sign:
                runs[-1] = sign, runs[-1][1] + piece.text
            else:
                runs.append((sign, piece.text))
        return "".join(notation.shifted(text, sign) for sign, text in runs)


def _lined_up(text: str, page: Any) -> str:
    """Spaces each row of a table as it is drawn, so that the values after an empty cell stay in their columns.

    pypdf's layout isn't used whole, since it mixes up columns of prose and doesn't mark powers.
    """
    drawn: dict[str, list[str]] = {}
    for row in page.extract_text(extraction_mode="layout").splitlines():
        drawn.setdefault("".join(row.split()), []).append(row)
    lines = []
    for line in text.split("\n"):
        rows = drawn.get("".join(line.split()))
        row = rows.pop(0) if rows else ""
        lines.append(row if "   " in row.strip() else line)
    return "\n".join(lines)


def _area(matrix: Sequence[float]) -> float:
    return abs(float(matrix[0] * matrix[3] - matrix[1] * matrix[2]))
