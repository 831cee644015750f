"""Lets a fork, a row of a batch or a gathered chat change agents without changing them for the others.

The agents themselves are not copied, since users' callbacks hold them and compare them. What they remember is.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from agent_magics.core.trials import NO_TRIAL, Trial

if TYPE_CHECKING:
    from agent_magics.core.chat_log import ChatLog
    from agent_magics.runtime.completed_calls import Regeneration
    from agent_magics.sandbox.workdir import WorkDir


class Fit(IntEnum):
    """How well an earlier log fits a new chat with the same fingerprint."""

    NOT = 0
    EDITED_FUNCTION = 1
    OTHER_MODEL = 2
    EXACTLY = 3


Fits: TypeAlias = "Callable[[ChatLog, Sequence[ChatLog]], Fit]"
"""Takes an earlier log and all the logs of its run."""


@dataclass
class StateCopies:
    """Copies of agents' and groups' states, each made when it is first needed."""

    outer: StateCopies | None = None
    states: dict[Any, Any] = field(default_factory=dict)
    _before: dict[Any, Any] = field(default_factory=dict)

    def of(self, owner: Any) -> Any:
        if owner not in self.states:
            original = self._original(owner)
            self.states[owner], self._before[owner] = original.copy(), dataclasses.replace(original)
        return self.states[owner]

    def _original(self, owner: Any) -> Any:
        return self.outer.of(owner) if self.outer else owner._state

    def merge_back(self) -> None:
        for owner, before in self._before.items():
            self._original(owner).merge(self.states[owner], before)


@dataclass
class Branch:
    """State shared by the chats of one sequence, row or fork."""

    answers: deque[str] = field(default_factory=deque)
    """The person's answers that were given ahead."""
    fresh: bool = False
    copies: StateCopies | None = None
    """None where agents' own states are used."""
    is_copy: bool = False
    """Whether it must leave the originals' work dirs and the notebook's variables alone."""
    trial: Trial = NO_TRIAL
    prepared: dict[Hashable, Any] | None = None
    """The data that the rows of a batch share, so that it is prepared only once."""
    subfolder: str = ""
    work_dirs: dict[Path | None, WorkDir] = field(default_factory=dict)
    closing: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    """Ends the stateful processes of a copy, with which nothing can go on later."""
    replay_end: str = ""
    """The sentence that says where it left the replay. Empty while it hasn't."""
    followed_chat: int | None = None
    """The recorded chat that the replay last answered from."""
    find_unfinished: Callable[[ChatLog, Fits], ChatLog | None] | None = None
    """Given a new chat's log and a further test, gives the log of an earlier run to resume in its place."""
    regenerations: dict[str, Regeneration] = field(default_factory=dict)
    """What a fork makes again, by the id of the chat."""
