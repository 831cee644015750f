"""Stores each long string of a recording once, though a result, a message, a key and a prompt all hold it.

`{"string": n}` stands for the n-th of the recording's "strings". `{"joined": [...]}` stands for a text of JSON in
pieces, where a number is one of those strings as it is written between quotes.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

SHORTEST = 200
_BETWEEN_QUOTES = re.compile(r'(?:[^"\\]++|\\.)++')


class _Quoted(NamedTuple):
    start: int
    end: int
    string: str


def pack(records: list[Any]) -> list[str]:
    """Replaces repeated long strings in the records with references, in place, and returns those strings."""
    places = list(_long_strings(records))
    uses = Counter(holder[key] for holder, key in places)
    quoted = {text: list(_quoted_in(text)) if uses[text] == 1 else [] for text in uses}
    uses.update(one.string for found in quoted.values() for one in found)
    numbers: dict[str, int] = {}
    for holder, key in places:
        if uses[text := holder[key]] > 1:
            holder[key] = {"string": numbers.setdefault(text, len(numbers))}
        elif shared := [one for one in quoted[text] if uses[one.string] > 1]:
            pieces: list[str | int] = []
            for one, start in zip(shared, [0, *(one.end for one in shared)], strict=False):
                pieces += text[start : one.start], numbers.setdefault(one.string, len(numbers))
            holder[key] = {"joined": [*pieces, text[shared[-1].end :]]}
    return list(numbers)


def _long_strings(holder: Any) -> Iterator[tuple[Any, Any]]:
    for key, value in holder.items() if type(holder) is dict else enumerate(holder):
        if type(value) is str:
            if len(value) >= SHORTEST and key != "data":  # a blob is stored once already
                yield holder, key
        elif value and type(value) in (dict, list):
            yield from _long_strings(value)


def _quoted_in(text: str) -> Iterator[_Quoted]:
    for found in _BETWEEN_QUOTES.finditer(text) if '"' in text else ():
        if found.end() - found.start() >= SHORTEST:
            try:
                string = json.loads(f'"{found[0]}"')
            except ValueError:
                continue
            if _escaped(string) == found[0]:
                yield _Quoted(found.start(), found.end(), string)


def _escaped(string: str) -> str:
    return json.dumps(string, ensure_ascii=False)[1:-1]


class Unpacker:
    """Unpacks one recording, which is untrusted. Raises ValueError if it is malformed."""

    def __init__(self, recording: dict[str, Any]) -> None:
        self._records, self._strings = recording.get("records"), recording.get("strings", [])
        if not (isinstance(self._strings, list) and all(type(one) is str for one in self._strings)):
            raise ValueError("its strings are malformed")
        self._escaped: dict[int, str] = {}

    def joined_length(self) -> int:
        """How many characters unpacking would add. A small file could otherwise fill the memory."""
        return sum(len(piece) for pieces in self._all_joined(self._records) for piece in self._pieces(pieces))

    def records(self) -> Any:
        return self._unpacked(self._records) if self._strings else self._records

    def _all_joined(self, value: Any) -> Iterator[Sequence[Any]]:
        if isinstance(value, dict) and _is_joined(value):
            yield value["joined"]
        elif self._strings and isinstance(value, dict | list):
            for inner in value.values() if isinstance(value, dict) else value:
                yield from self._all_joined(inner) if isinstance(inner, dict | list) else ()

    def _unpacked(self, value: Any) -> Any:
        if type(value) is list:
            return [*map(self._unpacked, value)]
        if not isinstance(value, dict):
            return value
        if _is_joined(value):
            return "".join(self._pieces(value["joined"]))
        if len(value) == 1 and type(value.get("string")) is int:
            return self._string(value["string"])
        return {key: self._unpacked(inner) for key, inner in value.items()}

    def _pieces(self, pieces: Sequence[Any]) -> Iterator[str]:
        for piece in pieces:
            if type(piece) is not str and piece not in self._escaped:
                self._escaped[piece] = _escaped(self._string(piece))
            yield piece if type(piece) is str else self._escaped[piece]

    def _string(self, number: int) -> str:
        if not 0 <= number < len(self._strings):
            raise ValueError("it refers to a string that it doesn't hold")
        return str(self._strings[number])


def _is_joined(value: dict[str, Any]) -> bool:
    pieces = value.get("joined") if len(value) == 1 else None
    return type(pieces) is list and all(type(piece) in (str, int) for piece in pieces)
