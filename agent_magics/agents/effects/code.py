"""The effect of running generated code."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.code_options import CodeOptions
from agent_magics.agents.effects import guards
from agent_magics.agents.workspace import Workspace
from agent_magics.core import tables
from agent_magics.core.chat_log import Answer
from agent_magics.core.errors import SandboxError, Stopped
from agent_magics.core.events import EXIT, Activity, Question
from agent_magics.core.ids import new_id
from agent_magics.core.messages import CodeRun, Message
from agent_magics.models.background import in_thread
from agent_magics.runtime.context import ChatOver, RunContext
from agent_magics.runtime.effects import Effect, perform
from agent_magics.runtime.oversight import Oversight
from agent_magics.runtime.replaying import recorded_outcome
from agent_magics.sandbox.blocks import CodeBlock, find_blocks
from agent_magics.sandbox.executor import Rules
from agent_magics.sandbox.selftest import Isolation
from agent_magics.sandbox.warm_worker import warm_worker_of
from agent_magics.tools.commands import isolation_of, rules_for, warning_about

Approval: TypeAlias = Literal["person", "warned", "ahead", "recorded", "chance", "resumed", None]
"""Who let the turn go on. A person who was "warned" has read that nothing isolates the code."""
UNKNOWN_OUTCOME = "This code was cut short, and was not run again. It may have done part of its work."
_RUNNING, _BYTES_WORTH_A_BAR = "is running code", 50_000_000
_SECONDS_TO_GET_READY = 1


class TypedInstead(Exception):
    """The person answered with a message, and so didn't approve the code."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer


def run_blocks(execution: Execution) -> CodeRun:
    result, log = perform(execution), execution.context.log
    guards.end_if_blocked(execution.agent, result.verdicts)
    if log:
        log.place_files(result.files, execution.workspace.work_dir.path)
    return result


