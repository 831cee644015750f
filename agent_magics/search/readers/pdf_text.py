"""The text of one page of a PDF, with its powers marked, and how much of the page is pictures."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from agent_magics.search.readers import notation
from agent_magics.search.readers.pdf_annotations import entry
from agent_magics.search.readers.source import Source

_SHOWS_TEXT = (b"Tj", b"TJ", b"'", b'"')
# Raised and lowered text is smaller than the text before it, and off its line by a share of that text's height.
_SMALLER, _LEAST_SHIFT, _MOST_SHIFT = 0.9, 0.08, 0.7


class _Piece(NamedTuple):
    text: str
    size: float
    height: float


class PageText:
    def __init__(self, page: Any, source: Source) -> None:
        self.picture_area = 0.0
        self._source = source
        self._objects = [entry(entry(page, "/Resources"), "/XObject")]
        """Those of the page, and of each form that is being drawn."""
        self._scales = [1.0]
        self._pieces: list[_Piece] = []
        self._rise = 0.0
        self._start: tuple[float, float] | None = None
        """The scale and the height on the page of the text that pypdf is gathering."""
        plain = page.extract_text(
            visitor_operand_before=self._before, visitor_operand_after=self._after, visitor_text=self._take
        )
        is_whole = "".join("".join(piece.text for piece in self._pieces).split()) == "".join(plain.split())
        self.text: str = source.count(self._marked() if is_whole else plain)

    def _before(self, operator: bytes, operands: Sequence[Any], page: Sequence[float], line: Sequence[float]) -> None:
        self._source.check()
        if operator == b"Ts" and operands:
            self._rise = float(operands[0])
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
        elif operator in _SHOWS_TEXT and self._start is None:
            scale = math.hypot(line[2], line[3]) * math.hypot(page[2], page[3])
            self._start = scale, line[4] * page[1] + line[5] * page[3] + page[5] + self._rise * scale

    def _take(self, text: str, page: object, line: object, font: object, size: float) -> None:
        scale, height = self._start or (0.0, 0.0)
        self._pieces += [_Piece(text, abs(size) * scale, height)] if text else []
        self._start = None

    def _marked(self) -> str:
        runs: list[tuple[str, str]] = []
        base = _Piece("", 0, 0)
        for piece in self._pieces:
            shift = (piece.height - base.height) / (base.size or 1)
            if not piece.text.strip():
                sign = runs[-1][0] if runs and "\n" not in piece.text else ""
            elif piece.size < base.size * _SMALLER and _LEAST_SHIFT < abs(shift) < _MOST_SHIFT:
                sign = "^" if shift > 0 else "_"
            else:
                sign, base = "", piece
            if sign and runs[-1][0] == sign:
                runs[-1] = sign, runs[-1][1] + piece.text
            else:
                runs.append((sign, piece.text))
        return "".join(notation.shifted(text, sign) for sign, text in runs)


def _area(matrix: Sequence[float]) -> float:
    return abs(float(matrix[0] * matrix[3] - matrix[1] * matrix[2]))
