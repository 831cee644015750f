"""The listener that puts each finished step of one call into the journal at once."""

from __future__ import annotations

import contextlib
import math
import os
import time
from collections.abc import Callable, Sequence
from typing import BinaryIO

from pydantic_core import to_json

from agent_magics.core.chat_log import ChatLog
from agent_magics.core.events import ChatEnded, ChatStarted, MessageTakenBack, Notification, StepFinished
from agent_magics.core.redaction import redact
from agent_magics.storage import journal
from agent_magics.storage.journal import CellKey, Entry, Journal
from agent_magics.storage.writing import Writer

_CHANGES = (ChatStarted, StepFinished, MessageTakenBack, ChatEnded)


class JournalWriter:
    def __init__(self, book: Journal, key: CellKey, notice: Callable[[str], None]) -> None:
        self._journal, self._notice = book, notice
        self._writer = Writer(book.stored, most_value_chars=math.inf)
        self.entry = Entry(book.folder, time.time_ns(), self._writer.id, key, "open" if key.agents else "done")
        self.has_failed = False
        self._file: BinaryIO | None = None
        self._size = 0
        self._closing = contextlib.ExitStack()

    def __call__(self, notification: Notification) -> None:
        if isinstance(notification, MessageTakenBack):
            self._writer.rewind(notification.log, notification.changed_from)
        if isinstance(notification, _CHANGES):
            self.write(notification.log)

    def write(self, *logs: ChatLog) -> None:
        """Appends the logs' new steps. A failure becomes a notice, and never ends the chat."""
        if self.has_failed:
            return
        try:
            file = self._file or self._open()
            for log in logs:
                self._writer.write(log)
            self._append(file, self._writer.records)
            self._writer.records.clear()
        except (OSError, ValueError) as error:
            self.has_failed = True
            self._journal.stand_alone()
            self._notice(
                f"The journal can't be written ({getattr(error, 'strerror', None) or error}), so the chat goes on "
                f"without it, and wouldn't outlive this kernel. Check {self._journal.folder}, or choose another "
                "folder with %agent_config journal=FOLDER."
            )

    def _open(self) -> BinaryIO:
        self._journal.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._journal.before_writing(self.entry)
        if self.entry.state == "open":
            self._closing.enter_context(self.entry.held())
        self._file = open(self.entry.path, "xb", buffering=0, opener=_private)  # noqa: SIM115
        self._append(self._file, [self._writer.header()])
        return self._file

    def _append(self, file: BinaryIO, records: Sequence[object]) -> None:
        lines = redact(b"".join([to_json(record) + b"\n" for record in records]).decode()).encode()
        self._size += len(lines)
        if self._size > journal.MOST_BYTES:
            raise OSError(f"it is full at {journal.MOST_BYTES:,} bytes")
        if lines and file.write(lines) < len(lines):
            raise OSError("the disk is full")
        self._journal.count_written(len(lines))

    def close(self, *, is_finished: bool) -> None:
        with self._closing:
            if self._file:
                self._file.close()
                if is_finished and self.entry.state == "open":
                    self.entry.mark("done")


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
