"""For a fork: hands out what was said before the cut, so that the ordinary loop passes it without any work."""

from __future__ import annotations

import itertools
from collections import deque
from dataclasses import replace

from agent_magics.messages import ChatLog, Message

Item = Message | ChatLog


def _ends_turn(item: Item) -> bool:
    return isinstance(item, Message) and not item.aside


class Rewind:
    """`cut` counts in `log.messages`; None keeps the whole chat, and how it ended."""

    def __init__(self, log: ChatLog, cut: int | None = None, replacement: str | None = None) -> None:
        self.log, self.replacement = log, replacement
        self.keeps_all = cut is None
        self.target: Message | None = None
        """The message at the cut, if it is this chat's own."""
        self._kept: deque[Item] = deque()
        self._nested: deque[Rewind] = deque()
        self._cut_inside: Rewind | None = None
        self.is_spent = False
        for item in log.trail:
            size = len(item.messages) if isinstance(item, ChatLog) else 1
            if cut is not None and size > cut:
                if isinstance(item, ChatLog):
                    self._cut_inside = Rewind(item, cut, replacement)
                else:
                    self.target = item
                break
            self._kept.append(item)
            cut = None if cut is None else cut - size
        self._from_cut_on = log.trail[len(self._kept) :]

    def next_speaker(self) -> str | None:
        upcoming = () if self.is_spent else itertools.chain(self._kept, self._from_cut_on)
        return next((item.name for item in upcoming if isinstance(item, Message)), None)

    def whole_turn(self) -> list[Item] | None:
        """The next turn's work and, last, its message; None once the cut lies in the next turn."""
        length = next((place + 1 for place, item in enumerate(self._kept) if _ends_turn(item)), 0)
        return [self._kept.popleft() for _ in range(length)] or None

    def start_of_cut_turn(self) -> list[Item]:
        """What that turn had done. Chats that it will start again are held back for `nested`."""
        self.is_spent = True
        done = list(self._kept)
        self._kept.clear()
        if self.target and self.replacement is not None:
            return done
        while done and isinstance(last := done[-1], ChatLog) and last.is_chat:
            self._nested.appendleft(Rewind(last))
            done.pop()
        if self._cut_inside and self._cut_inside.log.is_chat:
            self._nested.append(self._cut_inside)
        return done

    def nested(self) -> Rewind | None:
        return self._nested.popleft() if self._nested else None

    def replaced(self) -> Message | None:
        """The message that takes the target's place, if one was given."""
        old, text = self.target, self.replacement
        if old is None or text is None:
            return None
        results = tuple(replace(result, content=text) for result in old.tool_results)
        if old.source == "tool":
            return Message(old.name, text, "tool", tool_results=results, aside=old.aside)
        source = old.source if old.source in ("opening", "human") else "custom"
        return Message(old.name, text, source, tool_results=old.tool_results)
