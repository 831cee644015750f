"""The texts, blobs, replies, code runs and messages of some recordings, each made when first asked for by its id."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from agent_magics.core.text_deltas import TextDelta

T = TypeVar("T")


class Contents:
    def __init__(self, records: Iterable[dict[str, Any]]) -> None:
        self.records: dict[tuple[str, str], Any] = {}
        """By their type and id."""
        self._made: dict[tuple[str, str], Any] = {}
        for record in records:
            if "id" in record:
                key = record["type"], record["id"]
                if key not in self.records or (record["type"] == "text" and not record["keep"]):
                    self.records[key] = record

    def once(self, tag: str, thing: str, read: Callable[[Contents, Any], T]) -> T:
        if (tag, thing) not in self._made:
            if (tag, thing) not in self.records:
                raise ValueError(f"it refers to a {tag} that it doesn't hold")
            self._made[tag, thing] = read(self, self.records[tag, thing])
        made: T = self._made[tag, thing]
        return made

    def text(self, thing: str) -> TextDelta:
        chain: dict[str, None] = {}  # without recursion, since a chain is as long as its chat
        link: str | None = thing
        while link and ("text", link) in self.records and ("text", link) not in self._made:
            if link in chain:
                raise ValueError("its texts form a circle")
            chain[link] = None
            link = self.records["text", link]["base"]
        for link in reversed(chain):
            self.once("text", link, Contents._text)
        return self.once("text", thing, Contents._text)

    def _text(self, record: dict[str, Any]) -> TextDelta:
        base = self._made.get(("text", record["base"] or ""))
        if base and record["keep"] > base.length:
            raise ValueError("a text keeps more than its base has")
        return TextDelta(base, record["keep"], record["add"], record["id"])

    def blob(self, thing: str) -> bytes:
        return self.once("blob", thing, lambda _, record: base64.b64decode(record["data"], validate=True))
