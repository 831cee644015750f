"""Chats that follow one another, carrying their summaries forward."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from agent_magics.engine.conversation import Chat, Conversation
from agent_magics.engine.run import here
from agent_magics.errors import UsageError


@dataclass(frozen=True)
class Link:
    chat: Callable[[list[Any] | None], Chat]
    """Makes the chat from the summaries that it is to get; None outside a sequence."""
    after: Sequence[int] | None = None
    """The chats that it waits for and gets the summaries of. None means all before it."""
    left_out: Collection[int] = ()


def run_sequence(links: Sequence[Link], started: Callable[[Conversation], None]) -> None:
    summaries: dict[int, Any] = {}
    needs = [range(place) if link.after is None else link.after for place, link in enumerate(links)]

    def run(place: int) -> None:
        link = links[place]
        carried = [summaries[earlier] for earlier in needs[place] if earlier not in link.left_out]
        conversation = Conversation(link.chat([summary for summary in carried if summary is not None]))
        conversation.place = place
        started(conversation)
        conversation.run()
        summaries[place] = conversation.log.summary

    for wave in _waves(needs):
        here().run.concurrently([functools.partial(run, place) for place in wave], len(wave))


def _waves(needs: Sequence[Sequence[int]]) -> list[list[int]]:
    waves: list[list[int]] = []
    done: set[int] = set()
    while len(done) < len(needs):
        waves.append([place for place, needed in enumerate(needs) if place not in done and done.issuperset(needed)])
        if not waves[-1]:
            raise UsageError("The chats' prerequisites form a circle, so none can start. Remove one of them.")
        done.update(waves[-1])
    return waves
