"""Texts as earlier releases worded and read them.

A replay finds its next step by the text so far, so it must keep theirs. Each function gives what was recorded only
where the live chat differs from it by nothing but that wording or reading.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agent_magics.core import tables, value_text
from agent_magics.core.fences import well_formed
from agent_magics.core.messages import PICTURE_NAME, Carried, Message, Reply
from agent_magics.core.parts import Picture, ToolCall
from agent_magics.core.redaction import clean
from agent_magics.runtime.context import RunContext
from agent_magics.sandbox.blocks import CodeBlock

if TYPE_CHECKING:
    from agent_magics.sandbox.inputs import Inputs
    from agent_magics.storage.replay import Replay
    from agent_magics.storage.wording import Wording

_REFUSALS = ("Error: wrong arguments for ", "Error: the arguments must be one JSON object")


def _recorded(context: RunContext) -> Wording | None:
    return context.replay.wording if context.replay else None


def _results_of(context: RunContext, call: ToolCall) -> Collection[str]:
    wording = _recorded(context)
    return wording.tool_results.get(call, ()) if wording else ()


def tool_result(context: RunContext, call: ToolCall, as_str: Callable[[], str]) -> str | None:
    """A result used to be `str(value)`, which abridges a table."""
    recorded = _results_of(context, call)
    return text if recorded and (text := clean(as_str())) in recorded else None


def refusal(context: RunContext, call: ToolCall, *, unless_plain: bool = False) -> str | None:
    """Arguments that are mended now used to be refused. With `unless_plain`, only their JSON can have been at fault."""
    if not (recorded := _results_of(context, call)):
        return None
    with contextlib.suppress(ValueError, RecursionError):
        if unless_plain and isinstance(json.loads(call.arguments.strip() or "{}"), dict):
            return None
    return next((text for text in recorded if text.startswith(_REFUSALS)), None)


def summary(context: RunContext, last_message: str, current: str) -> str:
    """The punctuation around TERMINATE used to stay."""
    wording, earlier = _recorded(context), last_message.replace("TERMINATE", "")
    return earlier if wording and earlier in wording.last_summaries.get(last_message, ()) else current


def accepted_fields(context: RunContext, reply: Reply) -> dict[str, Any] | None:
    """Of two answers in one sentence, the first used to be taken without asking."""
    wording = _recorded(context)
    return dict(wording.fields.get(reply.content or "", {})) if wording and reply.usage.origin == "replayed" else None


def blocks(context: RunContext, text: str, found: list[CodeBlock]) -> list[CodeBlock]:
    """An oddly fenced block used to be missed, or taken for unclosed."""
    wording = _recorded(context)
    outcomes = wording.code_outcomes.get(text) if wording and found else None
    if not outcomes or "ran" in outcomes or well_formed(text) == text:
        return found
    return [replace(block, closed=False) for block in found] if "refused" in outcomes else []


def with_attached(
    context: RunContext, opening: Message, pictures: Sequence[Picture], carried: Sequence[Carried]
) -> Message:
    """Attached pictures used to go without their names."""
    current, wording = opening.with_added(pictures, carried), _recorded(context)
    if not (wording and pictures) or wording.holds(current.content or ""):
        return current
    earlier = opening.with_added(pictures, [one for one in carried if one.source != PICTURE_NAME])
    is_recorded = all(map(wording.holds, [earlier.content or "", *(one.fingerprint for one in pictures)]))
    return earlier if is_recorded else current


def table_text(replay: Replay | None, value: Any, current: str) -> str:
    """A table used to be inserted without its index, if that held whole numbers and had no name."""
    if not (replay and tables.is_pandas(value) and value.index.dtype.kind == "i") or replay.wording.holds(current):
        return current
    earlier = value_text.pandas_csv(value, with_index=False)
    return earlier if replay.wording.holds(earlier, in_format_1=True) else current


def fingerprints(context: RunContext, inputs: Inputs) -> Mapping[str, str]:
    """A large or polars table used to be known by all of its text, which is slow to make."""
    marks, wording = inputs.fingerprints, _recorded(context)
    for name, shared in inputs.shared.items() if wording else ():
        key = f"--share {name}"
        if wording and shared.is_hashed_in_columns and wording.has_text_fingerprint(key):
            marks = {**marks, key: shared.text_fingerprint}
    return marks
