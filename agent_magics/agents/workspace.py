"""An agent's work dir, with what the user put into it and wants out of it."""

from __future__ import annotations

import copy
import functools
import json
import os
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from agent_magics.agents import prompts
from agent_magics.agents.code_options import CodeOptions
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import one_line
from agent_magics.core.messages import Preview
from agent_magics.runtime.branches import Branch
from agent_magics.runtime.context import RunContext
from agent_magics.sandbox import processes, row_folders
from agent_magics.sandbox.executor import Executor
from agent_magics.sandbox.inputs import Inputs
from agent_magics.sandbox.workdir import WorkDir
from agent_magics.sandbox.worker.values import decode


class Workspace:
    def __init__(self, options: CodeOptions, work_dir: WorkDir, inputs: Inputs, branch: Branch) -> None:
        self.options, self.work_dir, self.inputs = options, work_dir, inputs
        self.neighbours = branch.work_dirs
        """The work dirs of the branch that it was opened in, by which that branch is known."""
        self.process = os.getpid()
        keep = prompts.KEEP_VARIABLES.format(names=", ".join(f"`{name}`" for name in options.get))
        self.data_description = "\n".join(filter(None, [inputs.data_description(), keep if options.get else ""]))
        self._wanted = [Preview("", keep)] if options.get else []
        self.started_executor: Executor | None = None
        self.getting_ready: Future[None] | None = None
        """The work that a chat does ahead of its first block."""

    @functools.cached_property
    def previews(self) -> list[Preview]:
        return self.inputs.previews() + self._wanted

    def executor(self, branch: Branch) -> Executor:
        if not (self.started_executor and self.started_executor.is_usable):
            self.started_executor = Executor(self.work_dir)
            if branch.is_copy:
                branch.closing.callback(self.started_executor.forget_variables)
        return self.started_executor

    def without_executor(self) -> Workspace:
        """A copy to keep with a result, which must not keep a `--stateful` process alive."""
        twin = copy.copy(self)
        twin.started_executor = None
        return twin


def open_workspace(
    context: RunContext, options: CodeOptions, inputs: Inputs, earlier: Workspace | None, log: ChatLog, goes_on: bool
) -> Workspace:
    """Opens an agent's workspace. A branch has one temporary folder, so a chat's files reach the next chat."""
    branch = context.branch
    if earlier and (earlier.options.work_dir, earlier.process) != (options.work_dir, os.getpid()):
        earlier = None
    if earlier and earlier.neighbours is not branch.work_dirs:
        is_wanted = goes_on or not options.fresh_dir or log.id in earlier.work_dir.chats
        earlier = earlier if is_wanted and not branch.is_copy else None
    if options.work_dir not in branch.work_dirs:
        branch.work_dirs[options.work_dir] = earlier.work_dir if earlier else _new_dir(context, options, log)
    work_dir = branch.work_dirs[options.work_dir]
    work_dir.check()
    if log.id not in work_dir.chats:  # else its code may have changed the copies
        inputs.copy_into(work_dir, goes_on=goes_on or bool(log.steps))
    for name, source in options.modules.items():
        work_dir.write(name, source.encode())
    workspace = Workspace(options, work_dir, inputs, branch)
    if earlier and earlier.work_dir is work_dir:
        workspace.started_executor = earlier.started_executor
    if not context.run.replay:
        processes.warm_up()  # while the model writes
    return workspace


def _new_dir(context: RunContext, options: CodeOptions, log: ChatLog) -> WorkDir:
    branch = context.branch
    if options.work_dir is None or (branch.is_copy and not branch.subfolder):
        return WorkDir()
    if Path.cwd().is_relative_to(options.work_dir) and not branch.subfolder:
        context.run.notice("The work dir holds the notebook's folder, so code can read and change all that is in it.")
    work_dir = WorkDir(options.work_dir)
    if not branch.subfolder:
        return work_dir
    own = row_folders.open_row_folder(work_dir, branch.subfolder, goes_on=any(one.steps for one in log.lineage()))
    branch.closing.callback(row_folders.mark, own)
    return own


def fetched_variables(log: ChatLog) -> tuple[dict[str, Any], dict[str, str]]:
    """The latest value of each `--get` variable, and for those that couldn't come back, why."""
    encoded: dict[str, Any] = {}
    for message in log.messages:
        if message.code and message.code.any_succeeded:  # an older recording holds a failed block's values too
            encoded |= json.loads(message.code.values)
    values, problems = {}, {}
    for name, data in encoded.items():
        try:
            values[name] = decode(data)
        except Exception as error:  # generated code can write anything there
            problems[name] = one_line(error, 160)
    return values, problems


def deliver_variables(context: RunContext, options: CodeOptions, log: ChatLog, *, goes_on: bool) -> None:
    """Puts the `--get` values into the notebook. An older value that didn't get replaced is marked as stale."""
    if not (options.get and options.namespace) or context.branch.is_copy:
        return
    run, namespace, (values, problems) = context.run, options.namespace(), fetched_variables(log)
    runs = [message.code for message in log.messages if message.code]
    has_failed = bool(runs and runs[-1].exit_code)
    for name in options.get:
        if name in values:
            namespace[name], run.fetched[name] = values[name], ""
            continue
        why = problems.get(name, "no block that succeeded set or changed it, or it is too large")
        # Shared data, and what an earlier turn brought back, may rightly stay as they are.
        is_rightly_kept = (goes_on or name in options.share()) and not (has_failed or name in problems)
        if name in namespace and not is_rightly_kept:
            run.fetched.setdefault(name, why)
        run.notice(f"--get {name} brought nothing back: {why}.")
