"""Sorts calls into conversations, since each request repeats all that was said before."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from agent_magics.core.chat_log import ChatLog
from agent_magics.core.messages import Reply
from agent_magics.core.text_deltas import TextSeries
from agent_magics.models.prompt import PromptMessage
from agent_magics.models.prompt_pictures import text_of
from agent_magics.models.serving.incoming import Incoming, as_turn

T = TypeVar("T")
_OBSERVATION = "Observation:\n"
_RECENT, _REMEMBERED = 100, 5000


@dataclass(eq=False)
class Conversation:
    prompt: Sequence[PromptMessage] = ()
    """Its latest prompt, without system messages, which libraries rewrite between calls."""
    last_reply: tuple[Hashable, ...] = ()
    """The marks by which its last reply is known in a later prompt. Empty if the call failed."""
    last_turn: PromptMessage = field(default_factory=lambda: {"content": ""})
    """Its last reply."""
    is_busy: bool = False
    series: TextSeries = field(default_factory=TextSeries)
    log: ChatLog | None = None
    """Where its last call was put."""


class Conversations:
    def __init__(self) -> None:
        self._recent: deque[Conversation] = deque(maxlen=_RECENT)
        self._failed: deque[Conversation] = deque(maxlen=_RECENT)
        self._by_reply: dict[Hashable, Conversation] = {}
        self._said: dict[str, None] = {}
        self.responses: dict[str, Incoming] = {}
        """For `previous_response_id`: each response's request, with the reply at its end."""
        self.replies: dict[str, Reply] = {}
        """Our models' replies by their tool calls' ids, since a model may want its signed reasoning back."""

    def join(self, incoming: Incoming) -> tuple[Conversation, list[PromptMessage]]:
        """The request's conversation, and the messages that are new to it."""
        turns = [turn for turn in incoming.messages if turn["role"] != "system"] or incoming.messages
        conversation, new = self._extended_by(turns)
        conversation.prompt, conversation.last_reply, conversation.is_busy = turns, (), True
        if not (self._recent and self._recent[0] is conversation):
            self._recent.appendleft(conversation)
        # Where agents talk, one's reply comes back in the next one's prompt.
        return conversation, [turn for turn in new if not ("name" in turn and _text(turn) in self._said)]

    def _extended_by(self, turns: list[PromptMessage]) -> tuple[Conversation, list[PromptMessage]]:
        if failed := next(
            (one for one in self._failed if not (one.is_busy or one.last_reply) and one.prompt == turns), None
        ):  # the library tries again
            self._failed.remove(failed)
            return failed, []
        last = next((place for place in reversed(range(len(turns))) if turns[place]["role"] == "assistant"), None)
        if last is not None and (found := self._by_reply.get(mark := _mark(turns[max(last - 1, 0) : last + 1]))):
            if found.is_busy or mark not in found.last_reply:
                found = Conversation(series=TextSeries(dict(found.series.latest)))  # it parts from that one here
            return found, turns[last + 1 :]
        # Some libraries reword a reply before they send it back.
        for one in self._recent if turns[1:] else ():
            if not one.is_busy and 0 < len(one.prompt) < len(turns) and turns[: len(one.prompt)] == one.prompt:
                new = turns[len(one.prompt) :]
                return one, _after_reply(new, one.last_turn)
        return Conversation(), turns

    def end_call(self, conversation: Conversation, reply: Reply | None) -> None:
        conversation.is_busy = False
        if reply:
            turn = as_turn(reply)
            marks = conversation.last_reply = (_mark([*conversation.prompt[-1:], turn]), _mark([turn]))
            for mark in marks:
                remember(self._by_reply, mark, conversation)
            conversation.last_turn = turn
            remember(self._said, _text(turn), None)
        else:
            self._failed.appendleft(conversation)

    def forget_failures(self) -> None:
        """A failed call that a new cell makes again is new to that cell."""
        self._failed.clear()

    def keep_response(self, response_id: str, incoming: Incoming, reply: Reply) -> None:
        remember(self.responses, response_id, replace(incoming, messages=[*incoming.messages, as_turn(reply)]))


def remember(memory: dict[Any, T], key: Hashable, value: T) -> None:
    memory.pop(key, None)
    memory[key] = value
    if len(memory) > _REMEMBERED:
        del memory[next(iter(memory))]


def _after_reply(turns: list[PromptMessage], reply: PromptMessage) -> list[PromptMessage]:
    """Leaves out the reworded reply. smolagents then gives a tool's result as the user's words."""
    rest = turns[turns[0]["role"] == "assistant" and _text(reply)[:40] in _text(turns[0]) :]
    match rest, reply.get("tool_calls"):
        case [{"role": "user", "content": str(text)}], [call] if text.startswith(_OBSERVATION):
            return [{"role": "tool", "tool_call_id": call["id"], "content": text.removeprefix(_OBSERVATION)}]
    return rest


def _text(turn: PromptMessage) -> str:
    return text_of(turn["content"]).strip()


def _mark(turns: Sequence[PromptMessage]) -> Hashable:
    return tuple((_text(turn), *(call["id"] for call in turn.get("tool_calls", ()))) for turn in turns)
