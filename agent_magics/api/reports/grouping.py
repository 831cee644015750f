"""Which chats of a batch belong together: those of one version, and those of one item."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from agent_magics.api.reports import tables
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import UsageError, one_line, suggestion
from agent_magics.core.trials import REPEAT

if TYPE_CHECKING:
    import pandas


def by_columns(frame: tables.ChatFrame, by: Any) -> list[Any]:
    if by is None:
        return [column for name, column in frame.varied.items() if name != REPEAT]
    known, columns = list(frame.table.columns), []
    is_several = isinstance(by, Iterable) and not isinstance(by, str)
    names = list(by) if is_several else [by] if by in known else [one.strip() for one in str(by).split(",")]
    for name in names:
        spelt = str(name).replace("-", "_")
        like = [one for one in frame.varied.values() if f".{one}".replace("-", "_").endswith(f".{spelt}")]
        if name not in known and len(like) != 1:
            hint = (
                suggestion(str(name), map(str, known)) or f" The columns are: {one_line(', '.join(map(str, known)))}."
            )
            raise UsageError(f"There is no column {name!r:.60} to report by.{hint}")
        is_figure = name in frame.figures.values()  # "model" means the varied one, where one was varied
        columns.append(like[0] if len(like) == 1 and (is_figure or name not in known) else name)
    return list(dict.fromkeys(columns))


def groups(table: pandas.DataFrame, by: Sequence[Any], logs: Sequence[ChatLog]) -> dict[tuple[Any, ...], list[ChatLog]]:
    """The chats by group, in order of appearance. Chats with no value there form a group too."""
    cells = table[list(by)].astype(object)
    found: dict[tuple[Any, ...], list[ChatLog]] = {}
    for row, log in zip(cells.where(cells.notna(), None).values.tolist(), logs, strict=True):
        found.setdefault(tuple(one if isinstance(one, Hashable) else str(one) for one in row), []).append(log)
    return found


def items(logs: Sequence[ChatLog]) -> dict[str, Hashable]:
    """Each chat's item, by its content and, among equal ones, its turn. So two batches of one table pair up."""
    turns: dict[tuple[Any, str], list[int]] = {}
    for log in sorted(logs, key=lambda log: log.trial.row):
        if log.trial.row not in (rows := turns.setdefault((log.trial.table, log.item), [])):
            rows.append(log.trial.row)
    return {log.id: (log.item, turns[log.trial.table, log.item].index(log.trial.row)) for log in logs}
