"""What a reader is given: one open file, with the limits on it."""

from __future__ import annotations

import io
import threading
from concurrent.futures import CancelledError
from typing import BinaryIO, NamedTuple

from agent_magics.core import limits
from agent_magics.core.errors import UsageError, one_line
from agent_magics.core.files import as_text


class Unreadable(UsageError):
    """One file can't be read. The message names it, the cause and the fix."""


class Allowance(NamedTuple):
    text_bytes: int
    """The most bytes of a text file, including any pictures and outputs in it."""
    unpacked_bytes: int
    chars: int
    """The most characters of text extracted from a file's markup."""
    refusal: str
    """The end of the error message for a file that is over a limit."""


def for_search() -> Allowance:
    return Allowance(limits.DOCUMENT_BYTES, limits.UNPACKED_BYTES, limits.DOCUMENT_CHARS, "to search. Split it.")


def for_attaching() -> Allowance:
    refusal = "to attach. Let an agent search it with --docs, or give it to generated code with --files."
    return Allowance(limits.ATTACHED_TEXT_BYTES, limits.ATTACHED_UNPACKED_BYTES, limits.INSERTED_CHARS, refusal)


class Source:
    def __init__(
        self, name: str, file: BinaryIO, allowance: Allowance, cancelled: threading.Event | None = None
    ) -> None:
        self.name, self.file, self.allowance = name, file, allowance
        self.size = file.seek(0, io.SEEK_END)
        file.seek(0)
        self._cancelled, self._chars = cancelled, 0
        self._left_out: dict[str, dict[str, None]] = {}

    def data(self) -> bytes:
        if self.size > self.allowance.text_bytes:
            raise self.too_long(f"has over {self.allowance.text_bytes:,} bytes")
        return self.file.read(self.size)

    def text(self) -> str:
        return as_text(self.data(), self.name, Unreadable).replace("\r\n", "\n").replace("\r", "\n")

    def check(self) -> None:
        """Ends the work after Stop. A reader calls this, or `count`, at each small step."""
        if self._cancelled and self._cancelled.is_set():
            raise CancelledError

    def count(self, text: str) -> str:
        """Counts text toward the limit and returns it, so that a long document is refused before it is all read."""
        self._chars += len(text)
        self.expect(self._chars)
        return text

    def expect(self, chars: int) -> None:
        """Refuses a document that is known to have that many characters, if they are too many."""
        self.check()
        if chars > self.allowance.chars:
            raise self.too_long(f"has over {self.allowance.chars:,} characters")

    def too_long(self, cause: str) -> Unreadable:
        return Unreadable(f"{self.name} {cause}, which is too long {self.allowance.refusal}")

    def leave_out(self, sentence: str, where: object = "") -> None:
        """Notes something unread. `sentence` follows the file's name, and its {} lists every `where` given for it."""
        self._left_out.setdefault(sentence, {})[str(where)] = None

    @property
    def gap(self) -> str:
        """Sentences on all that was left out."""
        told = (text.replace("{}", one_line(", ".join(places), 80)) for text, places in self._left_out.items())
        return " ".join(f"{self.name} {sentence}" for sentence in told)
