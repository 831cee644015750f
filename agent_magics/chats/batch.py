"""One chat for each trial, several at a time, each on its own copy of what the agents remember."""

from __future__ import annotations

import contextlib
import functools
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

from agent_magics.chats.chat import Chat
from agent_magics.chats.checkpoints import Checkpoint
from agent_magics.chats.conversation import Conversation
from agent_magics.core.chat_log import CallRecord, ChatLog
from agent_magics.core.errors import BudgetError, one_line
from agent_magics.core.events import Activity, BatchEnded
from agent_magics.core.redaction import clean
from agent_magics.runtime import scheduler
from agent_magics.runtime.branches import StateCopies
from agent_magics.runtime.context import RunContext
from agent_magics.tools.search.memory import notes_for_rows, private_notes

ChatForRow = Callable[[RunContext], tuple[Chat, Sequence[str]]]
"""Gives a row's chat, and its answers given ahead. The row's trial is in the context's branch."""
_ROWS_TO_FORECAST = 10


class Batch:
    def __init__(self, rows: Sequence[ChatLog], chat_for: ChatForRow, jobs: int, *, runs_code: bool) -> None:
        """Each of the `rows` stands for a chat until that starts, and has its trial, item and label."""
        self.logs, self._chat_for, self._jobs = list(rows), chat_for, jobs
        self._files_each = scheduler.FOR_A_BLOCK if runs_code else scheduler.FOR_A_CALL
        self.checkpoints: list[Checkpoint | None] = [None] * len(rows)
        self._prepared: dict[Hashable, Any] = {}
        self._failing_models: set[str] = set()
        self._paid: list[float] = []
        self._notes_for_row = notes_for_rows()

    def run(self, context: RunContext) -> None:
        run, total = context.run, len(self.logs)
        earlier = list(run.logs)
        try:
            with run.busy(Activity("", "Chats finished", progress=(0, total), unit="chat")) as progress:
                rows = (functools.partial(self._row, context, row, progress) for row in range(total))
                run.concurrently(rows, min(self._jobs, total), self._files_each)
            self._note_mixed_models(context)
        finally:
            if not context.log:
                run.logs[:] = [*earlier, *self.logs]
            run.emit(BatchEnded(self.logs))

    def _row(self, outer: RunContext, row: int, progress: Activity) -> None:
        trial = self.logs[row].trial
        if (models := repr(trial.models)) in self._failing_models:
            return
        branch = replace(
            outer.branch,
            answers=deque(),
            copies=StateCopies(outer.branch.copies),
            is_copy=True,
            trial=trial,
            prepared=self._prepared,
            subfolder=str(row),
            work_dirs={},
            closing=contextlib.ExitStack(),
        )
        branch.closing.callback(private_notes.reset, private_notes.set(self._notes_for_row()))
        with branch.closing, outer.entered(branch=branch) as context:
            try:
                self._talk(context, row)
            except BudgetError:
                pass  # later rows may still come from the cache
            except Exception as error:
                self.logs[row].stop_reason, self.logs[row].detail = "error", clean(one_line(error, 600))
                if getattr(error, "is_lasting", False):
                    self._failing_models.add(models)
                    outer.run.notice(f"No more chats with that model are started, since all would fail. {error}")
        assert progress.progress
        progress.progress = progress.progress[0] + 1, progress.progress[1]
        self._forecast(outer, self.logs[row], left=progress.progress[1] - progress.progress[0])

    def _talk(self, context: RunContext, row: int) -> None:
        chat, answers = self._chat_for(context)
        context.branch.answers.extend(answers)
        waiting = self.logs[row]
        conversation = Conversation(replace(chat, item=waiting.item, label=waiting.label))
        try:
            conversation.run(context)
        finally:
            log = self.logs[row] = conversation.log
            log.trial, log.summary = waiting.trial, "" if log.has_failed else log.summary
            self.checkpoints[row] = conversation.checkpoint

    def _note_mixed_models(self, context: RunContext) -> None:
        records = ((log.trial.version, one) for log in self.logs for one in log.steps if isinstance(one, CallRecord))
        definitions = {(one.agent, version, one.definition) for version, one in records if one.kind == "reply"}
        options = Counter((agent, version) for agent, version, _ in definitions)
        for agent in (agent for (agent, _), count in options.items() if count > 1):
            context.run.notice(
                f"{agent}'s model or its options have changed since the chats that were kept from the earlier run, "
                "so these results mix both. To run all alike, add --fresh."
            )

    def _forecast(self, context: RunContext, log: ChatLog, left: int) -> None:
        """What a chat costs is known only once a few have run."""
        if len(self._paid) >= _ROWS_TO_FORECAST or not log.is_finished or log.started < context.run.started:
            return
        self._paid += filter(None, [sum(one.cost or one.stand_in_cost for one in log.usages if one.origin == "live")])
        spending = context.run.cell.spending
        whole = spending.dollars + left * sum(self._paid) / _ROWS_TO_FORECAST
        if len(self._paid) == _ROWS_TO_FORECAST and whole > (budget := spending.limit(context.run.settings)):
            context.run.notice(
                f"At this rate the batch costs about ${whole:.2f}, so the budget of ${budget:g} will stop it. "
                "You can then raise --budget and run the cell again: the finished chats are kept."
            )
