"""How a chat's agents and files were at its start, from which a fork begins."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agent_magics.agents.agent import AgentState, BaseAgent
from agent_magics.agents.workspace import Workspace
from agent_magics.chats.chat import Chat
from agent_magics.chats.turn_order import TurnOrder
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import UsageError
from agent_magics.runtime.context import RunContext
from agent_magics.sandbox.workdir import WorkDir


@dataclass(frozen=True)
class Checkpoint:
    chat: Chat
    states: Mapping[BaseAgent, AgentState]
    work_dirs: Mapping[Path | None, WorkDir]
    """The work dirs of the chat's branch, to which nested chats may add."""
    files: Mapping[WorkDir, tuple[Collection[str], Mapping[str, bytes]]]
    """In each work dir, the names of all files, and the content of the small ones that code made."""

    @classmethod
    def of(cls, context: RunContext, order: TurnOrder) -> Checkpoint:
        states = {}
        for agent in order.participants:
            workspace = agent.state.workspace and agent.state.workspace.without_executor()
            states[agent] = replace(agent.state.copy(), workspace=workspace, is_template=False, texts={})
        work_dirs = context.branch.work_dirs
        files = {folder: (set(folder.snapshot()), dict(folder.versions)) for folder in work_dirs.values()}
        return cls(order.chat, states, work_dirs, files)

    @property
    def workspaces(self) -> Sequence[Workspace]:
        return [state.workspace for agent, state in self.states.items() if agent.code and state.workspace]

    def work_dirs_at(self, log: ChatLog, cut: int) -> dict[Path | None, WorkDir]:
        """Copies with only the files that were there before that message, and the small ones as they were then."""
        return {place: self._copy_at(folder, log, cut) for place, folder in self.work_dirs.items()}

    def _copy_at(self, folder: WorkDir, log: ChatLog, cut: int) -> WorkDir:
        names, versions = self.files.get(folder, ((), {}))
        files = [file for message in log.messages[:cut] for file in message.files]
        made = {file.name: file.data for file in files if log.folders.get(file.name) == folder.path}
        twin = folder.copy([*names, *made])
        for workspace in self.workspaces:
            if workspace.work_dir is folder:
                versions = {name: data for name, data in versions.items() if name not in workspace.inputs.files}
                with contextlib.suppress(UsageError):
                    workspace.inputs.copy_into(twin, leave_out=made)
        for name, data in {**versions, **made}.items():
            if data is not None and (name in names or name in made):
                with contextlib.suppress(OSError):
                    twin.write(name, data)
        return twin
