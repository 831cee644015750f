"""Runs a chat again from one of its messages, leaving the original and its agents as they are."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import replace

from agent_magics.engine.branches import branch
from agent_magics.engine.conversation import Conversation
from agent_magics.engine.rewind import Rewind
from agent_magics.engine.run import Lane, here, moved_to
from agent_magics.errors import UsageError
from agent_magics.sandbox.workdir import WorkDir


def run_fork(
    original: Conversation, cut: int, replacement: str | None, started: Callable[[Conversation], None]
) -> None:
    log = original.log
    work_dirs = {name: _rewound(folder, original, cut) for name, folder in original.lane.work_dirs.items()}
    lane = Lane(is_copy=True, work_dirs=work_dirs)
    with branch(original.states_at_start), lane.closing, moved_to(replace(here(), lane=lane, rewind=None)):
        fork = Conversation(replace(original.chat, silent=False), Rewind(log, cut, replacement))
        copies = {original.lane.work_dirs[name].path: folder.path for name, folder in work_dirs.items()}
        fork.log.folders = {name: copies[folder] for name, folder in log.folders.items() if folder in copies}
        started(fork)
        fork.run()


def _rewound(folder: WorkDir, original: Conversation, cut: int) -> WorkDir:
    """A copy with only the files that were there at the cut, and the small ones as they were then."""
    names, versions = original.files_at_start.get(folder, ((), {}))
    runs = [message.code for message in original.log.messages[:cut] if message.code]
    made = {
        file.name: file.data for run in runs for file in run.files if original.log.folders.get(file.name) == folder.path
    }
    twin = folder.copy([*names, *made])
    for state in original.states_at_start.values():
        workspace = getattr(state, "workspace", None)
        if workspace and workspace.work_dir is folder:
            versions = {name: data for name, data in versions.items() if name not in workspace.inputs.files}
            with contextlib.suppress(UsageError):
                workspace.inputs.copy_into(twin, leave_out=made)
    for name, data in (versions | made).items():
        if data is not None and (name in names or name in made):
            with contextlib.suppress(OSError):
                twin.write(name, data)
    return twin
