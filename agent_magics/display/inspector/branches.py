"""A chat and its forks, as a tree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from agent_magics.core.chat_log import ChatLog


class Inspected(Protocol):
    log: ChatLog

    @property
    def forks(self) -> Sequence[Any]: ...


@dataclass(frozen=True)
class Branch:
    result: Inspected
    parent: Branch | None = None
    path: str = ""
    """The Python path to this fork from the inspected chat, such as `.forks[0]`."""

    @property
    def cut(self) -> int:
        """The number of its first message that may differ from its parent's."""
        return self.result.log.fork_of[1] if self.parent and self.result.log.fork_of else -1

    def children(self) -> list[Branch]:
        return [Branch(fork, self, f"{self.path}.forks[{n}]") for n, fork in enumerate(self.result.forks)]

    def alternatives(self, place: int) -> tuple[list[Branch], int]:
        """The branches that diverge at message `place`, and the index of the one that this branch follows."""
        line = [self]
        while line[-1].parent and line[-1].cut >= place:
            line.append(line[-1].parent)
        found = [line[-1], *line[-1]._parting_at(place)]
        return found, found.index(next((branch for branch in line if branch.cut == place), line[-1]))

    def _parting_at(self, place: int) -> Iterator[Branch]:
        for child in self.children():
            if child.cut == place:
                yield child
            if child.cut >= place:
                yield from child._parting_at(place)
