"""Cuts Markdown that is still being written into pieces that can be rendered one by one."""

from __future__ import annotations

from itertools import accumulate

from agent_magics.core.fences import Fence, find_fences
from agent_magics.display.markdown.parsing import parser

PIECE = 1500
"""The characters after which a piece ends with its block. Past `_LONGEST`, it ends inside the block."""
_LONGEST = 4 * PIECE


class Pieces:
    """Only the last piece changes as the text grows, so only that is rendered and sent again."""

    def __init__(self) -> None:
        self._finished: list[str] = []
        self._read = ""
        """The text that the finished pieces stand for."""
        self._reopening = ""
        """What the last piece starts with, if it goes on inside a block: a fence's first line, or a table's head."""

    def of(self, text: str) -> list[str]:
        if not text.startswith(self._read):
            self._finished, self._read, self._reopening = [], "", ""
        while len(last := self._reopening + text[len(self._read) : len(self._read) + _LONGEST]) > PIECE:
            end, reopening = _cut(last, len(self._reopening))
            if not end:
                break
            self._finished.append(last[:end])
            self._read, self._reopening = self._read + last[len(self._reopening) : end], reopening
        return [*self._finished, last]


def _cut(text: str, repeated: int) -> tuple[int, str]:
    """Where the piece ends, or 0 if it goes on, and what reopens the block that is cut there."""
    lines = text.split("\n")[:-1]  # an unfinished line may yet turn out to belong to the block above
    tokens, fences = parser().parse("\n".join(lines)), list(find_fences(text))
    offsets = [0, *accumulate(len(line) + 1 for line in lines)]

    def fence_at(place: int) -> Fence | None:
        return next((one for one in fences if one.start < place and (place < one.end or not one.closed)), None)

    blocks = (one for one in tokens if one.level == 0 or (one.type, one.level) == ("list_item_open", 1))
    starts = [offsets[one.map[0]] for one in blocks if one.map]
    if end := next((start for start in reversed(starts) if start > repeated and not fence_at(start)), 0):
        return end, ""
    if len(text) - repeated < _LONGEST:
        return 0, ""
    middle = repeated + _LONGEST // 2
    end = text.rfind("\n", middle) + 1 or text.rfind(" ", middle) + 1 or len(text)
    if fence := fence_at(end):
        mark = text[fence.start]
        reopening = f"{mark * (len(text) - fence.start - len(text[fence.start :].lstrip(mark)))}{fence.tag}\n"
    else:
        reopening = text[: offsets[2]] if tokens and tokens[0].type == "table_open" else ""
    return end, reopening if len(reopening) < PIECE else ""