@dataclass(kw_only=True, eq=False)
class Execution(Effect[CodeRun]):
    agent: BaseAgent
    oversight: Oversight
    blocks: Sequence[CodeBlock]
    edited: str
    """The person's own version of the blocks, with their fences, if they have changed any."""
    source: Message | None
    """The message that holds the blocks."""
    workspace: Workspace
    approval: Approval

    @contextlib.contextmanager
    def traced(self) -> Iterator[dict[str, Any]]:
        data: dict[str, Any] = {"blocks": tuple(self.blocks)}
        with self.context.traced("block", self.name, data):
            yield data
            data["result"] = data.pop("outcome")

    def replayed(self) -> CodeRun | None:
        run, objection = self.context.run, functools.partial(guards.missing_guard, self.name, self.oversight)
        if not isinstance(result := recorded_outcome(self, objection=objection), CodeRun):
            return None
        for file in result.files:
            if file.data is None:
                run.notice(f"{file.name} was too large for the recording. Run with --fresh to make it.")
            elif not self.workspace.work_dir.restore(file.name, file.data):
                run.notice(f"{file.name} is already in the work dir, so the recorded one isn't written.")
        return replace(result, origin="replayed", id=new_id())

    def authorise(self) -> CodeRun | None:
        """A person must look again at code that was cut short, that they approved in an earlier run, or that nothing
        would isolate. Answers given ahead don't count for that.
        """
        run, completed = self.context.run, self.context.completed
        if self.approval == "recorded":
            run.notice("A recorded approval doesn't cover code that runs live, so this code was not run.")
            raise ChatOver("no_human")
        found = self._isolation()
        while (earlier := completed.take("approval", self.name, self)) and isinstance(earlier.outcome, Answer):
            self._take_edit(earlier.outcome.code)
        was_cut_short = bool(completed.take("code_start", self.name, self))
        is_unwarned = not found.layer and self.approval != "warned"
        if (was_cut_short or is_unwarned or self.approval == "resumed") and not self._ask(found, was_cut_short):
            if was_cut_short:
                run.notice("This code was running when the chat was cut short. Nobody is there, so it isn't run again.")
                return CodeRun(1, (UNKNOWN_OUTCOME,))
            run.notice(
                f"The code was not run: nothing isolates it here ({found.why_not}), and nobody is there to approve it. "
                "To run code unisolated: %agent_config sandbox=off"
                if is_unwarned
                else "The code was not run: it was approved in an earlier run, and nobody is there to approve it again."
            )
            raise ChatOver("no_human")
        self.add_record("code_start", None)
        return None

    def _isolation(self) -> Isolation:
        options = self.workspace.options
        if options.own_executor:
            return Isolation("off")
        if work := self.workspace.getting_ready:
            with contextlib.suppress(OSError):  # the block will meet the same error, and report it
                self.context.run.wait(work)
            self.workspace.getting_ready = None
        if (found := isolation_of(self.context)).layer in (None, "off") and options.must_isolate:
            why = found.why_not or "sandbox=off"
            raise SandboxError(f"use_docker=True asks for isolation, and there is none ({why}). Set use_docker=False.")
        return found

    def _ask(self, found: Isolation, was_cut_short: bool) -> bool:
        """Whether the person approved. False if nobody is there."""
        prompt = "Run this code?" if found.layer else "Run this code without isolation?"
        prompt = (
            "This code was cut short, and may have done part of its work. Run it again?" if was_cut_short else prompt
        )
        question = Question(
            self.name, prompt, "Run code", (), warning_about(found), about=self.source, can_edit_code=True
        )
        if (answer := self.context.run.screen.ask(question, self.context.log)) is None:
            return False
        if answer.text.strip() == EXIT:
            raise ChatOver("human_exit")
        if answer.is_message:
            raise TypedInstead(answer)
        if answer.code:
            self.add_record("approval", answer)  # so that the edit outlives another crash
            self._take_edit(answer.code)
        return True

    def _take_edit(self, code: str) -> None:
        self.edited, self.blocks, self.source = code, find_blocks(code), Message(self.name, code, "human")

    def run(self) -> CodeRun:
        context, run, workspace = self.context, self.context.run, self.workspace
        if execute := workspace.options.own_executor:
            with run.busy(Activity(self.name, _RUNNING, context.log, may_block=True)):
                return replace(execute(self.blocks), edited=self.edited)
        rules, executor = _rules(context, workspace.options), workspace.executor(context.branch)
        activity, shared = Activity(self.name, _RUNNING, context.log), workspace.inputs.shared
        for value in shared.values():
            run.once(value, functools.partial(run.closing.callback, value.remove_file))

        def work(cancelled: threading.Event) -> CodeRun:
            def show(name: str, written: int) -> None:
                if cancelled.is_set():
                    raise Stopped
                activity.status = f"is copying {name} into the sandbox" if name else _RUNNING
                is_slow = written > _BYTES_WORTH_A_BAR
                activity.progress = (written, max(written, tables.bytes_of(shared[name].value))) if is_slow else None

            def show_output(output: str) -> None:
                activity.printed = "" if self.oversight.guards else output  # guards see it first

            return executor.run(self.blocks, rules, cancelled, shared, show, show_output)

        with run.busy(activity):
            return replace(run.wait(in_thread(work)), edited=self.edited)

    def checked(self, outcome: CodeRun) -> CodeRun:
        return guards.guarded_run(self.context, self.agent, self.oversight, outcome)


def danger(context: RunContext) -> str:
    """What a person must read before approving code here, if nothing would isolate it."""
    if context.replay:
        return ""  # it may never run; if it must, the person is asked again
    return warning_about(isolation_of(context))


def _rules(context: RunContext, options: CodeOptions) -> Rules:
    rules = rules_for(context, options.network, options.timeout)
    return replace(rules, stateful=options.stateful, get=options.get, is_for_notebook=options.is_for_notebook)


def get_ready(context: RunContext, workspace: Workspace) -> None:
    """While the model writes, tests the sandbox and confines a process, so that the first block starts at once."""
    if context.replay or context.branch.is_copy or workspace.options.own_executor:
        return
    work = in_thread(lambda _: workspace.executor(context.branch).get_ready(_rules(context, workspace.options)))
    workspace.getting_ready = work

    @context.run.closing.callback
    def leave_no_process() -> None:
        with contextlib.suppress(Exception):
            work.result(_SECONDS_TO_GET_READY)
        warm_worker_of(os.getpid()).discard()
