"""What an AgentScope agent remembers."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

from agent_magics.compat.agentscope.message import Msg, listed
from agent_magics.compat.agentscope.state import StateModule


def _marks(marks: str | Sequence[str] | None) -> list[str]:
    return [marks] if isinstance(marks, str) else list(marks or ())


class InMemoryMemory(StateModule):
    """The messages that an agent remembers, for as long as the kernel lives.

    Example:
        >>> memory = InMemoryMemory()
        >>> await memory.add(Msg("ann", "Hello.", "user"))
    """

    _compressed_summary = ""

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

    async def get_memory(
        self, mark: str | None = None, exclude_mark: str | None = None, prepend_summary: bool = True
    ) -> list[Msg]:
        """The messages, in order.

        Args:
            mark: Keeps only those with this label.
            exclude_mark: Leaves out those with this label.
            prepend_summary: Whether the summary comes first, if there is one.
        """
        found = [msg for msg, marks in self.content if (mark is None or mark in marks) and exclude_mark not in marks]
        has_summary = prepend_summary and self._compressed_summary
        return [Msg("user", self._compressed_summary, "user"), *found] if has_summary else found

    async def update_compressed_summary(self, summary: str) -> None:
        """Sets a text that comes before all messages, such as a summary of those that were deleted.

        Args:
            summary: The text.
        """
        self._compressed_summary = summary

    async def update_messages_mark(
        self, new_mark: str | None, old_mark: str | None = None, msg_ids: Sequence[str] | None = None
    ) -> int:
        """Adds, replaces or removes a label, and gives how many messages that changed.

        Args:
            new_mark: The label to add. None only removes `old_mark`.
            old_mark: Changes only the messages with this label, which they lose.
            msg_ids: Changes only the messages with these ids.
        """
        changed = 0
        for msg, marks in self.content:
            if (msg_ids is None or msg.id in msg_ids) and (old_mark is None or old_mark in marks):
                new = list(dict.fromkeys([*(mark for mark in marks if mark != old_mark), *_marks(new_mark)]))
                changed += new != marks
                marks[:] = new
        return changed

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
        content = [[msg.to_dict(), list(marks)] for msg, marks in self.content]
        return {**super().state_dict(), "_compressed_summary": self._compressed_summary, "content": content}

    def load_state_dict(self, state_dict: dict[str, Any], strict: bool = True) -> None:
        """Takes on saved messages.

        Args:
            state_dict: What `state_dict()` gave.
            strict: Whether a state without messages is an error.
        """
        if strict:
            self._require(state_dict, "content")
        super().load_state_dict(state_dict, strict)
        if "content" not in state_dict:
            return
        # AgentScope's early 1.x releases saved messages without labels.
        saved: list[Any] = [(item, []) if isinstance(item, dict) else item for item in state_dict["content"]]
        self.content = [(Msg.from_dict(copy.deepcopy(msg)), list(marks)) for msg, marks in saved]
        self._compressed_summary = state_dict.get("_compressed_summary", "")


MemoryBase = InMemoryMemory
