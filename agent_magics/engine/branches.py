"""Lets a fork or a row of a batch change agents without changing the originals.

The agents themselves are not copied, since users' callbacks hold them and compare them. What they remember is.
"""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

State = TypeVar("State")
_branch: ContextVar[dict[Any, Any] | None] = ContextVar("branch", default=None)


class Stateful(Generic[State]):
    """`copy.copy` of the state must share nothing that changes."""

    _state: State

    @property
    def state(self) -> State:
        states = _branch.get()
        if states is None:
            return self._state
        if self not in states:
            states[self] = copy.copy(self._state)
        state: State = states[self]
        return state


@contextlib.contextmanager
def branch(states: Mapping[Any, Any] | None = None) -> Iterator[None]:
    """Inside, everything stateful starts from `states`, or else as it is now, and changes stay inside."""
    start = {**(_branch.get() or {}), **(states or {})}
    token = _branch.set({owner: copy.copy(state) for owner, state in start.items()})
    try:
        yield
    finally:
        _branch.reset(token)
