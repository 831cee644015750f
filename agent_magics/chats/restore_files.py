"""Brings back the files that a chat's code had made, when the chat goes on in another work dir."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Sequence

from agent_magics.agents.agent import BaseAgent
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import one_line
from agent_magics.core.parts import File
from agent_magics.runtime.context import RunContext
from agent_magics.sandbox.workdir import WorkDir


def restore_files(
    context: RunContext, agents: Sequence[BaseAgent], log: ChatLog, continued: ChatLog | None, *, is_restored: bool
) -> None:
    logs = [*([continued] if continued else []), *([log] if is_restored else [])]
    remembered = [item.message for one in logs for history in one.memories.values() for item in history]
    said = [message for one in logs for message in one.messages]
    reports = [(one.name, one.code) for one in {one.id: one for one in [*remembered, *said]}.values() if one.code]
    if not reports:
        return
    workspaces = {agent.name: space for agent in agents if agent.code and (space := agent.state.workspace)}
    folders = {name: folder for one in logs for name, folder in one.folders.items()}
    newest = {(runner, file.name): file for runner, run in reports for file in run.files}
    lost = []
    for (runner, name), file in newest.items():
        space = workspaces.get(runner)  # an agent of a nested chat has none yet, and will find the shared folder
        work_dir = space.work_dir if space else context.branch.work_dirs.setdefault(None, WorkDir())
        is_users_folder = bool(space and space.options.work_dir and not context.branch.is_copy)
        source = WorkDir(folders[name]) if name in folders and folders[name].is_dir() else None
        if log.id in work_dir.chats or _restore(file, work_dir, source, is_users_folder):
            log.folders[name] = work_dir.path
        else:
            lost.append(name)
    if lost:
        context.run.notice(f"These files were too large to be kept, and are lost: {one_line(', '.join(lost))}.")
    for name, space in workspaces.items():
        is_alive = space.started_executor and log.id in space.work_dir.chats
        if space.options.stateful and not is_alive and not log.is_finished and name in dict(reports):
            context.run.notice(f"The variables of {name}'s earlier blocks (--stateful) are lost.")


def _restore(file: File, work_dir: WorkDir, source: WorkDir | None, is_users_folder: bool) -> bool:
    if (work_dir.path / file.name).exists() and (is_users_folder or (source and source.path == work_dir.path)):
        return True
    with contextlib.suppress(OSError):
        if file.data is not None:
            work_dir.write(file.name, file.data)
            work_dir.versions[file.name] = file.data
            return True
        if source:
            with source.open(file.name) as old, work_dir.create(file.name) as new:
                shutil.copyfileobj(old, new)
            return True
    return (work_dir.path / file.name).is_file()
