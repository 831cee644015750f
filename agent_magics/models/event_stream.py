"""Reads a stream of server-sent events whose data is JSON."""

from __future__ import annotations

import codecs
import json
from collections.abc import Iterator
from typing import Any

from agent_magics.core import limits
from agent_magics.models.provider_errors import ProviderError

MOST_EVENT_CHARS = 8 * limits.MESSAGE_CHARS
"""One event may hold a whole reply, in which JSON spells a character with up to six."""
_LAST = "[DONE]"


def check_size(chars: int) -> None:
    if chars > MOST_EVENT_CHARS:
        raise ProviderError("invalid", f"one piece of its reply passed {MOST_EVENT_CHARS:,} characters; set max_tokens")


class EventReader:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished: list[str] = []
        """The pieces of a line that hasn't ended."""
        self._data: list[str] = []
        self._size = 0
        self._is_after_return = False
        self.is_done = False

    def events(self, piece: bytes) -> Iterator[Any]:
        """The events that this piece of the stream completes. Comments and non-data fields are skipped.

        They come one at a time, so that those before a garbled one are still read and paid for.
        """
        text = self._decoder.decode(piece)
        if self._is_after_return:  # a CRLF may be split between two pieces
            text, self._is_after_return = text.removeprefix("\n"), not text
        self._is_after_return |= text.endswith("\r")
        self._size += len(text)
        check_size(self._size)
        *lines, rest = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        if lines:
            lines[0], self._unfinished = "".join([*self._unfinished, lines[0]]), []
        self._unfinished.append(rest)
        for line in lines:
            if line.startswith("data:"):
                self._data.append(line[5:])
            elif not line:
                data, self._data, self._size = "\n".join(self._data).strip(), [], 0
                self.is_done |= data.startswith(_LAST)
                if data and not self.is_done:
                    yield json.loads(data)
