"""Reads a magic's line. Not argparse, which takes a value such as "-1 is wrong" for an option."""

from __future__ import annotations

import os
import re
import textwrap
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from agent_magics.commands.magics import values
from agent_magics.core import limits
from agent_magics.core.errors import UsageError, one_line, suggestion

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
_WORDS_FOR_THE_BODY = {
    *("system", "system-message", "system-prompt", "sys-prompt", "instructions", "prompt"),
    *("message", "task", "text", "announcement"),
}


def split(line: str) -> list[str]:
    """Splits a line as a shell would, but as people type in a notebook.

    Backslashes stay as typed, for Windows paths and LaTeX.
    """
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


class HelpWanted(Exception):
    pass


@dataclass(frozen=True)
class Option:
    flag: str
    value: str
    """What its value is called; empty for a switch. With a comma in it, the value is a list."""
    meaning: str
    parse: Callable[[str], Any] = str
    repeats: bool = False
    are_paths: bool = False
    """Whether its list holds the names of files, which may have commas of their own."""
    is_value: Callable[[str], object] | None = None
    """If the value may be left out, this tells whether the next word is one. Without any, the option is True."""

    @property
    def key(self) -> str:
        return self.flag.lstrip("-").replace("-", "_")

    @property
    def usage(self) -> str:
        return f"{self.flag} [{self.value}]" if self.is_value else f"{self.flag} {self.value}".strip()

    def convert(self, text: str) -> list[Any]:
        parts = _listed(text, self.are_paths) if "," in self.value else [text]
        try:
            return [self.parse(part) for part in parts]
        except ValueError as expected:
            raise UsageError(f"{self.flag} can't be {text!r:.60}. Give {expected}.") from None


def _listed(text: str, are_paths: bool) -> list[str]:
    """Neighbours that together name a file are one item."""
    pieces, items = text.split(","), []
    while pieces:
        lengths = range(min(len(pieces), 8), 1, -1) if are_paths else ()
        length = next((one for one in lengths if os.path.exists(os.path.expanduser(",".join(pieces[:one]).strip()))), 1)
        items.append(",".join(pieces[:length]).strip())
        del pieces[:length]
    return [item for item in items if item]


@dataclass(frozen=True)
class Magic:
    name: str
    module: str
    arguments: str
    summary: str
    options: Sequence[Option] = ()
    body: str = ""
    """What its cell's body is, if it takes one."""
    section: Magic | None = None

    @property
    def usage(self) -> str:
        if self.arguments.startswith("---"):
            return self.arguments
        return f"{'%%' if self.body else '%'}{self.name} {self.arguments}".strip()

    def help(self) -> str:
        lines = [self.usage + (" [options]" if self.options else ""), "", textwrap.fill(self.summary, 100), ""]
        for option in self.options:
            lines.append(
                textwrap.fill(option.meaning, 100, initial_indent=f"  {option.usage:<24} ", subsequent_indent=" " * 27)
            )
        return "\n".join([*lines, *(["", self.section.help()] if self.section else [])])

    def read(self, line: str) -> tuple[list[str], list[tuple[Option, str]]]:
        """The plain words, and each option with its value as typed."""
        known = {option.flag: option for option in self.options}
        names, given = [], []
        words = deque(split(line))
        while words:
            word = words.popleft()
            # Word processors turn two hyphens into a dash.
            flag, equals, value = ("--" + word[1:] if word[:1] in ("–", "—") else word).partition("=")
            if equals and (meant := known.get(f"--{flag.replace('_', '-')}")):
                raise UsageError(
                    f"Write an option with two hyphens, as in: {meant.flag} {value if meant.value else ''}".strip()
                )
            if equals and self.options and flag.isidentifier():
                raise UsageError(f"%{self.name} has no option {flag!r:.60}.{self._hint(f'--{flag}', known)}")
            if not flag.startswith("-"):
                names.append(word)
                continue
            if flag in ("--help", "-h"):
                raise HelpWanted
            if not (option := known.get(flag.replace("_", "-"))):
                raise UsageError(f"%{self.name} has no option {flag!r:.60}.{self._hint(flag, known)}")
            if equals and not option.value:
                raise UsageError(f"{option.flag} takes no value. Write it alone.")
            if option.is_value and not equals:
                value = words.popleft() if words and option.is_value(words[0]) else ""
            elif option.value and not equals:
                following = words.popleft() if words else None
                if following is None or following.replace("_", "-") in known:
                    raise UsageError(f"{option.flag} needs a value: {option.usage}")
                value = following
            given.append((option, value))
        return names, given

    def _hint(self, flag: str, known: Iterable[str]) -> str:
        if self.body and flag.lstrip("-").replace("_", "-") in _WORDS_FOR_THE_BODY:
            return f" Write {self.body} on the lines below, and start the cell with %%{self.name}."
        return suggestion(flag, known) or f" See %{self.name} --help."

    def parse(
        self, line: str, *, raw: bool = False, leave_out: Callable[[str], bool] = lambda text: False
    ) -> SimpleNamespace:
        names, given = self.read(line)
        parsed: dict[str, Any] = {
            option.key: [] if option.repeats or "," in option.value else None if option.value else False
            for option in self.options
        }
        raw = raw or any(option.flag == "--raw" for option, _ in given)
        for option, text in given:
            if not option.value or (option.is_value and not text):
                parsed[option.key] = True
            elif not leave_out(text):
                converted = option.convert(text if raw else values.fill(text))
                if option.is_value and not converted:
                    raise UsageError(f"{option.flag} was given an empty list. Name something, or give no value.")
                parsed[option.key] = (
                    parsed[option.key] + converted if isinstance(parsed[option.key], list) else converted[0]
                )
        return SimpleNamespace(**parsed | {"names": names, "raw": raw})
