"""Sums up the checks of a batch, group by group."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agent_magics.api import tables
from agent_magics.api.experiments import intervals
from agent_magics.api.experiments.intervals import Estimate
from agent_magics.chat_log import ChatLog
from agent_magics.display import frontend
from agent_magics.display.reports import report_card
from agent_magics.errors import UsageError, one_line, suggestion
from agent_magics.messages import total_cost
from agent_magics.trials import ERROR, REPEAT

if TYPE_CHECKING:
    import pandas

Scores = dict[Hashable, list[float]]
"""By whatever varies independently: the item or, where there is only one item, the repeat."""


def checks_of(logs: Sequence[ChatLog]) -> dict[str, bool]:
    """Each score that can be summed up, with whether it is a pass. A check that failed on every chat counts as one."""
    found: dict[str, list[Any]] = {}
    for name, value in (score for log in logs for score in log.scores.items()):
        found.setdefault(name, []).append(value)
    checks = {
        name: any(isinstance(one, bool) for one in values) and all(one in (0, 1) for one in values)
        for name, values in found.items()
        if all(isinstance(one, int | float) for one in values)
    }
    scored = sum(bool(log.scores) for log in logs)
    broken = [name.removesuffix(ERROR) for name in found if name.endswith(ERROR) and len(found[name]) == scored]
    return dict.fromkeys((name for name in broken if name + ERROR not in checks), True) | checks


def _has_broken_check(log: ChatLog) -> bool:
    return any(name.endswith(ERROR) and isinstance(value, str) for name, value in log.scores.items())


def has_passed(log: ChatLog, checks: Mapping[str, bool]) -> bool:
    passes = [log.scores[name] for name, is_pass in checks.items() if is_pass and name in log.scores]
    return all(passes) and not (log.has_failed or _has_broken_check(log))


class Report:
    """What `ChatResults.report` gives.

    Attributes:
        table: A DataFrame with a row for each group.
        failures: The chats that failed, or didn't pass a check.
    """

    def __init__(self, logs: Sequence[ChatLog], failures: Any, by: Any, baseline: Any) -> None:
        if not logs:
            raise UsageError("There are no chats to report on.")
        self.failures, self._logs, self._checks = failures, logs, checks_of(logs)
        frame = tables.chat_frame(logs)
        self._by = _by_columns(frame, by)
        groups = _groups(frame.table, self._by, logs)
        base = None if baseline is None else _baseline(baseline, self._by, list(groups))
        rows = [self._row(key, members, None if base is None else groups[base]) for key, members in groups.items()]
        self.table: pandas.DataFrame = tables.frame(rows)
        names = {self._free(name): is_pass for name, is_pass in self._checks.items()}
        is_all_live = not any(usage.origin in ("cached", "replayed") for log in logs for usage in log.usages)
        failed = [result.log for result in failures]
        self._card = report_card(rows, self._by, names, self._figure_name, failed, base is not None, is_all_live)
        frontend.show(self._card)
        self._shown_in = frontend.current_cell()

    def _free(self, name: str) -> str:
        return f"chat_{name}" if name in self._by else name

    def _row(self, key: tuple[Any, ...], logs: Sequence[ChatLog], base: Sequence[ChatLog] | None) -> dict[Any, Any]:
        ran = [log.seconds for log in logs if log.is_finished]
        figures = {
            "n": len(logs),
            "errors": sum(log.has_failed for log in logs),
            "seconds": statistics.fmean(ran) if ran else math.nan,
            "full_cost": total_cost([usage for log in logs for usage in log.usages]),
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
        """A chat that failed, or whose check did, counts as not passed. It has no number, so a mean leaves it out."""
        scores: Scores = {}
        is_one_item = len({self._items[log.id] for log in logs}) == 1
        for place, log in enumerate(logs):
            value = None if log.has_failed else log.scores.get(name)
            if value is not None or (self._checks[name] and (log.has_failed or _has_broken_check(log))):
                unit = self._items[log.id], log.trial.labels.get(REPEAT, place) if is_one_item else None
                scores.setdefault(unit, []).append(float(value or 0))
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
        columns.append(name if name in known else like[0])
    return list(dict.fromkeys(columns))


def _groups(
    table: pandas.DataFrame, by: Sequence[Any], logs: Sequence[ChatLog]
) -> dict[tuple[Any, ...], list[ChatLog]]:
    """In the order in which they first appear. Chats with no value there form a group too."""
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
