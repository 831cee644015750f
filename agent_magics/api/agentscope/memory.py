"""What an AgentScope agent remembers."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

from agent_magics.api.agentscope.message import Msg, listed


def _marks(marks: str | Sequence[str] | None) -> list[str]:
    return [marks] if isinstance(marks, str) else list(marks or ())


class InMemoryMemory:
    """The messages that an agent remembers, for as long as the kernel lives.

    Example:
        >>> memory = InMemoryMemory()
        >>> await memory.add(Msg("ann", "Hello.", "user"))
    """

    def __init__(self) -> None:
        self.content: list[tuple[Msg, list[str]]] = []

    async def add(
        self,
        memories: Msg | Sequence[Msg] | None,
        marks: str | Sequence[str] | None = None,
        allow_duplicates: bool = False,
    ) -> None:
        """Remembers copies of messages. Blank ones are passed over.

        Args:
            memories: One message, or several.
            marks: Labels by which they can be found again.
            allow_duplicates: Whether one that is there already is added again.
        """
        known = set() if allow_duplicates else {msg.id for msg, _ in self.content}
        for msg in listed(memories):
            is_empty = all(
                block.get("type") == "text" and not block["text"].strip() for block in msg.get_content_blocks()
            )
            if not is_empty and msg.id not in known:
                self.content.append((copy.deepcopy(msg), _marks(marks)))
                known |= set() if allow_duplicates else {msg.id}

    async def get_memory(self, mark: str | None = None, exclude_mark: str | None = None) -> list[Msg]:
        """The messages, in order.

        Args:
            mark: Keeps only those with this label.
            exclude_mark: Leaves out those with this label.
        """
        return [msg for msg, marks in self.content if (mark is None or mark in marks) and exclude_mark not in marks]

    def _remove(self, is_unwanted: Callable[[Msg, list[str]], bool]) -> int:
        before = len(self.content)
        self.content = [item for item in self.content if not is_unwanted(*item)]
        return before - len(self.content)

    async def delete(self, msg_ids: Sequence[str | int] | int) -> int:
        """Forgets messages, and gives how many.

        Args:
            msg_ids: Their ids or, as in early 1.x releases, their places.
        """
        given = [msg_ids] if isinstance(msg_ids, int | str) else msg_ids
        ids = {self.content[one][0].id if isinstance(one, int) else one for one in given}
        return self._remove(lambda msg, _: msg.id in ids)

    async def delete_by_mark(self, mark: str | Sequence[str]) -> int:
        """Forgets the messages with a label, and gives how many.

        Args:
            mark: One label, or several.
        """
        return self._remove(lambda _, marks: not set(marks).isdisjoint(_marks(mark)))

    async def size(self) -> int:
        """How many messages it holds."""
        return len(self.content)

    async def clear(self) -> None:
        """Forgets all messages."""
        self.content.clear()

    def state_dict(self) -> dict[str, Any]:
        """Its messages as plain data."""
        return {"content": [[msg.to_dict(), marks] for msg, marks in self.content]}

    def load_state_dict(self, state_dict: dict[str, Any], strict: bool = True) -> None:
        """Takes on saved messages.

        Args:
            state_dict: What `state_dict()` gave.
            strict: Has no effect.
        """
        self.content = [(Msg.from_dict(msg), marks) for msg, marks in state_dict["content"]]


MemoryBase = InMemoryMemory
