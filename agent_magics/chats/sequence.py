"""Chats that follow one another, carrying their summaries forward."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from agent_magics.chats.chat import Chat
from agent_magics.chats.conversation import Conversation
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import UsageError
from agent_magics.runtime.context import RunContext, side_by_side

Summaries: TypeAlias = list[tuple[str, Any]]
"""Each with words that say where it came from."""


@dataclass(frozen=True)
class QueuedChat:
    chat: Callable[[RunContext, Summaries | None], Chat]
    """Makes the chat from the summaries that it is to get; None outside a sequence."""
    after: Sequence[int] | None = None
    """The chats that it waits for and gets the summaries of. None means all before it."""
    left_out: Collection[int] = ()


def run_sequence(
    context: RunContext, queue: Sequence[QueuedChat], started: Callable[[int, Conversation], None]
) -> dict[int, Any]:
    """Gives the summaries, by place."""
    logs: dict[int, ChatLog] = {}
    needs = [range(place) if queued.after is None else queued.after for place, queued in enumerate(queue)]

    def run(place: int, own: RunContext) -> None:
        earlier = [other for other in needs[place] if other not in queue[place].left_out]
        summaries = [(f"Summary of chat {other + 1} ({logs[other].title})", logs[other].summary) for other in earlier]
        chat = queue[place].chat(own, [(source, summary) for source, summary in summaries if summary is not None])
        conversation = Conversation(replace(chat, label=f"Chat {place + 1} of {len(queue)}" if queue[1:] else ""))
        started(place, conversation)
        conversation.run(own)
        logs[place] = conversation.log

    for wave in _waves(needs):
        side_by_side([(context, functools.partial(run, place)) for place in wave], len(wave))
    return {place: log.summary for place, log in logs.items()}


def _waves(needs: Sequence[Sequence[int]]) -> list[list[int]]:
    waves: list[list[int]] = []
    done: set[int] = set()
    while len(done) < len(needs):
        waves.append([place for place, needed in enumerate(needs) if place not in done and done.issuperset(needed)])
        if not waves[-1]:
            raise UsageError("The chats' prerequisites form a circle, so none can start. Remove one of them.")
        done.update(waves[-1])
    return waves
