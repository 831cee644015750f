"""One chat for each item, several at a time, each on its own copy of what the agents remember."""

from __future__ import annotations

import contextlib
import functools
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from agent_magics.engine.branches import branch
from agent_magics.engine.conversation import Chat, Conversation
from agent_magics.engine.run import here, moved_to
from agent_magics.errors import BudgetError, one_line
from agent_magics.events import Activity, BatchEnded
from agent_magics.messages import ChatLog
from agent_magics.redaction import clean
from agent_magics.splices import Splicer


class Batch:
    def __init__(self, items: list[str], chat_for: Callable[[int], tuple[Chat, list[str]]], jobs: int) -> None:
        """`items` describes each row, as JSON. `chat_for` gives a row's chat and its answers given ahead."""
        self._chat_for, self._jobs = chat_for, jobs
        self.logs = [ChatLog("not started", silent=True, stop_reason="interrupted", item=item) for item in items]
        self.conversations: list[Conversation | None] = [None] * len(items)

    def run(self) -> None:
        run, total = here().run, len(self.logs)
        earlier = list(run.logs)
        try:
            with run.busy(Activity("", "Chats finished", progress=(0, total), unit="chat")) as progress:
                run.concurrently((functools.partial(self._row, row, progress) for row in range(total)), self._jobs)
        finally:
            if not here().log:
                run.logs[:] = [*earlier, *self.logs]
            run.screen.show(BatchEnded(self.logs))

    def _row(self, row: int, progress: Activity) -> None:
        outer = here()
        lane = replace(
            outer.lane,
            answers=deque(),
            closing=contextlib.ExitStack(),
            is_copy=True,
            subfolder=str(row),
            work_dirs={},
            splicer=Splicer(),
        )
        with branch(), lane.closing, moved_to(replace(outer, lane=lane)):
            try:
                chat, answers = self._chat_for(row)
                lane.answers.extend(answers)
                conversation = self.conversations[row] = Conversation(chat)
                conversation.log.item = self.logs[row].item
                self.logs[row] = conversation.log
                conversation.run()
            except BudgetError:
                pass  # later rows may still come from the cache
            except Exception as error:
                self.logs[row].stop_reason, self.logs[row].detail = "error", clean(one_line(error, 600))
        assert progress.progress
        progress.progress = progress.progress[0] + 1, progress.progress[1]
