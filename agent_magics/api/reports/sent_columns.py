"""A notebook gets passed on, so its recording holds only those columns of a batch's items that its chats were sent."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from agent_magics.api.items import cell_text, item_table, live_table
from agent_magics.core import tables
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.json_text import users_json
from agent_magics.core.trials import ItemTable
from agent_magics.storage.replay import key_parts


def with_sent_columns(logs: Sequence[ChatLog]) -> Sequence[ChatLog]:
    """Copies, where anything must be left out."""
    if not any(log.item for log in _with_nested(logs)):
        return logs
    copies = [log.copy(log.parent) for log in logs]
    batches: dict[ItemTable | None, list[ChatLog]] = {}
    for log in _with_nested(copies):
        batches.setdefault(log.trial.table, []).extend([log] if log.item else [])
    for table, rows in batches.items():
        _leave_out_unsent(rows, table)
    return copies


def _with_nested(logs: Sequence[ChatLog]) -> Iterator[ChatLog]:
    return (one for log in logs for one in log.with_nested())


def _leave_out_unsent(rows: Sequence[ChatLog], table: ItemTable | None) -> None:
    items = [json.loads(log.item) for log in rows]
    started = [(item, _sent(log)) for item, log in zip(items, rows, strict=True) if log.steps]
    columns = {column for item, _ in started for column in item}
    kept = {one for one in columns if _was_sent([(cell_text(item.get(one)), sent) for item, sent in started])}
    live = table and live_table(table)
    has_named_rows = tables.is_pandas(live) and live.index.dtype.kind not in "iu"  # type: ignore[union-attr]
    shorter = None if live is None else item_table(_only(live, kept, has_named_rows))
    for log, item in zip(rows, items, strict=True):
        log.item = users_json({column: value for column, value in item.items() if column in kept})
        if has_named_rows and log.label.startswith(name := f"Row {live.index[log.trial.row]}"):  # type: ignore[union-attr]
            log.label = f"Row {log.trial.row}{log.label[len(name) :]}"
        log.trial = replace(log.trial, table=shorter)


def _sent(log: ChatLog) -> str:
    """The text that may have come from the chat's item: its opening, its answers and the system messages."""
    asked = {one.agent: one.key for one in log.call_records if one.kind == "reply" and one.key.is_whole}
    systems = (str(key_parts(key.text()).get("system")) for key in asked.values())
    openings = (message.content or "" for message in log.own_messages[:1])
    return "\n".join([*openings, *systems, *(answer.text for answer in log.answers)])


def _was_sent(cells: Sequence[tuple[str, str]]) -> bool:
    """Given each chat's value and what it was sent. A value that all chats were sent, as in a list of the possible
    answers, shows nothing: it must stand more often in its own chat than in the next."""
    signs = [own.count(value) > other.count(value) for (value, own), (its, other) in pairwise(cells) if value != its]
    return all(value in sent for value, sent in cells) and 2 * sum(signs) >= len(signs)


def _only(live: Any, columns: set[str], has_named_rows: bool) -> Any:
    if not tables.is_pandas(live):
        return {label: cells for label, cells in live.items() if str(label) in columns}
    shorter = live.loc[:, [str(label) in columns for label in live.columns]]
    return shorter.reset_index(drop=True) if has_named_rows else shorter
