"""One chat for each item, several at a time, each on its own copy of what the agents remember."""

from __future__ import annotations

import contextlib
import functools
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agent_magics.chat_log import ChatLog
from agent_magics.engine.chats.chat import Chat
from agent_magics.engine.chats.checkpoints import Checkpoint
from agent_magics.engine.chats.conversation import Conversation
from agent_magics.engine.runtime.branches import StateCopies
from agent_magics.engine.runtime.context import RunContext
from agent_magics.errors import BudgetError, one_line
from agent_magics.events import Activity, BatchEnded
from agent_magics.json_text import users_json
from agent_magics.pictures import is_picture
from agent_magics.redaction import clean

ChatForRow = Callable[[RunContext], tuple[Chat, Sequence[str]]]
"""Gives a row's chat, and its answers given ahead. The row's item is in the context's branch."""


class Batch:
    def __init__(self, items: Sequence[Any], labels: Iterable[Any], chat_for: ChatForRow, jobs: int) -> None:
        self._items, self._chat_for, self._jobs = items, chat_for, jobs
        self.logs = [
            ChatLog("not started", silent=True, has_ended=True, item=_as_columns(item), label=clean(f"Row {label}"))
            for item, label in zip(items, labels, strict=True)
        ]
        self.checkpoints: list[Checkpoint | None] = [None] * len(items)

    def run(self, context: RunContext) -> None:
        run, total = context.run, len(self.logs)
        earlier = list(run.logs)
        try:
            with run.busy(Activity("", "Chats finished", progress=(0, total), unit="chat")) as progress:
                rows = (functools.partial(self._row, context, row, progress) for row in range(total))
                run.concurrently(rows, self._jobs)
        finally:
            if not context.log:
                run.logs[:] = [*earlier, *self.logs]
            run.emit(BatchEnded(self.logs))

    def _row(self, outer: RunContext, row: int, progress: Activity) -> None:
        branch = replace(
            outer.branch,
            answers=deque(),
            copies=StateCopies(outer.branch.copies),
            is_copy=True,
            item=(self._items[row],),
            subfolder=str(row),
            work_dirs={},
            closing=contextlib.ExitStack(),
        )
        with branch.closing, outer.entered(branch=branch) as context:
            try:
                self._talk(context, row)
            except BudgetError:
                pass  # later rows may still come from the cache
            except Exception as error:
                self.logs[row].stop_reason, self.logs[row].detail = "error", clean(one_line(error, 600))
        assert progress.progress
        progress.progress = progress.progress[0] + 1, progress.progress[1]

    def _talk(self, context: RunContext, row: int) -> None:
        chat, answers = self._chat_for(context)
        context.branch.answers.extend(answers)
        conversation = Conversation(replace(chat, item=self.logs[row].item, label=self.logs[row].label))
        try:
            conversation.run(context)
        finally:
            self.logs[row], self.checkpoints[row] = conversation.log, conversation.checkpoint


def _as_columns(item: Any) -> str:
    """A picture's own text holds its address in memory, by which its row would never be known again."""
    columns = item.items() if isinstance(item, Mapping) else [("item", item)]
    return users_json({str(key): "(a picture)" if is_picture(value) else value for key, value in columns})
