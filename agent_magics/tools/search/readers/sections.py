"""What a reader gives: text in sections, each known by its headings or its page."""

from __future__ import annotations

from typing import NamedTuple

from agent_magics.core.errors import one_line

_HEADING_CHARS = 200


class Section(NamedTuple):
    heading: str
    text: str
    page: str = ""
    """Such as "page 3" or "slide 3". Unlike the heading, it isn't searched."""
    column_names: str = ""
    """If the text is one table of values with separators, its lines down to the names of the columns."""
    by_paragraph: bool = False
    """Whether passages are labelled by paragraph number, for want of headings and pages."""

    @property
    def place(self) -> str:
        return ", ".join(filter(None, [self.heading, self.page]))


class Outline:
    """Gathers headings and blocks of text, in the order of reading."""

    def __init__(self, page: str = "") -> None:
        self._sections: list[Section] = []
        self._headings: dict[int, str] = {}
        self._blocks: list[str] = []
        self._page = page
        self._bare_level = 0
        """The level of the latest heading while it has no text under it, else 0."""

    def add(self, text: str) -> None:
        if text.strip():
            self._blocks.append(text)
            self._bare_level = 0

    def add_heading(self, level: int, title: str) -> None:
        self._close(next_level=level)
        self._headings = {above: text for above, text in self._headings.items() if above < level} | {level: title}
        self._bare_level = level
        if len(title) > _HEADING_CHARS:  # a label holds only its start
            self.add(title)

    def turn_to(self, page: str) -> None:
        self._flush()
        self._page = page

    def finished(self) -> list[Section]:
        self._close(next_level=0)
        return self._sections

    def _close(self, next_level: int) -> None:
        """Ends the section. An empty heading becomes its own text, unless the next heading is nested under it."""
        if self._bare_level and next_level <= self._bare_level:
            self.add(self._headings[self._bare_level])
        self._flush()

    def _flush(self) -> None:
        if self._blocks:
            path = " › ".join(one_line(text, _HEADING_CHARS) for text in self._headings.values())
            self._sections.append(Section(path, "\n\n".join(self._blocks), self._page))
            self._blocks = []
