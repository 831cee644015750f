"""Changes to the files of a repository, as data that a recording can hold."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

PLAIN, EXECUTABLE, LINK = "100644", "100755", "120000"
"""A file's mode, as git writes it."""


class Content(NamedTuple):
    """What a file holds. A link holds its target."""

    mode: str
    data: bytes


def version_of(content: Content | None) -> str:
    """A file's mode and digest. Empty where there is no file."""
    return f"{content.mode} {hashlib.sha256(content.data).hexdigest()[:32]}" if content else ""


class Splice(NamedTuple):
    """New bytes in place of those from `start` up to `end`."""

    start: int
    end: int
    data: bytes


@dataclass(frozen=True, slots=True)
class FileChange:
    """How one file of the copy differs from the user's own. It holds none of the bytes that stay."""

    path: str
    before: str
    after: str
    """Versions, from `version_of`. Equal ones take an earlier change back."""
    splices: tuple[Splice, ...] = field(default=(), repr=False)
    diff: str = field(default="", repr=False)
    is_test: bool = False

    def applied_to(self, old: Content | None) -> Content | None:
        data, pieces, position = old.data if old else b"", [], 0
        for splice in self.splices:
            pieces += [data[position : splice.start], splice.data]
            position = splice.end
        return Content(self.after.partition(" ")[0], b"".join([*pieces, data[position:]])) if self.after else None


def net(changes: Iterable[FileChange]) -> list[FileChange]:
    """The latest change to each file that still differs, by path."""
    latest = {change.path: change for change in changes}
    return [change for _, change in sorted(latest.items()) if change.before != change.after]
