"""An agent's work dir, with what the user put into it and wants out of it."""

from __future__ import annotations

import functools
import json
from pathlib import Path
from typing import Any

from agent_magics.engine import prompts
from agent_magics.engine.agent import Agent, CodeOptions
from agent_magics.engine.run import Lane, here
from agent_magics.errors import one_line
from agent_magics.messages import ChatLog, CodeRun, Preview
from agent_magics.sandbox import processes
from agent_magics.sandbox.executor import Executor
from agent_magics.sandbox.inputs import Inputs
from agent_magics.sandbox.workdir import WorkDir
from agent_magics.sandbox.worker.values import decode


class Workspace:
    def __init__(self, options: CodeOptions, work_dir: WorkDir, inputs: Inputs, executor: Executor | None) -> None:
        self.options, self.work_dir, self.inputs = options, work_dir, inputs
        self.lane = here().lane
        self.fingerprints = inputs.fingerprints()
        keep = prompts.KEEP_VARIABLES.format(names=", ".join(f"`{name}`" for name in options.get))
        self.briefing = "\n".join(filter(None, [inputs.briefing(), keep if options.get else ""]))
        self._wanted = [Preview("", keep)] if options.get else []
        self.started_executor = executor

    @functools.cached_property
    def previews(self) -> list[Preview]:
        return self.inputs.previews() + self._wanted

    def executor(self) -> Executor:
        if self.started_executor is None:
            self.started_executor = Executor(self.work_dir)
            if self.lane.is_copy:
                self.lane.closing.callback(self.started_executor.forget_variables)
        self.started_executor.share(self.inputs.variables)
        return self.started_executor

    def restore(self, result: CodeRun) -> None:
        for file in result.files:
            if file.data is None:
                here().run.notice(f"{file.name} was too large for the recording. Run with --fresh to make it.")
            elif not self.work_dir.restore(file.name, file.data):
                here().run.notice(f"{file.name} is already in the work dir, so the recorded one isn't written.")


def open_workspace(agent: Agent, *, goes_on: bool, is_fork: bool = False) -> None:
    """At a chat's start. Agents of one lane share their temporary folder, so a chat's files reach the next."""
    options, lane, earlier = agent.code, here().lane, agent.state.workspace
    if options is None:
        return
    if earlier and earlier.options.work_dir != options.work_dir:
        earlier = None
    carries_over = earlier and (earlier.lane is lane or (not lane.is_copy and (goes_on or not options.fresh_dir)))
    if options.work_dir not in lane.work_dirs:
        lane.work_dirs[options.work_dir] = earlier.work_dir if earlier and carries_over else _new_dir(options, lane)
    work_dir = lane.work_dirs[options.work_dir]
    if earlier and is_fork:
        inputs = earlier.inputs
    else:
        inputs = Inputs(options.files, options.share())
        inputs.copy_into(work_dir)
    for name, source in options.modules.items():
        work_dir.check()
        work_dir.write(name, source.encode())
    executor = earlier.started_executor if earlier and carries_over and earlier.work_dir is work_dir else None
    agent.state.workspace = Workspace(options, work_dir, inputs, executor)
    if not here().run.replay:
        processes.warm_up()  # while the model writes


def _new_dir(options: CodeOptions, lane: Lane) -> WorkDir:
    if options.work_dir is None or (lane.is_copy and not lane.subfolder):
        return WorkDir()
    if Path.cwd().is_relative_to(options.work_dir) and not lane.subfolder:
        here().run.notice("The work dir holds the notebook's folder, so code can read and change all that is in it.")
    work_dir = WorkDir(options.work_dir)
    return work_dir.inner(lane.subfolder) if lane.subfolder else work_dir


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


def deliver_variables(options: CodeOptions, log: ChatLog) -> None:
    if not (options.get and options.deliver) or here().lane.is_copy:
        return
    values, problems = fetched_variables(log)
    options.deliver({name: values[name] for name in options.get if name in values})
    for name in options.get:
        if name not in values:
            why = problems.get(name, "no block that succeeded set or changed it, or it is too large")
            here().run.notice(f"--get {name} brought nothing back: {why}.")
