"""Texts as earlier releases worded them. A replay finds its next step by the text so far, so it must keep theirs.

Each function gives the recorded text only where it says what the live one would say in other words.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from agent_magics.engine.run import here
from agent_magics.messages import ToolCall
from agent_magics.redaction import clean

if TYPE_CHECKING:
    from agent_magics.recording.replay import Replay

_REFUSALS = ("Error: wrong arguments for ", "Error: the arguments must be one JSON object")


def _replay() -> Replay | None:
    place = here()
    return None if place.lane.fresh or place.lane.has_diverged else place.run.replay


def _results_of(call: ToolCall) -> Collection[str]:
    replay = _replay()
    return replay.tool_results.get(call, ()) if replay else ()


def tool_result(call: ToolCall, as_str: Callable[[], str]) -> str | None:
    """A result used to be `str(value)`, which abridges a table."""
    recorded = _results_of(call)
    return text if recorded and (text := clean(as_str())) in recorded else None


def refusal(call: ToolCall, *, unless_plain: bool = False) -> str | None:
    """Arguments that are mended now used to be refused. With `unless_plain`, only their JSON can have been at fault."""
    if not (recorded := _results_of(call)):
        return None
    with contextlib.suppress(ValueError, RecursionError):
        if unless_plain and isinstance(json.loads(call.arguments.strip() or "{}"), dict):
            return None
    return next((text for text in recorded if text.startswith(_REFUSALS)), None)


def summary(last_message: str, current: str) -> str:
    """The punctuation around TERMINATE used to stay."""
    replay, earlier = _replay(), last_message.replace("TERMINATE", "")
    return earlier if replay and earlier in replay.last_summaries.get(last_message, ()) else current
