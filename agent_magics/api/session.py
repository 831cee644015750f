"""Opens the run around an outermost call: its screen, its tab, its replay and, at the end, its recording."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import signal
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from agent_magics import settings
from agent_magics.display import frontend
from agent_magics.engine.run import Here, Lane, Run, Tab, here_if_any, moved_to
from agent_magics.errors import Interrupted
from agent_magics.files import lessons_folder
from agent_magics.models.keys import protect_known_keys

if TYPE_CHECKING:
    from agent_magics.recording.replay import Replay

# How `agent-magics run` reaches the kernels that it starts.
REPLAY_VARIABLE, ANSWERS_VARIABLE = "AGENT_MAGICS_REPLAY", "AGENT_MAGICS_ANSWERS"
_replay: Replay | None = None
_is_chosen = False
_standing_answers: deque[str] = deque(json.loads(os.environ.get(ANSWERS_VARIABLE) or "[]"))


def replay(path: str | os.PathLike[str] | None) -> Replay | None:
    """Answers later chats from a saved notebook or recording; None or "off" stops that."""
    global _replay, _is_chosen
    source, _is_chosen = os.fspath(path or "off"), True
    if source == "off":
        _replay = None
        return None
    from agent_magics.recording.reading import read
    from agent_magics.recording.replay import Replay

    # On Colab a lesson is opened alone, without the recording that lies beside it.
    bundled = lessons_folder() / source
    _replay = Replay(source, read(bundled if not os.path.exists(source) and bundled.is_file() else source))
    return _replay


def current_replay() -> Replay | None:
    return _replay if _is_chosen else replay(os.environ.get(REPLAY_VARIABLE))


@contextlib.contextmanager
def opened(
    *,
    answers: Sequence[str] = (),
    fresh: bool = False,
    budget: float | None = None,
    screen: frontend.Frontend | None = None,
) -> Iterator[Here]:
    """Inside another call, joins its run."""
    if outer := here_if_any():
        lane = replace(outer.lane, answers=deque(answers), fresh=fresh) if answers or fresh else outer.lane
        with moved_to(replace(outer, lane=lane)) as inner:
            yield inner
        return
    from agent_magics.recording.writing import dump

    protect_known_keys()
    cell = None if screen else frontend.current_cell()
    tab: Tab = cell.notes.setdefault("tab", Tab()) if cell else Tab()
    if budget is not None:
        tab.budget = budget
    records, replaying = settings.get("record") == "full", current_replay()
    screen = screen or frontend.open_screen()
    run = Run(screen, tab, replaying, _standing_answers)
    try:
        with _interruptible(), moved_to(Here(run, Lane(deque(answers), fresh))) as place:
            yield place
    finally:
        run.thread = None
        screen.close((lambda: dump(run.logs)) if records and run.logs else None)


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """Under `await`, an interrupt only asks the event loop to cancel, which a blocked loop never does."""
    usual = signal.getsignal(signal.SIGINT)
    is_swapped = callable(usual) and usual is not signal.default_int_handler and asyncio._get_running_loop()
    must_swap = is_swapped and threading.current_thread() is threading.main_thread()
    if must_swap:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt as interrupt:
        line = "The chat was interrupted. Its finished messages are in last_chat, and --continue goes on."
        if must_swap and frontend.kernel():
            raise Interrupted(line) from None
        vars(interrupt)["_render_traceback_"] = lambda: [f"KeyboardInterrupt: {line}"]
        raise
    finally:
        if must_swap:
            signal.signal(signal.SIGINT, usual)


def notify(text: str) -> None:
    """One line for the user, in or outside a chat."""
    if place := here_if_any():
        place.run.notice(text)
    else:
        from agent_magics.display.html import notice_card

        frontend.show(notice_card(text))


def ignore(owner: str, arguments: Sequence[str] | dict[str, object]) -> None:
    """Says which arguments have no effect here. One left at None or False asks for nothing."""
    names = [name for name in arguments if not isinstance(arguments, dict) or arguments[name] not in (None, False)]
    if names:
        notify(f"{owner}: {', '.join(names)} {'is' if len(names) == 1 else 'are'} not supported, and ignored.")
