"""Brings the keys of formats 1 and 2 up to format 3.

Those formats stored a call's key as the model read it. This finds the package's sentences of that time in each key,
and puts in their place the facts that `HistoryItem.key` gives today.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from agent_magics.core import limits
from agent_magics.core.chat_log import CallRecord, ChatLog
from agent_magics.core.history import code_key, with_content
from agent_magics.core.json_text import as_data
from agent_magics.core.parts import ToolResult
from agent_magics.core.text_deltas import TextSeries
from agent_magics.storage.replay import end_digest, key_parts

_REPORT = re.compile(
    r"exitcode: (-?\d+) \(execution \w+\)\nCode output:(.*?)(\n\nThe user changed the code before running it\..*)?",
    re.S,
)
_EDITED_CALL = re.compile(r"The user changed the arguments to (.*?)\. The result:\n(.*)", re.S)
# Each sentence's pattern, and its key.
_RESULTS = {
    r"Error: (wrong arguments for|the arguments must be one|there is no tool|the chat has been passed) .*": "(refused)",
    r"Error: ValidationError: .*": "(invalid)",
    r"Error: this call was cut short, .*": "(cut short)",
    r"The user declined this call, so it was not run\.(?: They said: )?(.*)": r"(declined)\1",
    r"[^\n]{1,200} has passed the conversation to ([^\n]*)\.": r"(handoff)\1",
}
_TEXTS = {
    r"That doesn't fit the schema: .*": "(correction)",
    r"Judge the conversation between .*?\n<transcript>\n(.*)\n</transcript>\nGive your reason [^\n]*": r"\1",
    r"These are the members of this group:\n(.*)": r"\1",
    r"\(You are ([^\n]*), and this has been passed to you\. Answer it\.\)": r"(handoff)\1",
    r"\(.* has passed the conversation to ([^\n]*)\.\)": r"(handoff)\1",
    r"\(A message was withheld here\.\)": "(withheld)",
}
_SIGNS = re.compile("tool_responses|exitcode: |fit the schema|<transcript>|members of this|passed t|withheld here")


def upgrade(recordings: Sequence[tuple[str, Sequence[ChatLog]]]) -> None:
    """Takes each recording's day and chats, and changes the chats."""
    logs = [(day, one) for day, logs in recordings for log in logs for one in log.with_nested()]
    records = [step for _, log in logs for step in log.steps if isinstance(step, CallRecord)]
    # Keys are stored as changes to each other, and spelling them all out takes quadratic time.
    is_feasible = sum(record.key.length for record in records) <= limits.UNPACKED_CHARS
    if not (is_feasible and any(_SIGNS.search(record.key.add) for record in records)):
        return
    series, known = TextSeries(), dict[str, str]()
    for day, log in logs:
        log.steps = [_upgraded(one, day, series, known) if isinstance(one, CallRecord) else one for one in log.steps]


def _upgraded(record: CallRecord, day: str, series: TextSeries, known: dict[str, str]) -> CallRecord:
    if isinstance(result := record.outcome, ToolResult):
        return replace(record, outcome=replace(result, key=_reworded(result.content, _RESULTS) or ""))
    if not (record.key.is_whole and _SIGNS.search(text := record.key.text())):
        return record
    head, keys = text.partition(',"messages":[')[0], []
    for item in key_parts(text)["messages"]:
        old = json.dumps(item, ensure_ascii=False, separators=(",", ":"))
        keys.append(known.get(old) or known.setdefault(old, _item_key(item) or old))
    if not keys:
        return record
    key = series.add((record.agent, record.kind), f'{head},"messages":[{",".join(keys)}]}}', keys[0])
    return replace(record, key=key, key_end=end_digest(head + keys[-1], day))


def _item_key(item: Any) -> str | None:
    """None for an item that holds none of our wording. One that a program gave starts with its role."""
    if not (isinstance(item, dict) and isinstance(content := item.get("content"), str)):
        return None
    is_ours = next(iter(item)) == "content"
    match item.get("tool_responses") if is_ours else None:
        case [*results] if all(isinstance(one, dict) and isinstance(one.get("content"), str) for one in results):
            texts = [one["content"] for one in results]
            return with_content(
                item, "\n\n".join(map(_result_key, texts)) if "\n\n".join(texts) == content else content
            )
    if is_ours and (report := _REPORT.fullmatch(content)):
        return with_content(item, code_key(int(report[1]), report[2]))
    key = _reworded(content, _TEXTS)
    return None if key is None else with_content(item, key)


def _result_key(content: str) -> str:
    edited = _EDITED_CALL.fullmatch(content)
    arguments, content = (f"{edited[1]}\n", edited[2]) if edited else ("", content)
    return arguments + (_reworded(content, _RESULTS) or as_data(content))


def _reworded(text: str, keys: dict[str, str]) -> str | None:
    return next((found.expand(key) for old, key in keys.items() if (found := re.fullmatch(old, text, re.S))), None)
