"""Opens the run around an outermost call: its screen and other listeners and, at the end, its recording."""

from __future__ import annotations

import contextlib
import functools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from agent_magics.agents.agent import Agent
from agent_magics.api import cell_recordings, listening, warm_up
from agent_magics.api.interrupts import InterruptGuard
from agent_magics.api.picture_tags import PictureTags
from agent_magics.api.resume import MagicCell, Resume, journal_of
from agent_magics.api.session import current_replay, the_session
from agent_magics.core.errors import StartOver
from agent_magics.core.events import Screen
from agent_magics.display import frontend, screens
from agent_magics.models.keys import protect_known_keys
from agent_magics.runtime.branches import Branch
from agent_magics.runtime.context import RunContext, current_context
from agent_magics.runtime.run import Run
from agent_magics.runtime.session import CellRun, Session
from agent_magics.sandbox.links import clear_up_after_killed_kernels
from agent_magics.storage.journal import CellKey
from agent_magics.storage.journal_writer import JournalWriter


@dataclass(frozen=True)
class CallOptions:
    answers: Sequence[str] = ()
    """The person's next answers, given ahead."""
    fresh: bool = False
    """Whether to pass the cache, any replay and any unfinished run of the cell."""
    budget: float | None = None
    also_as: str | None = None
    """A variable that gets the result, beside `last_chat`."""
    cell: MagicCell | None = None
    """Set for a magic, whose chats go on when its cell runs again."""
    screen: Screen | None = None
    """In place of the cell's outputs. What runs there leaves `last_chat` alone."""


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
    book = journal_of(run.session)
    writer = JournalWriter(book, options.cell.key if options.cell else CellKey(), run.notice) if book else None
    run.listeners = [*([writer] if writer else []), *run.listeners, *listening.listeners_for(run)]
    run.listeners.append(PictureTags(run.session))
    resume = options.cell and Resume(run, options.cell, writer, fresh=options.fresh)
    branch = Branch(deque(options.answers), options.fresh, find_unfinished=resume.find if resume else None)
    has_raised, is_given_up = True, False
    with InterruptGuard(can_go_on=bool(resume and resume.is_possible)) as guard, run.closing as closing:
        closing.callback(_close_screen, run)
        try:
            with RunContext(run, branch).entered() as context:
                yield context
            has_raised = False
        except StartOver:
            is_given_up = True
            raise
        finally:
            guard.is_closing, run.owner = True, None
            is_finished = is_given_up or (not has_raised and all(log.is_finished for log in run.logs))
            if writer:
                closing.callback(writer.close, is_finished=is_finished)
            if resume:
                closing.callback(resume.close, is_finished=is_finished)
            at_end()


def _new_run(session: Session, options: CallOptions) -> Run:
    protect_known_keys()
    clear_up_after_killed_kernels()
    current_replay()
    token = None if options.screen else frontend.current_cell()
    if token and session.cell.token is not token:
        session.cell = CellRun(token)
    cell = session.cell if token else CellRun()
    if options.budget is not None:
        cell.spending.budget = options.budget
    return Run(session, cell, options.screen or screens.open_screen(session.settings), notebook_agents)


def notebook_agents() -> list[Agent]:
    shell = frontend.shell()
    found = [value for name, value in shell.user_ns.items() if not name.startswith("_")] if shell else []
    return list(dict.fromkeys(value for value in found if isinstance(value, Agent)))


def _close_screen(run: Run) -> None:
    records = run.logs and run.settings.get("record") == "full"
    run.screen.close(functools.partial(cell_recordings.at_end_of, run) if records else None)
