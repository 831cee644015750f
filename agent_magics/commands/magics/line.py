"""Splits a magic's line as a shell would, but as people type in a notebook."""

from __future__ import annotations

import re

from agent_magics.core import limits
from agent_magics.core.errors import UsageError, one_line

_PLACEHOLDER = r"\{\{[^{}]*\}\}"
_PIECE = re.compile(
    rf"""
      (?P<space>\s+)
    | (?<!\S)\#(?:\s.*|$)                                            # a comment
    | "(?P<straight>(?:{_PLACEHOLDER}|[^"])*+)"
    | [“”„](?P<curly>(?:{_PLACEHOLDER}|[^“”"])*+)[“”"]
    | "(?P<mixed>[^“”"]*)[“”]
    | (?<![^\s=])['‘’](?P<single>(?:{_PLACEHOLDER}|.)*?)['‘’](?!\S)  # only around whole words: it's stays
    | (?P<bare>{_PLACEHOLDER}|[^"“”„])
    """,
    re.X | re.S,
)


def split(line: str) -> list[str]:
    """Backslashes stay as typed, for Windows paths and LaTeX."""
    if len(line) > limits.MAGIC_LINE_CHARS:
        raise UsageError(
            f"The line is over {limits.MAGIC_LINE_CHARS:,} characters. Insert long text with {{{{name}}}}."
        )
    words: list[str] = []
    position, is_in_word = 0, False
    while position < len(line):
        piece = _PIECE.match(line, position)
        if not piece:
            raise UsageError(f"A quote is never closed, at: {one_line(line[position:], 40)}")
        if piece.lastgroup not in (None, "space"):
            words += [] if is_in_word else [""]
            words[-1] += piece[piece.lastgroup]
        position, is_in_word = piece.end(), piece.lastgroup != "space"
    return words
