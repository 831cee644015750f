"""What lasts from one call to the next. A kernel or script has one session, which each call is handed."""

from __future__ import annotations

import atexit
import contextlib
from collections import Counter, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from agent_magics.core.chat_log import CellMark
from agent_magics.core.settings import Settings
from agent_magics.runtime.spending import Spending

if TYPE_CHECKING:
    from agent_magics.core.chat_log import ChatLog
    from agent_magics.core.events import Event
    from agent_magics.storage.content_writer import Stored
    from agent_magics.storage.journal import Journal
    from agent_magics.storage.replay import RecordedStep, Replay

Resource = TypeVar("Resource", bound=contextlib.AbstractContextManager[Any])


@dataclass
class CellRun:
    """What the calls in one run of a cell share. In a script, each outermost call has its own."""

    token: object = None
    """The front end's object for this run of the cell."""
    identity: object = field(default_factory=object)
    """The same in each run of one cell."""
    mark: CellMark = field(default_factory=CellMark)
    python_calls: Any = None
    """The `Resume` that its calls from Python share."""
    spending: Spending = field(default_factory=Spending)
    repeats: Counter[bytes] = field(default_factory=Counter)
    """How often each request has been made, so that a loop gets different replies from the cache."""
    restored: Counter[tuple[str, str, int]] = field(default_factory=Counter)
    """How many replies to each request were restored with resumed chats. They count as repeats too."""
    replayed: set[RecordedStep] = field(default_factory=set)
    noticed: set[str] = field(default_factory=set)
    chats: set[str] = field(default_factory=set)
    """The ids of its chats and journal entries, which a later call in the same run must not resume."""


class Session:
    def __init__(self) -> None:
        self.settings = Settings()
        self.cell = CellRun()
        self.replay: Replay | None = None
        self.is_replay_chosen = False
        self.is_batch_run = False
        """Whether this kernel is under `agent-magics run`, which runs no cell twice."""
        self.standing_answers: deque[str] = deque()
        """The person's answers for a whole notebook, from the command line."""
        self.approves_all = False
        """Whether the command line has approved every run of code and every tool call."""
        self.listeners: list[Callable[[Event], object]] = []
        self.capture: Any = None
        """The `Capture`, while that is on."""
        self.notebook: Any = None
        """The `NotebookConversation` of `%%ask`, once there has been a question."""
        self.unsupported_by_captured: dict[str, set[str]] = {}
        """What each of our endpoints has rejected of other libraries' requests."""
        self.journal: Journal | None = None
        self.in_outputs: Stored | None = None
        """What the recordings in the notebook's outputs hold, which later ones need only refer to."""
        self.recorded_cells: dict[str, tuple[object, list[str]]] = {}
        """Each cell's latest run and the ids of that run's recordings, in the order in which they ran."""
        self.unfinished: dict[str, list[ChatLog]] = {}
        """Unfinished chats that the journal doesn't have, by their cell's key."""
        self.inputs_before_get: dict[str, Any] = {}
        """The data of unfinished chats that `--get` has replaced, by the fingerprint that such a chat now has."""
        self.supplied_agents: dict[object, Any] = {}
        """The people and managers that magics have supplied, since `--continue` needs the same partner as before."""
        self.continuations: dict[object, Any] = {}
        """The latest run of a `--continue` cell, by its agents."""
        self.broken_runs: dict[object, CellRun | None] = {}
        """By a cell's identity, its latest run, if that left a call from Python unfinished."""
        self.noticed: set[str] = set()
        self.picture_tags: dict[str, bool] = {}
        """For the address in each `<img>` tag seen so far, whether the user wrote it."""
        self._resources: dict[Hashable, Any] = {}
        self._closing = contextlib.ExitStack()

    def keep_open(self, key: Hashable, make: Callable[[], Resource]) -> Resource:
        """Makes and enters it the first time, and leaves it when the session closes."""
        if key not in self._resources:
            self._closing.enter_context(resource := make())
            if not self._resources:
                atexit.register(self.close)
            self._resources[key] = resource
        kept: Resource = self._resources[key]
        return kept

    def close(self) -> None:
        if self.capture:
            self.capture.stop()
        self._resources.clear()
        self._closing.close()
