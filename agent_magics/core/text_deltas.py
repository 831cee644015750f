"""Long texts that mostly repeat an earlier one, as the prompts of a chat do, kept in linear space."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from agent_magics.core.ids import new_id


@dataclass(eq=False, slots=True)
class TextDelta:
    """A text made of the first `keep` characters of `base`, and then `add`. It never changes."""

    base: TextDelta | None = field(repr=False)
    keep: int
    add: str
    id: str = field(default_factory=new_id)
    is_whole: bool = field(init=False)
    """False if its start was in a recording that is gone."""

    def __post_init__(self) -> None:
        self.is_whole = self.base.is_whole if self.base else not self.keep

    @property
    def length(self) -> int:
        return self.keep + len(self.add)

    def text(self) -> str:
        pieces, wanted, link = [self.add], self.keep, self.base
        while link and wanted:
            if wanted > link.keep:
                pieces.append(link.add[: wanted - link.keep])
                wanted = link.keep
            link = link.base
        return "".join(reversed(pieces))

    def __deepcopy__(self, memo: object) -> TextDelta:
        return self  # a long chain would overflow the stack


def bases_first(deltas: Iterable[TextDelta]) -> list[TextDelta]:
    """The deltas and all their bases, in an order in which `pickle` need not recurse along a chain."""
    ordered: dict[TextDelta, None] = {}
    for delta in deltas:
        chain, link = [], delta
        while link not in ordered:
            chain.append(link)
            if link.base is None:
                break
            link = link.base
        ordered |= dict.fromkeys(reversed(chain))
    return list(ordered)


class _Latest(NamedTuple):
    delta: TextDelta
    text: str
    topic: str


@dataclass
class TextSeries:
    """Stores each text as a change to the previous one under the same key."""

    latest: dict[Hashable, _Latest] = field(default_factory=dict)

    def add(self, key: Hashable, text: str, topic: str = "", *, starts_anew: bool = False) -> TextDelta:
        """Stores a text as a delta. A new `topic` starts a new chain, so unrelated recordings never need each other."""
        previous = self.latest.get(key)
        if starts_anew or not previous or previous.topic != topic:
            delta = TextDelta(None, 0, text)
        elif previous.text == text:
            return previous.delta
        else:
            keep = shared_prefix(previous.text, text)
            delta = TextDelta(previous.delta if keep else None, keep, text[keep:])
        self.latest[key] = _Latest(delta, text, topic)
        return delta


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
