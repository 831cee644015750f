"""Runs a chat again from one of its messages, leaving the original and its agents as they are."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import replace

from agent_magics.engine.branches import branch
from agent_magics.engine.conversation import Conversation
from agent_magics.engine.rewind import Rewind
from agent_magics.engine.run import Lane, here, moved_to
from agent_magics.messages import ChatLog, File
from agent_magics.sandbox.workdir import WorkDir


def run_fork(
    original: Conversation, cut: int, replacement: str | None, started: Callable[[Conversation], None]
) -> None:
    log = original.log
    work_dirs = {name: _rewound(folder, log, cut) for name, folder in original.lane.work_dirs.items()}
    lane = Lane(is_copy=True, work_dirs=work_dirs)
    with branch(original.states_at_start), moved_to(replace(here(), lane=lane, rewind=None)):
        fork = Conversation(replace(original.chat, silent=False), Rewind(log, cut, replacement))
        copies = {original.lane.work_dirs[name].path: folder.path for name, folder in work_dirs.items()}
        fork.log.folders = {name: copies[folder] for name, folder in log.folders.items() if folder in copies}
        started(fork)
        fork.run()


def _rewound(folder: WorkDir, log: ChatLog, cut: int) -> WorkDir:
    """A copy without the files that were made after the cut, and with small ones as they were before it."""

    def made(start: int, end: int | None) -> dict[str, File]:
        runs = [message.code for message in log.messages[start:end] if message.code]
        return {file.name: file for run in runs for file in run.files if log.folders.get(file.name) == folder.path}

    before, after = made(0, cut), made(cut, None)
    twin = folder.copy(leave_out=(after.keys() & folder.made_by_code) - before.keys())
    for name, file in before.items():
        if file.data is not None:
            with contextlib.suppress(OSError):
                twin.write(name, file.data)
    return twin
