"""This kernel's or script's session, and what users set on it."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from agent_magics.core.errors import MissingFileError
from agent_magics.core.files import LESSONS_EDITION, lessons_folder
from agent_magics.display import frontend
from agent_magics.runtime.context import current_context
from agent_magics.runtime.session import Session

if TYPE_CHECKING:
    from agent_magics.storage.replay import Replay

# How `agent-magics run` reaches the kernels that it starts.
REPLAY_VARIABLE, ANSWERS_VARIABLE = "AGENT_MAGICS_REPLAY", "AGENT_MAGICS_ANSWERS"
APPROVE_VARIABLE = "AGENT_MAGICS_APPROVE"
_session = Session()
_session.is_batch_run = ANSWERS_VARIABLE in os.environ
_session.approves_all = APPROVE_VARIABLE in os.environ
_session.standing_answers.extend(json.loads(os.environ.get(ANSWERS_VARIABLE) or "[]"))


def the_session() -> Session:
    return _session


def configure(**values: object) -> None:
    """Changes settings, as `%agent_config` does. If one value is wrong, none is changed.

    Args:
        **values: Any of `model`, `override`, `embedder`, `cache`, `budget`, `price`, `max_calls`, `network`,
            `sandbox`, `record`, `journal`, `trace` and `input`. `None` or an empty text puts one back to its default.

    Example:
        >>> configure(model="local", budget=0.25)
    """
    _session.settings.change(values)


def replay(path: str | os.PathLike[str] | None, edition: int = 1) -> Replay | None:
    """Answers later chats from a recording, as `%agent_replay` does.

    Args:
        path: A saved notebook or a `.json` recording. None or "off" goes live again.
        edition: For a lesson that is opened without its recording, which edition of the course it is of.
    """
    source, _session.is_replay_chosen = os.fspath(path or "off"), True
    _session.replay = None if source == "off" else _read_replay(source, edition)
    if _session.capture:
        _session.capture.refresh_placeholders()
    return _session.replay


def _read_replay(source: str, edition: int) -> Replay:
    from agent_magics.storage.reading import read
    from agent_magics.storage.replay import Replay

    # On Colab a lesson is opened alone, without the recording that lies beside it.
    is_bundled = not os.path.exists(source) and (lessons_folder() / source).is_file()
    if is_bundled and edition != LESSONS_EDITION:
        raise MissingFileError(
            f"There is no file “{source}”, and the package's own is for another edition of this lesson. "
            "To get today's lessons, run: agent-magics lessons my-lessons."
        )
    return Replay(source, read(lessons_folder() / source if is_bundled else source))


def current_replay() -> Replay | None:
    return _session.replay if _session.is_replay_chosen else replay(os.environ.get(REPLAY_VARIABLE))


def notify(text: str) -> None:
    """Shows the user one line, in or outside a chat."""
    if context := current_context():
        context.run.notice(text)
    else:
        from agent_magics.display.html import notice_card

        frontend.show(notice_card(text))


def ignore(owner: str, arguments: Sequence[str] | dict[str, object]) -> None:
    """Says which arguments have no effect here. One left at None or False asks for nothing."""
    names = [name for name in arguments if not isinstance(arguments, dict) or arguments[name] not in (None, False)]
    if names:
        notify(f"{owner}: {', '.join(names)} {'is' if len(names) == 1 else 'are'} not supported, and ignored.")
