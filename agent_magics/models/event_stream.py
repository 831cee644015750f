"""Server-sent events whose data is JSON.

The client's own reader passes each event through four generators, which is a fifth of the CPU time of a whole turn.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

_LAST = "[DONE]"


class EventReader:
    def __init__(self) -> None:
        self._unfinished = ""
        self._data: list[str] = []
        self.is_done = False

    def events(self, text: str) -> Iterator[Any]:
        """Those that this piece of the stream completes. Comments and other fields are passed over."""
        whole = self._unfinished + text
        end = len(whole) - whole.endswith("\r")  # its line feed may be in the next piece
        *lines, rest = whole[:end].replace("\r\n", "\n").replace("\r", "\n").split("\n")
        self._unfinished = rest + whole[end:]
        for line in lines:
            if line.startswith("data:"):
                self._data.append(line[5:])
            elif self._data and not line:
                data, self._data = "\n".join(self._data).strip(), []
                self.is_done |= data.startswith(_LAST)
                if data and not self.is_done:
                    yield json.loads(data)
