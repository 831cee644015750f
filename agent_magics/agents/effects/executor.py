"""The door to the executor: replay, else the sandbox, else a person's approval."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from agent_magics.agents.code_options import CodeOptions
from agent_magics.agents.effects import guards
from agent_magics.agents.effects.chain import Link, from_kept_work, pass_through, recorded
from agent_magics.agents.effects.query import Query
from agent_magics.agents.workspace import Workspace
from agent_magics.core import tables
from agent_magics.core.chat_log import Answer
from agent_magics.core.errors import SandboxError, Stopped
from agent_magics.core.events import EXIT, Activity, Question
from agent_magics.core.ids import new_id
from agent_magics.core.messages import CodeRun, Message
from agent_magics.models.background import in_thread
from agent_magics.runtime.context import ChatOver, RunContext
from agent_magics.sandbox.blocks import CodeBlock
from agent_magics.sandbox.executor import Rules
from agent_magics.sandbox.selftest import Isolation, isolation
from agent_magics.sandbox.warm_worker import warm_worker_of

Approval: TypeAlias = Literal["person", "warned", "ahead", "recorded", "chance", None]
"""Who let the turn go on. A person who was "warned" has read that nothing isolates the code."""
_RUNNING, _BYTES_WORTH_A_BAR = "is running code", 50_000_000
_SECONDS_TO_GET_READY = 1


class TypedInstead(Exception):
    """The person answered with a message, and so didn't approve the code."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer


@dataclass(frozen=True, kw_only=True)
class CodeQuery(Query):
    blocks: Sequence[CodeBlock]
    workspace: Workspace
    approval: Approval
    source: Message | None
    """A message that holds the blocks."""

    @property
    def edited_code(self) -> str:
        """A person's edit is what the user wrote for this query, so a replay must match it as it does a system text."""
        return self.system


def run_blocks(query: CodeQuery) -> CodeRun:
    own = query.agent.door_links.get("executor", ())
    links: list[Link[CodeQuery, CodeRun]] = [from_kept_work, _traced, recorded, guards.guarded_run, *own]
    links += [_replayed, _not_on_recorded_approval, _by_own_executor, _when_ready, _isolated_or_approved]
    result = pass_through(links, _live, query)
    guards.end_if_blocked(query.agent, result.verdicts)
    for log in query.context.log.lineage() if query.context.log else ():
        log.folders |= {file.name: query.workspace.work_dir.path for file in result.files}
    return result


def _isolation(context: RunContext) -> Isolation:
    wanted = context.run.settings.get("sandbox")
    return Isolation("off") if wanted == "off" else isolation(wanted)


def danger(context: RunContext) -> str:
    """What a person must read before approving code here, if nothing would isolate it."""
    if context.replay:
        return ""  # it may never run; if it must, the person is asked again
    return _danger(_isolation(context))


def _danger(found: Isolation) -> str:
    if found.layer:
        return ""
    return (
        f"Nothing isolates code here ({found.why_not}). This code would run as you: it could read your files "
        "and keys, change or delete them, and use the network. Read it first."
    )


def _traced(query: CodeQuery, rest: Callable[[CodeQuery], CodeRun]) -> CodeRun:
    data: dict[str, object] = {"blocks": tuple(query.blocks)}
    with query.context.traced("block", query.agent.name, data):
        data["result"] = result = rest(query)
    return result


def _replayed(query: CodeQuery, rest: Callable[[CodeQuery], CodeRun]) -> CodeRun:
    if not isinstance(result := query.recall(objection=functools.partial(guards.missing_guard, query.agent)), CodeRun):
        return rest(query)
    for file in result.files:
        if file.data is None:
            query.context.run.notice(f"{file.name} was too large for the recording. Run with --fresh to make it.")
        elif not query.workspace.work_dir.restore(file.name, file.data):
            query.context.run.notice(f"{file.name} is already in the work dir, so the recorded one isn't written.")
    return replace(result, origin="replayed", id=new_id())


def _not_on_recorded_approval(query: CodeQuery, rest: Callable[[CodeQuery], CodeRun]) -> CodeRun:
    if query.approval == "recorded":
        query.context.run.notice("A recorded approval doesn't cover code that runs live, so this code was not run.")
        raise ChatOver("no_human")
    return rest(query)


def _by_own_executor(query: CodeQuery, rest: Callable[[CodeQuery], CodeRun]) -> CodeRun:
    if not (execute := query.workspace.options.own_executor):
        return rest(query)
    with query.context.run.busy(Activity(query.agent.name, _RUNNING, query.context.log, may_block=True)):
        return replace(execute(query.blocks), edited=query.edited_code)


def _isolated_or_approved(query: CodeQuery, rest: Callable[[CodeQuery], CodeRun]) -> CodeRun:
    found = _isolation(query.context)
    if query.workspace.options.must_isolate and found.layer in (None, "off"):
        why = found.why_not or "sandbox=off"
        raise SandboxError(f"use_docker=True asks for isolation, and there is none ({why}). Set use_docker=False.")
    if not found.layer and query.approval != "warned":
        _ask_despite_danger(query, found)
    return rest(query)


def _ask_despite_danger(query: CodeQuery, found: Isolation) -> None:
    """Only someone who sees the code can approve it, so answers given ahead don't count."""
    run = query.context.run
    question = Question(
        query.agent.name, "Run this code without isolation?", "Run code", (), _danger(found), about=query.source
    )
    answer = run.screen.ask(question, query.context.log)
    if answer is None:
        run.notice(
            f"The code was not run: nothing isolates it here ({found.why_not}), and nobody is there to approve it. "
            "To run code unisolated: %agent_config sandbox=off"
        )
        raise ChatOver("no_human")
    if answer.text.strip() == EXIT:
        raise ChatOver("human_exit")
    if answer.is_message:
        raise TypedInstead(answer)


def _rules(context: RunContext, options: CodeOptions) -> Rules:
    network = options.network or context.run.settings.get("network") == "on"
    return Rules(_isolation(context).layer or "off", network, options.timeout, options.stateful, options.get)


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


def _when_ready(query: CodeQuery, rest: Callable[[CodeQuery], CodeRun]) -> CodeRun:
    if work := query.workspace.getting_ready:
        with contextlib.suppress(OSError):  # the block will meet the same fault, and report it
            query.context.run.wait(work)
        query.workspace.getting_ready = None
    return rest(query)


def _live(query: CodeQuery) -> CodeRun:
    context, run = query.context, query.context.run
    rules = _rules(context, query.workspace.options)
    executor = query.workspace.executor(context.branch)
    activity, shared = Activity(query.agent.name, _RUNNING, context.log), query.workspace.inputs.shared
    for value in shared.values():
        run.once(value, functools.partial(run.closing.callback, value.remove_file))

    def work(cancelled: threading.Event) -> CodeRun:
        def show(name: str, written: int) -> None:
            if cancelled.is_set():
                raise Stopped
            activity.status = f"is copying {name} into the sandbox" if name else _RUNNING
            is_slow = written > _BYTES_WORTH_A_BAR
            activity.progress = (written, max(written, tables.bytes_of(shared[name].value))) if is_slow else None

        return executor.run(query.blocks, rules, cancelled, shared, show)

    with run.busy(activity):
        result = run.wait(in_thread(work))
    return replace(result, edited=query.edited_code)
