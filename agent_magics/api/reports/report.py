"""Sums up the checks of a batch, group by group."""

from __future__ import annotations

import functools
import io
import json
import math
import os
import statistics
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent_magics.api.items import cell_text
from agent_magics.api.reports import grouping, intervals, tables
from agent_magics.api.reports.intervals import Estimate
from agent_magics.api.reports.labels import OTHER, Labelling, labellings
from agent_magics.api.reports.sent_columns import with_sent_columns
from agent_magics.core import outcomes
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import UsageError, one_line
from agent_magics.core.files import write_atomically
from agent_magics.core.messages import total_cost
from agent_magics.core.trials import REPEAT
from agent_magics.display import frontend
from agent_magics.display.exports import page
from agent_magics.display.report_figures import report_figure
from agent_magics.display.reports import MOST_FAILURES, Failure, Matrices, ReportView, report_card

if TYPE_CHECKING:
    import pandas

Scores = dict[Hashable, list[float]]
"""By whatever varies independently: the item or, where there is only one item, the repeat."""


class Report:
    """What `ChatResults.report` gives.

    Attributes:
        table: A DataFrame with a row for each group.
        failures: The chats that failed, or didn't pass a check.
        confusion: Under `--expect` of labels, a DataFrame of how often each was answered with each. Otherwise None.
    """

    def __init__(self, logs: Sequence[ChatLog], failures: Any, by: Any, baseline: Any) -> None:
        if not logs:
            raise UsageError("There are no chats to report on.")
        self.failures, self._logs, self._scoring = failures, logs, outcomes.Scoring(logs)
        self._checks = self._scoring.checks
        frame = tables.chat_frame(logs)
        self._by, self._items, self._labellings = grouping.by_columns(frame, by), grouping.items(logs), labellings(logs)
        groups = grouping.groups(frame.table, self._by, logs)
        base = None if baseline is None else _baseline(baseline, self._by, list(groups))
        rows = [self._row(key, members, None if base is None else groups[base]) for key, members in groups.items()]
        self.table: pandas.DataFrame = tables.frame(rows)
        names = {self._free(name): is_pass for name, is_pass in self._checks.items()}
        self.confusion = self._confusion(matrices := self._matrices(groups))
        f1 = [*map(self._f1_column, self._labellings)]
        self._view = ReportView(rows, self._by, names, self._figure_name, base is not None, logs, f1, matrices)
        self._card = report_card(self._view, _shown_failures(logs, [result.log for result in failures]), len(failures))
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
        if any(log.stop_reason == "unmet" for log in self._logs):
            figures["unmet"] = statuses["unmet"]
        row = dict(zip(self._by, key, strict=True))
        row |= {self._figure_name(name): value for name, value in figures.items()}
        for name, is_pass in self._checks.items():
            scores, column = self._scores(logs, name), self._free(name)
            found = (intervals.pass_rate if is_pass else intervals.mean)([*scores.values()]) if scores else Estimate()
            row |= dict(zip((column, f"{column}_low", f"{column}_high"), found, strict=True))
            if base is not None:
                difference = Estimate(0.0) if logs is base else _difference(scores, self._scores(base, name), is_pass)
                row |= dict(zip((f"{column}_diff{end}" for end in ("", "_low", "_high")), difference, strict=True))
        return row | {self._f1_column(labelling): labelling.f1(logs) for labelling in self._labellings}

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

    def _f1_column(self, labelling: Labelling) -> str:
        return self._figure_name(f"f1_{labelling.column}" if self._labellings[1:] else "f1")

    def _matrices(self, groups: Mapping[tuple[Any, ...], Sequence[ChatLog]]) -> Matrices:
        """The counts by the column, the group and the expected label."""
        found: Matrices = {}
        for labelling in self._labellings:
            has_other = any(answer == OTHER for _, answer in labelling.counts(self._logs))
            for key, logs in groups.items():
                found[labelling.column, key] = labelling.matrix(logs, with_other=has_other)
        return found

    def _confusion(self, matrices: Matrices) -> pandas.DataFrame | None:
        if not matrices:
            return None
        names = [*["column"] * bool(self._labellings[1:]), *self._by, "expected"]
        rows = {
            (column, *key, expected)[-len(names) :]: counts
            for (column, key), matrix in matrices.items()
            for expected, counts in matrix.items()
        }
        index = tables.frame([{str(place): one for place, one in enumerate(key)} for key in rows])
        index = index.set_index(list(index.columns)).index
        return tables.frame([*rows.values()]).set_axis(index.set_names(names)).rename_axis(columns="answered")

    @functools.cached_property
    def figure(self) -> Any:
        """The plot, as a matplotlib figure."""
        return report_figure(self._view, with_tables=False)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes the report to a file, and gives its path.

        Args:
            path: Ends in `.html`, or in `.png` or `.pdf`, which hold the tables and the plot but no chats.
        """
        target = Path(path).expanduser()
        if (suffix := target.suffix.lower()) == ".html":
            write_atomically(target, page.around("Report", self._card.html))
        elif suffix in (".png", ".pdf"):
            report_figure(self._view, with_tables=True).savefig(data := io.BytesIO(), format=suffix[1:], dpi=150)
            write_atomically(target, data.getvalue())
        else:
            raise UsageError(f"A report can't be saved as {target.name!r:.60}. End the name in .html, .png or .pdf.")
        return target

    def _ipython_display_(self) -> None:
        if frontend.current_cell() is not self._shown_in:  # the cell that made it has shown it already
            frontend.show(self._card)

    def __repr__(self) -> str:
        return f"<Report on {len(self._logs):,} chats: see its table and its failures>"


def _shown_failures(logs: Sequence[ChatLog], failed: Sequence[ChatLog]) -> list[Failure]:
    """A notebook gets passed on, so a card shows only those columns of its item that were sent or expected."""
    sent = {log.id: log.item for log in with_sent_columns(logs)} if failed else {}
    found = []
    for log in failed[:MOST_FAILURES]:
        item, columns = (
            json.loads(log.item or "{}"),
            [column for _, column in (log.setup.expected if log.setup else ())],
        )
        shown = {name: cell_text(item.get(name)) for name in json.loads(sent.get(log.id) or "{}")}
        found.append(Failure(log, shown, {name: cell_text(item[name]) for name in columns if name in item}))
    return found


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
