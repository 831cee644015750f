"""Users' listeners."""

from __future__ import annotations

from collections.abc import Callable

from agent_magics.api.session import the_session
from agent_magics.core.errors import UsageError, one_line
from agent_magics.core.events import Event, Listener, Notification
from agent_magics.runtime.run import Run


class Listening:
    """What `listen` gives: stop it with `stop()`, or by leaving its `with` block."""

    def __init__(self, function: Callable[[Event], object]) -> None:
        self._function = function

    def stop(self) -> None:
        listeners = the_session().listeners
        listeners[:] = [one for one in listeners if one is not self._function]

    def __enter__(self) -> Listening:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<Listening with {getattr(self._function, '__name__', 'a function')}; .stop() ends it>"


def listen(function: Callable[[Event], object]) -> Listening:
    """Calls a function at the start and the end of each chat, turn, model call, tool call and run of code.

    It is called on the cell's thread, or for a captured call on a thread of ours, and the chat waits for it. If it
    raises, a note says so and the chat goes on.

    Args:
        function: Takes an `Event`.

    Example:
        >>> events = []
        >>> with listen(events.append):
        ...     ann.initiate_chat(bob, message="Hello.", max_turns=1)
    """
    if not callable(function):
        raise UsageError(f"listen takes a function of one event, not {function!r:.60}.")
    Listening(function).stop()
    the_session().listeners.append(function)
    return Listening(function)


def listeners_for(run: Run) -> list[Listener]:
    own: list[Callable[[Event], object]] = []
    if run.settings.get("trace") == "otel":
        from agent_magics.api.tracing import Tracer

        own.append(Tracer())

    def tell_all(event: Notification) -> None:
        if not isinstance(event, Event):
            return
        for function in (*own, *run.session.listeners):
            try:
                function(event)
            except Exception as error:
                name = getattr(function, "__name__", type(function).__name__)
                run.notice(
                    f"The listener {name} failed, and the chat goes on: {type(error).__name__}: {one_line(error)}"
                )

    return [tell_all]
