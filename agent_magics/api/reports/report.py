"""Sums up the checks of a batch, group by group."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agent_magics.api.reports import intervals, tables
from agent_magics.api.reports.intervals import Estimate
from agent_magics.core import outcomes
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import UsageError, one_line, suggestion
from agent_magics.core.messages import total_cost
from agent_magics.core.trials import REPEAT
from agent_magics.display import frontend
from agent_magics.display.reports import report_card

if TYPE_CHECKING:
    import pandas

Scores = dict[Hashable, list[float]]
"""By whatever varies independently: the item or, where there is only one item, the repeat."""


class Report:
    """What `ChatResults.report` gives.

    Attributes:
        table: A DataFrame with a row for each group.
        failures: The chats that failed, or didn't pass a check.
    """

    def __init__(self, logs: Sequence[ChatLog], failures: Any, by: Any, baseline: Any) -> None:
        if not logs:
            raise UsageError("There are no chats to report on.")
        self.failures, self._logs, self._scoring = failures, logs, outcomes.Scoring(logs)
        self._checks = self._scoring.checks
        frame = tables.chat_frame(logs)
        self._by = _by_columns(frame, by)
        groups = _groups(frame.table, self._by, logs)
        base = None if baseline is None else _baseline(baseline, self._by, list(groups))
        rows = [self._row(key, members, None if base is None else groups[base]) for key, members in groups.items()]
        self.table: pandas.DataFrame = tables.frame(rows)
        names = {self._free(name): is_pass for name, is_pass in self._checks.items()}
        failed = [result.log for result in failures]
        self._card = report_card(rows, self._by, names, self._figure_name, failed, base is not None, logs)
        frontend.show(self._card)
        self._shown_in = frontend.current_cell()

    def _free(self, name: str) -> str:
        return f"chat_{name}" if name in self._by else name

    def _row(self, key: tuple[Any, ...], logs: Sequence[ChatLog], base: Sequence[ChatLog] | None) -> dict[Any, Any]:
        ran = [log.seconds for log in logs if log.is_finished]
        statuses = outcomes.count_statuses(logs)
        figures = {
            "n": len(logs) - statuses["not run"],
            "errors": statuses["failed"],
            "blocked": statuses["blocked"],
            "not_run": statuses["not run"],
            "seconds": statistics.fmean(ran) if ran else math.nan,
            "full_cost": total_cost([usage for log in logs for usage in outcomes.own_usages(log)]),
        }
        row = dict(zip(self._by, key, strict=True))
        row |= {self._figure_name(name): value for name, value in figures.items()}
        for name, is_pass in self._checks.items():
            scores, column = self._scores(logs, name), self._free(name)
            found = (intervals.pass_rate if is_pass else intervals.mean)([*scores.values()]) if scores else Estimate()
            row |= dict(zip((column, f"{column}_low", f"{column}_high"), found, strict=True))
            if base is not None:
                difference = Estimate(0.0) if logs is base else _difference(scores, self._scores(base, name), is_pass)
                row |= dict(zip((f"{column}_diff{end}" for end in ("", "_low", "_high")), difference, strict=True))
        return row

    def _figure_name(self, name: str) -> str:
        return f"chat_{name}" if name in (*self._by, *self._checks) else name

    def _scores(self, logs: Sequence[ChatLog], name: str) -> Scores:
        scores: Scores = {}
        is_one_item = len({self._items[log.id] for log in logs}) == 1
        for place, log in enumerate(logs):
            if (value := self._scoring.scores(log).get(name)) is not None:
                unit = self._items[log.id], log.trial.labels.get(REPEAT, place) if is_one_item else None
                scores.setdefault(unit, []).append(float(value))
        return scores

    @functools.cached_property
    def _items(self) -> dict[str, Hashable]:
        """An item is known by its content and, among equal ones, its turn. So two batches of one table pair up."""
        turns: dict[tuple[Any, str], list[int]] = {}
        for log in sorted(self._logs, key=lambda log: log.trial.row):
            if log.trial.row not in (rows := turns.setdefault((log.trial.table, log.item), [])):
                rows.append(log.trial.row)
        return {log.id: (log.item, turns[log.trial.table, log.item].index(log.trial.row)) for log in self._logs}

    def _ipython_display_(self) -> None:
        if frontend.current_cell() is not self._shown_in:  # the cell that made it has shown it already
            frontend.show(self._card)

    def __repr__(self) -> str:
        return f"<Report on {len(self._logs):,} chats: see its table and its failures>"


def _by_columns(frame: tables.ChatFrame, by: Any) -> list[Any]:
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


def _groups(
    table: pandas.DataFrame, by: Sequence[Any], logs: Sequence[ChatLog]
) -> dict[tuple[Any, ...], list[ChatLog]]:
    """The chats by group, in order of appearance. Chats with no value there form a group too."""
    cells = table[list(by)].astype(object)
    groups: dict[tuple[Any, ...], list[ChatLog]] = {}
    for row, log in zip(cells.where(cells.notna(), None).values.tolist(), logs, strict=True):
        groups.setdefault(tuple(one if isinstance(one, Hashable) else str(one) for one in row), []).append(log)
    return groups


def _baseline(given: Any, by: Sequence[Any], keys: Sequence[tuple[Any, ...]]) -> tuple[Any, ...]:
    if not by:
        raise UsageError("A baseline is one of several groups. Vary something, or name a column with by=.")
    if isinstance(given, Mapping):
        given = [next((given[name] for name in given if f".{column}".endswith(f".{name}")), None) for column in by]
    if (key := tuple(given) if isinstance(given, list | tuple) else (given,)) not in keys:
        choices = one_line(", ".join(repr(one[0] if len(one) == 1 else one) for one in keys))
        raise UsageError(f"The baseline must be one of the groups, which are: {choices}.")
    return key


def _difference(scores: Scores, base: Scores, is_pass: bool) -> Estimate:
    pairs = [statistics.fmean(own) - statistics.fmean(base[unit]) for unit, own in scores.items() if unit in base]
    return intervals.paired_difference(pairs, of_passes=is_pass) if pairs else Estimate()
