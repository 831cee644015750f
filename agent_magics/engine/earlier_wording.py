"""Texts as earlier releases worded and read them.

A replay finds its next step by the text so far, so it must keep theirs. Each function gives what was recorded only
where the live chat differs from it by nothing but that wording or reading.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agent_magics.engine.run import here
from agent_magics.fences import well_formed
from agent_magics.messages import Reply, ToolCall
from agent_magics.redaction import clean
from agent_magics.sandbox.blocks import CodeBlock

if TYPE_CHECKING:
    from agent_magics.recording.wording import Wording

_REFUSALS = ("Error: wrong arguments for ", "Error: the arguments must be one JSON object")


def _recorded() -> Wording | None:
    place = here()
    replay = None if place.lane.fresh or place.lane.has_diverged else place.run.replay
    return replay.wording if replay else None


def _results_of(call: ToolCall) -> Collection[str]:
    wording = _recorded()
    return wording.tool_results.get(call, ()) if wording else ()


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
    wording, earlier = _recorded(), last_message.replace("TERMINATE", "")
    return earlier if wording and earlier in wording.last_summaries.get(last_message, ()) else current


def accepted_fields(reply: Reply) -> dict[str, Any] | None:
    """Of two answers in one sentence, the first used to be taken without asking."""
    wording = _recorded()
    return dict(wording.fields.get(reply.content or "", {})) if wording and reply.usage.origin == "replayed" else None


def blocks(text: str, found: list[CodeBlock]) -> list[CodeBlock]:
    """An oddly fenced block used to be missed, or taken for unclosed."""
    wording = _recorded()
    outcomes = wording.code_outcomes.get(text) if wording and found else None
    if not outcomes or "ran" in outcomes or well_formed(text) == text:
        return found
    return [replace(block, closed=False) for block in found] if "refused" in outcomes else []
