"""Lets `await` and `asyncio.gather` drive the synchronous engine."""

from __future__ import annotations

import asyncio
import contextvars
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from agent_magics.api.calls import opened
from agent_magics.core.errors import Stopped
from agent_magics.runtime.context import RunContext, current_context, side_by_side

T = TypeVar("T")
AT_ONCE = 32
_QUIET_TURNS = 3  # of the event loop, for a gather inside a gather to get here too


@dataclass(eq=False)
class _Job:
    work: Callable[[], Any]
    variables: contextvars.Context
    outer: RunContext | None
    """The context of the chat inside which the job was awaited, as by a tool."""
    result: asyncio.Future[Any]


_submitted: WeakKeyDictionary[asyncio.AbstractEventLoop, list[_Job]] = WeakKeyDictionary()


async def in_turn(work: Callable[[], T]) -> T:
    """Yields so that others can submit their work too; then the first to wake runs it all, without yielding.

    Yielding later would let the kernel start the next cell while this one's buttons are live.
    """
    loop = asyncio.get_running_loop()
    job = _Job(work, contextvars.copy_context(), current_context(), loop.create_future())
    jobs = _submitted.setdefault(loop, [])
    jobs.append(job)
    try:
        for _ in range(_QUIET_TURNS):
            await asyncio.sleep(0)
        if job in jobs:
            batch, jobs[:] = list(jobs), []
            _run_all(batch, job)
    finally:
        if job in jobs:
            jobs.remove(job)
    result: T = job.result.result()
    return result


def _run_all(jobs: list[_Job], own: _Job) -> None:
    try:
        with opened() as context:
            work = [(_context_for(job, context, len(jobs) > 1), functools.partial(_run, job)) for job in jobs]
            side_by_side(work, AT_ONCE)
    except BaseException as error:
        for job in jobs:
            if not job.result.done():
                # Only one task reports an interrupt.
                job.result.set_exception(error) if job is own or isinstance(error, Exception) else job.result.cancel()


def _context_for(job: _Job, shared: RunContext, has_company: bool) -> RunContext:
    if job.outer or not has_company:
        return job.outer or shared
    return replace(shared, branch=replace(shared.branch, work_dirs={}))


def _run(job: _Job, context: RunContext) -> None:
    for variable, value in job.variables.items():  # it runs on the stack of another task
        if variable.get(None) is not value:
            variable.set(value)
    try:
        with context.entered():
            job.result.set_result(job.work())
    except (Exception, Stopped) as error:
        job.result.set_exception(error)
