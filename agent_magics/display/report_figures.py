"""An experiment's report as a matplotlib figure, for saving and for changing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agent_magics.core import extras
from agent_magics.display.reports import BLUE, MOST_PLOTTED, ReportView

_ROW_INCHES, _INCHES_AROUND, _LETTER_INCHES = 0.32, 0.9, 0.085


def report_figure(view: ReportView, *, with_tables: bool) -> Any:
    """It isn't pyplot's, so making it shows nothing and leaves the current figure alone."""
    extras.require("local", "A report's figure", "matplotlib")
    import matplotlib
    from matplotlib.figure import Figure

    tables = [("", *view.table()), *view.matrices] if with_tables or not view.checks else []
    parts: list[Any] = [*tables[:1], *view.checks, *tables[1:]]
    rows = [min(len(view.rows), MOST_PLOTTED) if isinstance(part, str) else len(part[2]) + 1 for part in parts]
    heights = [count * _ROW_INCHES + _INCHES_AROUND for count in rows]
    width = max([6.5, *(sum(_widths(headings, lines)) * _LETTER_INCHES for _, headings, lines in tables)])
    with matplotlib.rc_context({"text.parse_math": False}):  # a label may hold dollar signs
        figure = Figure((width, sum(heights)), layout="constrained")
        for part, own in zip(
            parts, figure.subfigures(len(parts), squeeze=False, height_ratios=heights).flat, strict=True
        ):
            if isinstance(part, str):
                _plot(own.add_subplot(), view, part)
            else:
                _table(own.add_subplot(), *part)
        if with_tables:
            figure.supxlabel(view.key, fontsize=8, wrap=True)
    return figure


def _plot(axes: Any, view: ReportView, name: str) -> None:
    from matplotlib.ticker import PercentFormatter

    rows = view.rows[:MOST_PLOTTED]
    values, lows, highs = ([row[name + end] for row in rows] for end in ("", "_low", "_high"))
    axes.hlines(range(len(rows)), lows, highs, color=BLUE)
    axes.plot(values, range(len(rows)), "o", color=BLUE, clip_on=False)
    axes.set_yticks(range(len(rows)), view.labels[:MOST_PLOTTED])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_title(name, loc="left", fontweight="bold")
    axes.grid(axis="x", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    if view.checks[name]:
        axes.set_xlim(0, 1)
        axes.xaxis.set_major_formatter(PercentFormatter(1))


def _widths(headings: Sequence[str], lines: Sequence[Sequence[object]]) -> list[int]:
    return [max(len(str(cell)) for cell in column) + 3 for column in zip(headings, *lines, strict=True)]


def _table(axes: Any, title: str, headings: Sequence[str], lines: Sequence[Sequence[object]]) -> None:
    widths = _widths(headings, lines)
    share = min(sum(widths) * _LETTER_INCHES / axes.get_figure().figure.get_figwidth(), 1)
    table = axes.table(lines, colLabels=headings, colWidths=widths, cellLoc="left", edges="B", bbox=(0, 0, share, 1))
    table.auto_set_font_size(False)
    table.set_fontsize(9)
    axes.set_title(title, loc="left", fontsize=10)
    axes.axis("off")
