"""Keeps the results of chats, however they end."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from agent_magics.api.calls import CallOptions, opened
from agent_magics.core.errors import BudgetError, SandboxError, Stopped
from agent_magics.display import frontend
from agent_magics.runtime.context import RunContext, current_context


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
