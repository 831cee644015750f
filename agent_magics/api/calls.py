"""Opens the run around an outermost call: its screen and other listeners and, at the end, its result and recording."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.api import cell_recordings, listening, warm_up
from agent_magics.api.interrupts import InterruptGuard
from agent_magics.api.picture_tags import PictureTags
from agent_magics.api.resume import CellCall, Resume, journal_of
from agent_magics.api.session import current_replay, the_session
from agent_magics.core.chat_log import CellMark
from agent_magics.core.errors import BudgetError, SandboxError, StartOver, Stopped
from agent_magics.core.events import Screen
from agent_magics.display import frontend, screens
from agent_magics.models.keys import protect_known_keys
from agent_magics.runtime.branches import Branch
from agent_magics.runtime.context import RunContext, current_context
from agent_magics.runtime.run import Run
from agent_magics.runtime.session import CellRun, Session
from agent_magics.sandbox.links import clear_up_after_killed_kernels


@dataclass(frozen=True)
class CallOptions:
    answers: Sequence[str] = ()
    """The person's next answers, given ahead."""
    fresh: bool = False
    """Whether to pass the cache, any replay and any unfinished run of the cell."""
    budget: float | None = None
    also_as: str | None = None
    """A variable that gets the result, beside `last_chat`."""
    cell: CellCall | None = None
    """The magic that makes the call, by which its unfinished chats are found."""
    screen: Screen | None = None
    """A screen to use in place of the cell's outputs. What runs there leaves `last_chat` alone."""


PLAIN_CALL = CallOptions()


@contextlib.contextmanager
def opened(options: CallOptions = PLAIN_CALL, at_end: Callable[[], object] = lambda: None) -> Iterator[RunContext]:
    """Inside another call, joins its run. `at_end` is called however the block ends, safe from interrupts."""
    if outer := current_context():
        own = replace(outer.branch, answers=deque(options.answers), fresh=options.fresh)
        try:
            with outer.entered(branch=own if options.answers or options.fresh else outer.branch) as inner:
                yield inner
        finally:
            at_end()
        return
    warm_up.finish()
    run = _new_run(the_session(), options)
    if run.settings.get("record") == "full":
        run.screen.follow(lambda: cell_recordings.standing_alone(run.logs))
    resume = _resume_for(run, options)
    run.listeners = [*filter(None, [resume.writer]), *run.listeners, *listening.listeners_for(run)]
    run.listeners.append(PictureTags(run.session))
    branch = Branch(deque(options.answers), options.fresh, find_unfinished=resume.find if resume.is_possible else None)
    has_raised, is_given_up = True, False
    with InterruptGuard(can_go_on=resume.is_possible) as guard, run.closing as closing:
        closing.callback(_close_screen, run)
        with RunContext(run, branch).entered() as context:
            try:
                yield context
                has_raised = False
            except StartOver:
                is_given_up = True
                raise
            finally:
                guard.is_closing = True
                is_finished = is_given_up or (not has_raised and all(log.is_finished for log in run.logs))
                try:
                    resume.after_call(run, is_finished=is_finished)
                finally:
                    run.owner = None
                    at_end()


def _new_run(session: Session, options: CallOptions) -> Run:
    protect_known_keys()
    clear_up_after_killed_kernels()
    current_replay()
    cell = CellRun() if options.screen else current_cell_run()
    if options.budget is not None:
        cell.spending.budget = options.budget
    return Run(session, cell, options.screen or screens.open_screen(session.settings), notebook_agents)


def current_cell_run() -> CellRun:
    """The state of this run of the cell. In a script, each call gets a new one."""
    session, cell = the_session(), frontend.current_cell()
    if cell and session.cell.token is not cell:
        is_once = session.is_batch_run or frontend.runs_each_cell_once()
        session.cell = CellRun(cell, cell if is_once else cell.key, CellMark.of(frontend.cell_id(), cell.source))
    return session.cell if cell else CellRun()


def _resume_for(run: Run, options: CallOptions) -> Resume:
    """The calls that a running cell makes from Python share one. Those of a script or a callback never resume."""
    session, cell = run.session, run.cell
    is_own_thread = threading.current_thread() is threading.main_thread() and not frontend.is_forked_child()
    if options.cell or not (isinstance(cell.token, frontend.Cell) and cell.token.is_busy and is_own_thread):
        return Resume(session, cell, options.cell, fresh=options.fresh)
    if not (cell.python_calls and cell.python_calls.book is journal_of(session)):
        cell.python_calls = Resume(session, cell, CellCall.from_python(cell.token), fresh=False)
        cell.token.at_end.append(cell.python_calls.close)
    resume: Resume = cell.python_calls
    return resume


def notebook_agents() -> list[BaseAgent]:
    shell = frontend.shell()
    found = [value for name, value in shell.user_ns.items() if not name.startswith("_")] if shell else []
    return list(dict.fromkeys(value for value in found if isinstance(value, BaseAgent)))


def _close_screen(run: Run) -> None:
    records = run.logs and run.settings.get("record") == "full"
    run.screen.close(functools.partial(cell_recordings.at_end_of, run) if records else None)


@contextmanager
def collecting(options: CallOptions, build: Callable[[], Any]) -> Iterator[RunContext]:
    """At the end, `build` gives the result, or None if no chat began. It goes in `last_chat`, and on any error."""
    outer = current_context()
    is_outermost, result = not (outer and outer.log), None

    def keep() -> None:
        nonlocal result
        if (result := build()) is not None and is_outermost and not options.screen:
            for name in filter(None, ("last_chat", options.also_as)):
                frontend.publish(name, result)

    try:
        with opened(options, at_end=keep) as context:
            yield context
    except BaseException as error:
        vars(error)["result"] = result
        if not (is_outermost and isinstance(error, Stopped | BudgetError) and result is not None):
            raise
    # Outside the run, so that the chat counts as finished, and running the cell again doesn't merely restore it.
    if not outer and (stale := [name for name, why in context.run.fetched.items() if why]):
        failure = SandboxError(
            f"--get {', '.join(stale)} brought nothing back, so the notebook still has a stale value from before. "
            "Reword the request, or run the cell with --fresh. To go on without it, delete the variable."
        )
        failure.result = result
        raise failure
