"""What an AgentScope agent remembers."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

from agent_magics.api.agentscope.message import Msg, listed


def _marks(marks: str | Sequence[str] | None) -> list[str]:
    return [marks] if isinstance(marks, str) else list(marks or ())


class InMemoryMemory:
    def __init__(self) -> None:
        self.content: list[tuple[Msg, list[str]]] = []

    async def add(
        self,
        memories: Msg | Sequence[Msg] | None,
        marks: str | Sequence[str] | None = None,
        allow_duplicates: bool = False,
    ) -> None:
        known = set() if allow_duplicates else {msg.id for msg, _ in self.content}
        for msg in listed(memories):
            is_empty = all(
                block.get("type") == "text" and not block["text"].strip() for block in msg.get_content_blocks()
            )
            if not is_empty and msg.id not in known:
                self.content.append((copy.deepcopy(msg), _marks(marks)))
                known |= set() if allow_duplicates else {msg.id}

    async def get_memory(self, mark: str | None = None, exclude_mark: str | None = None) -> list[Msg]:
        return [msg for msg, marks in self.content if (mark is None or mark in marks) and exclude_mark not in marks]

    def _remove(self, is_unwanted: Callable[[Msg, list[str]], bool]) -> int:
        before = len(self.content)
        self.content = [item for item in self.content if not is_unwanted(*item)]
        return before - len(self.content)

    async def delete(self, msg_ids: Sequence[str | int] | int) -> int:
        """By id or, as early 1.x releases did, by place."""
        given = [msg_ids] if isinstance(msg_ids, int | str) else msg_ids
        ids = {self.content[one][0].id if isinstance(one, int) else one for one in given}
        return self._remove(lambda msg, _: msg.id in ids)

    async def delete_by_mark(self, mark: str | Sequence[str]) -> int:
        return self._remove(lambda _, marks: not set(marks).isdisjoint(_marks(mark)))

    async def size(self) -> int:
        return len(self.content)

    async def clear(self) -> None:
        self.content.clear()

    def state_dict(self) -> dict[str, Any]:
        return {"content": [[msg.to_dict(), marks] for msg, marks in self.content]}

    def load_state_dict(self, state_dict: dict[str, Any], strict: bool = True) -> None:
        self.content = [(Msg.from_dict(msg), marks) for msg, marks in state_dict["content"]]


MemoryBase = InMemoryMemory
