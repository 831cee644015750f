"""Chats as rows."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agent_magics.chat_log import ChatLog
from agent_magics.errors import UsageError
from agent_magics.messages import paid, total_cost

if TYPE_CHECKING:
    import pandas

Row = dict[str, Any]


def frame(rows: Sequence[Row]) -> pandas.DataFrame:
    try:
        import pandas
    except ImportError:
        raise UsageError("to_dataframe() needs pandas. Install it with: pip install pandas") from None
    return pandas.DataFrame(rows)


def _joined(row: Row, more: Mapping[str, Any], prefix: str) -> Row:
    """No column is lost to another of the same name."""
    for name, value in more.items():
        while name in row:
            name = f"{prefix}_{name}"
        row[name] = value
    return row


def _fields(metadata: Row) -> Row:
    return {} if metadata.keys() == {"raw"} else metadata


def message_rows(log: ChatLog) -> list[Row]:
    rows = []
    for message in log.messages:
        usage = message.reply.usage if message.reply else None
        row = {name: getattr(message, name) for name in ("name", "recipient", "content", "source", "origin", "depth")}
        row |= {name: getattr(usage, name, None) for name in ("model", "prompt_tokens", "completion_tokens", "cost")}
        rows.append(_joined(row, _fields(message.metadata), "reply"))
    return rows


def _last_fields(log: ChatLog) -> Row:
    structured = (_fields(message.metadata) for message in reversed(log.messages) if message.depth == log.depth)
    return next(filter(None, structured), {})


def figures(log: ChatLog) -> Row:
    usages = log.usages
    return {
        "summary": log.summary,
        "stop_reason": log.stop_reason,
        "error": log.detail or None,
        "turns": log.turns,
        "calls": len(paid(usages)),
        "tokens": sum(usage.prompt_tokens + usage.completion_tokens for usage in usages),
        "cost": total_cost(paid(usages)),
    }


def chat_frame(logs: Sequence[ChatLog], table: Any) -> pandas.DataFrame:
    """The item's columns, then the fields of the last structured reply, then the figures."""
    is_whole = table is not None and len(table) == len(logs)
    items = table.to_dict("records") if is_whole else [json.loads(log.item or "{}") for log in logs]
    replies = [_last_fields(log) for log in logs]
    blank = {name: None for fields in replies for name in fields}  # so that a failed row's columns line up
    rows = [
        _joined(_joined(item, blank | fields, "reply"), figures(log), "chat")
        for item, fields, log in zip(items, replies, logs, strict=True)
    ]
    return frame(rows).set_axis(table.index) if is_whole else frame(rows)
