"""Chats as rows."""

from __future__ import annotations

import json
from collections.abc import Container, Mapping, Sequence
from itertools import groupby
from types import NoneType
from typing import TYPE_CHECKING, Any, NamedTuple

from agent_magics.api.items import live_table
from agent_magics.core import outcomes
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import UsageError
from agent_magics.core.messages import paid, total_cost
from agent_magics.core.tables import is_pandas

if TYPE_CHECKING:
    import pandas

Row = dict[str, Any]


def _pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise UsageError("to_dataframe() and report() need pandas. Install it with: pip install pandas") from None
    return pandas


def column_of(values: Sequence[Any]) -> Any:
    """Where pandas' own guess would turn whole numbers into floats, or fail, the type is chosen here."""
    kinds = {type(value) for value in values}
    whole = [value for value in values if type(value) is int]
    is_wide = any(abs(number) >= 2**53 for number in whole)
    dtype: Any = None
    if kinds == {bool, NoneType}:
        dtype = "boolean"
    elif kinds == {int, NoneType} and all(abs(number) < 2**63 for number in whole):
        dtype = "Int64"
    elif is_wide and kinds != {int}:
        dtype = object
    try:
        return _pandas().Series(values, dtype=dtype)
    except (ValueError, TypeError, OverflowError):
        return _pandas().Series(values, dtype=object)


def _columns(rows: Sequence[Mapping[Any, Any]]) -> dict[Any, Any]:
    names = {name: None for row in rows for name in row}
    return {name: column_of([row.get(name) for row in rows]) for name in names}


def frame(rows: Sequence[Row]) -> pandas.DataFrame:
    return _pandas().DataFrame(_columns(rows), range(len(rows)))


def _free(name: str, taken: Container[Any], prefix: str) -> str:
    """No column is lost to another of the same name."""
    while name in taken:
        name = f"{prefix}_{name}"
    return name


def message_rows(log: ChatLog) -> list[Row]:
    rows = []
    for message in log.messages:
        usage = message.reply.usage if message.reply else None
        row = {name: getattr(message, name) for name in ("name", "recipient", "content", "source", "origin", "depth")}
        row |= {name: getattr(usage, name, None) for name in ("model", "prompt_tokens", "completion_tokens", "cost")}
        for name, value in message.fields.items():
            row[_free(name, row, "reply")] = value
        rows.append(row)
    return rows


def _last_fields(log: ChatLog) -> Row:
    return {} if log.has_failed else next(filter(None, (one.fields for one in reversed(log.own_messages))), {})


def figures(log: ChatLog) -> Row:
    """The calls, tokens, cost and time of the chat itself, without its checks."""
    usages = outcomes.own_usages(log)
    is_unanswered = log.is_chat and [message.source for message in log.own_messages] == ["opening"]
    return {
        "summary": None if log.has_failed or is_unanswered else log.summary,
        "stop_reason": log.stop_reason,
        "error": log.detail or None,
        "turns": log.turns,
        "calls": len(paid(usages)),
        "tokens": sum(usage.prompt_tokens + usage.completion_tokens for usage in usages),
        "cost": total_cost(paid(usages)),
    }


def _figure_rows(logs: Sequence[ChatLog]) -> list[Row]:
    checks = [*map(outcomes.checks_log, logs)]
    has_judge = any(own and own.usages for own in checks)
    rows = []
    for log, notes, own in zip(logs, outcomes.notes(logs), checks, strict=True):
        row = figures(log) | {"seconds": log.seconds, "full_cost": total_cost(outcomes.own_usages(log))}
        tools = [call.name for message in log.messages for call in message.tool_calls]
        row |= {"model": ", ".join(outcomes.models(log)) or None, "tools": tools, "note": "; ".join(notes) or None}
        if has_judge:
            row |= {"judge_cost": total_cost(paid(own.usages if own else [])), "judge_seconds": own and own.seconds}
        rows.append(row)
    return rows


def item_frame(logs: Sequence[ChatLog]) -> pandas.DataFrame:
    """The items' columns, with the types and labels of the tables that they came from."""
    pandas, parts = _pandas(), []
    for table, same in groupby(logs, lambda log: log.trial.table):
        own, live = list(same), table and live_table(table)
        rows = [log.trial.row for log in own]
        if is_pandas(live):
            parts.append(live.iloc[rows].copy())
        elif live:
            parts.append(frame([{name: cells[row] for name, cells in live.items()} for row in rows]))
        else:
            parts.append(frame([json.loads(log.item or "{}") for log in own]))
    if len(parts) == 1:
        return parts[0]
    if all(part.dtypes.equals(parts[0].dtypes) for part in parts) and parts:
        return pandas.concat(
            parts, ignore_index=not any(log.trial.table and is_pandas(log.trial.table.live) for log in logs)
        )
    return frame([dict(zip(part.columns, row, strict=True)) for part in parts for row in part.astype(object).values])


def beside_items(logs: Sequence[ChatLog], rows: Sequence[Row], all_logs: Sequence[ChatLog]) -> pandas.DataFrame:
    """Each chat's item, and then its row. With no chats, it has the columns of the items of `all_logs`."""
    table = item_frame(logs) if logs else item_frame(all_logs).iloc[:0].copy()
    for name, column in _columns(rows).items():
        table[_free(name, table.columns, "chat")] = column.set_axis(table.index).array
    return table


class ChatFrame(NamedTuple):
    table: pandas.DataFrame
    varied: dict[str, str]
    scores: dict[str, str]
    figures: dict[str, str]
    """Each of these gives the column that a name has got."""


def chat_frame(logs: Sequence[ChatLog]) -> ChatFrame:
    """The item's columns, then the varied values, the fields of the last structured reply, the scores and figures."""
    table, scoring = item_frame(logs), outcomes.Scoring(logs)
    groups = {
        "varied": _columns([log.trial.labels for log in logs]),
        "fields": _columns([_last_fields(log) for log in logs]),
        "scores": _columns([scoring.scores(log) for log in logs]),
        "figures": _columns(_figure_rows(logs)),
    }
    added: dict[str, Any] = {}
    names: dict[str, dict[str, str]] = {group: {} for group in groups}
    for group in ("fields", "varied", "scores", "figures"):  # a schema's fields are the user's columns too
        for name, column in groups[group].items():
            names[group][name] = free = _free(name, {*table.columns, *added}, "reply" if group == "fields" else "chat")
            added[free] = column
    ours = _pandas().DataFrame({free: added[free] for group in groups for free in names[group].values()})
    whole = _pandas().concat([table.reset_index(drop=True), ours], axis=1).set_axis(table.index)
    return ChatFrame(whole, names["varied"], names["scores"], names["figures"])
