"""Server-sent events whose data is JSON.

The client's own reader passes each event through four generators, which is a fifth of the CPU time of a whole turn.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

_DECODER = json.JSONDecoder()
_LAST = "[DONE]"


class EventReader:
    def __init__(self) -> None:
        self._unfinished = ""
        self._data: list[str] = []
        self.is_done = False

    def events(self, text: str) -> Iterator[Any]:
        """Those that this piece of the stream completes. Comments and other fields are passed over."""
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        for line in lines:
            if line.startswith("data:"):
                self._data.append(line[5:])
            elif self._data and line in ("", "\r"):
                data, self._data = "\n".join(self._data).strip(), []
                self.is_done |= data == _LAST
                if data and not self.is_done:
                    yield _DECODER.raw_decode(data)[0]
