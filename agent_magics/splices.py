"""Long texts that mostly repeat an earlier one, as the prompts of a chat do, kept in linear space."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field


@dataclass(frozen=True, eq=False, slots=True)
class Splice:
    """The first `keep` characters of `base`, then `add`."""

    base: Splice | None = field(repr=False)
    keep: int
    add: str

    def text(self) -> str:
        pieces, wanted, link = [self.add], self.keep, self.base
        while link and wanted:
            if wanted > link.keep:
                pieces.append(link.add[: wanted - link.keep])
                wanted = link.keep
            link = link.base
        return "".join(reversed(pieces))

    def __deepcopy__(self, memo: object) -> Splice:
        return self  # immutable, and a long chain would overflow the stack


class Splicer:
    """Stores each text against the previous one of the same series."""

    def __init__(self) -> None:
        self._latest: dict[Hashable, tuple[Splice, str]] = {}

    def add(self, series: Hashable, text: str) -> Splice:
        base, previous = self._latest.get(series, (None, ""))
        keep = shared_prefix(previous, text)
        splice = Splice(base if keep else None, keep, text[keep:])
        self._latest[series] = splice, text
        return splice


def shared_prefix(old: str, new: str) -> int:
    """How many characters the texts start with in common. Quickest when only their ends differ."""
    low, high = 0, min(len(old), len(new))
    probe = max(high - 32, 0) or high
    while low < high:
        if new.startswith(old[low:probe], low):
            low = probe
        else:
            high = probe - 1
        probe = (low + high + 1) // 2
    return low
