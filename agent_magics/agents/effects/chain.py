"""A door is a chain of links. Each takes a query and the rest of the chain, and may answer without calling that."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from agent_magics.agents.effects.query import Query

Q = TypeVar("Q", bound=Query)
T = TypeVar("T")
Link: TypeAlias = Callable[[Q, Callable[[Q], T]], T]


def pass_through(links: Sequence[Link[Q, T]], last: Callable[[Q], T], query: Q) -> T:
    if not links:
        return last(query)
    return links[0](query, functools.partial(pass_through, links[1:], last))


def from_kept_work(query: Q, rest: Callable[[Q], Any]) -> Any:
    """Answers from what the turn had finished before it was cut short, which is among the chat's steps already."""
    kept = query.context.completed.take_call_record(query.kind, query.agent.name, query.text)
    return kept.outcome if kept else rest(query)


def recorded(query: Q, rest: Callable[[Q], Any]) -> Any:
    """Makes the outcome a finished step of the chat."""
    started, began = time.time(), time.monotonic()
    if (outcome := rest(query)) is not None:
        query.context.add(query.answered(outcome, started, time.monotonic() - began))
    return outcome
