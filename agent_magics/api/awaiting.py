"""Lets `await` and `asyncio.gather` drive the synchronous engine."""

from __future__ import annotations

import asyncio
import contextvars
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from agent_magics.api.session import opened
from agent_magics.engine.run import Here, moved_to
from agent_magics.engine.waiting import adopt_context
from agent_magics.errors import Stopped
from agent_magics.splices import Splicer

T = TypeVar("T")
AT_ONCE = 32
_QUIET_TURNS = 3  # of the event loop, for a gather inside a gather to get here too


@dataclass(eq=False)
class _Job:
    work: Callable[[], Any]
    context: contextvars.Context
    result: asyncio.Future[Any]


_submitted: WeakKeyDictionary[asyncio.AbstractEventLoop, list[_Job]] = WeakKeyDictionary()


async def in_turn(work: Callable[[], T]) -> T:
    """Yields so that others can submit their work too; then the first to wake runs it all, without yielding.

    Yielding later would let the kernel start the next cell while this one's buttons are live.
    """
    loop = asyncio.get_running_loop()
    job, jobs = _Job(work, contextvars.copy_context(), loop.create_future()), _submitted.setdefault(loop, [])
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
        with opened() as place:
            work = [functools.partial(_run, job, place, len(jobs) > 1) for job in jobs]
            place.run.concurrently(work, min(len(jobs), AT_ONCE))
    except BaseException as error:
        for job in jobs:
            if not job.result.done():
                # Only one task reports an interrupt.
                job.result.set_exception(error) if job is own or isinstance(error, Exception) else job.result.cancel()


def _run(job: _Job, place: Here, has_company: bool) -> None:
    lane = replace(place.lane, splicer=Splicer(), work_dirs={}) if has_company and not place.log else place.lane
    if has_company:  # it runs in a copy of another task's context
        adopt_context(job.context)
    try:
        with moved_to(replace(place, lane=lane)):
            job.result.set_result(job.work())
    except (Exception, Stopped) as error:
        job.result.set_exception(error)
