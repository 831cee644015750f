"""For a fork: hands out what was said before the cut, so that the ordinary loop passes it without any work."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from agent_magics.engine.run import here
from agent_magics.engine.speaking import shape_of
from agent_magics.engine.stage import Turn
from agent_magics.events import ChatEnded
from agent_magics.messages import ChatLog, Message

Item = Message | ChatLog


def _ends_turn(item: Item) -> bool:
    return isinstance(item, Message) and not item.aside


class Rewind:
    """`cut` counts in `log.messages`; None keeps the whole chat, and how it ended."""

    def __init__(self, log: ChatLog, cut: int | None = None, replacement: str | None = None) -> None:
        self.log, self._replacement = log, replacement
        self.keeps_all = cut is None
        self.redraws_summary = False
        """For a nested chat whose summary is the message that is drawn again."""
        self._target: Message | None = None
        """The message at the cut, if it is this chat's own."""
        self._kept: deque[Item] = deque()
        self._nested: deque[Rewind] = deque()
        self._cut_inside: Rewind | None = None
        self._is_spent = False
        for item in log.trail:
            size = len(item.messages) if isinstance(item, ChatLog) else 1
            if cut is not None and size > cut:
                if isinstance(item, ChatLog):
                    self._cut_inside = Rewind(item, cut, replacement)
                else:
                    self._target = item
                break
            self._kept.append(item)
            cut = None if cut is None else cut - size
        self._from_cut_on = log.trail[len(self._kept) :]

    def next_speaker(self) -> str | None:
        upcoming = () if self._is_spent else itertools.chain(self._kept, self._from_cut_on)
        return next((item.name for item in upcoming if isinstance(item, Message)), None)

    def resume(self, turn: Turn, turn_named: Callable[[str], Turn | None]) -> Message | None:
        """The turn's message, if the fork keeps or replaces it. Otherwise the turn is readied to be taken."""
        if self._is_spent:
            return None
        if length := next((place + 1 for place, item in enumerate(self._kept) if _ends_turn(item)), 0):
            *work, message = [self._kept.popleft() for _ in range(length)]
            assert isinstance(message, Message)
            _keep(work, turn, turn_named)
            counts = turn.agent.state.auto_replies
            counts[turn.partner] = 0 if message.source in ("opening", "human") else counts[turn.partner] + 1
            return replace(message)
        _keep(self._start_of_cut_turn(), turn, turn_named)
        new = self._replaced(turn)
        if new and new.aside:
            turn.set_aside(new)
            return None
        turn.skips_gate = not (self._target and self._target.source == "human")
        turn.again = self._target is not None
        return new

    def _start_of_cut_turn(self) -> list[Item]:
        """What that turn had done. Chats that it will start again are held back for `nested`."""
        self._is_spent = True
        done = list(self._kept)
        self._kept.clear()
        if self._target and self._replacement is not None:
            return done
        while done and isinstance(last := done[-1], ChatLog):
            self._nested.appendleft(Rewind(last))
            self._nested[0].redraws_summary = len(self._nested) == 1 and self._target is not None
            done.pop()
        if self._cut_inside:
            self._nested.append(self._cut_inside)
        return done

    def nested(self) -> Rewind | None:
        return self._nested.popleft() if self._nested else None

    def _replaced(self, turn: Turn) -> Message | None:
        old, text = self._target, self._replacement
        if old is None or text is None:
            return None
        if old.source == "tool":
            results = tuple(replace(result, content=text) for result in old.tool_results)
            return Message(old.name, text, "tool", tool_results=results, aside=old.aside)
        shape = shape_of(turn.agent) if old.source == "model" else None
        fields = shape.parse(text) if shape and not shape.problem_with(text) else {}
        source = old.source if old.source in ("opening", "human") else "custom"
        return Message(old.name, text, source, metadata=fields, tool_results=old.tool_results)


def _keep(items: Sequence[Item], turn: Turn, turn_named: Callable[[str], Turn | None]) -> None:
    place = here()
    assert place.log
    for item in items:
        if isinstance(item, Message):
            (turn_named(item.name) or turn).set_aside(replace(item))
        else:
            place.log.trail.append(kept := replace(item, parent=place.log, steps=[]))
            place.run.screen.show(ChatEnded(kept))
