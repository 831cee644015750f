"""An experiment's report as a card: a table, a plot of each check with its intervals, and the first failures."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import one_line
from agent_magics.display import cards, html, words
from agent_magics.display.chat_cards import item_cards
from agent_magics.display.code_results import data_url
from agent_magics.display.html import GREY, Card, escape

Row = Mapping[Any, Any]
Matrices = dict[tuple[str, tuple[Any, ...]], dict[str, dict[str, int]]]
"""By the column and the group, then the expected label and then the given one, a count."""
MOST_FAILURES, MOST_PLOTTED, _MOST_MATRICES, BLUE = 5, 60, 6, "#3d86e8"
_IF_ANY = {"blocked": "Blocked", "unmet": "Unmet", "not_run": "Not run"}
_ROW_HEIGHT, _AXIS_WIDTH, _LETTER_WIDTH = 24, 380, 7


class Failure(NamedTuple):
    log: ChatLog
    item: Mapping[str, str]
    expected: Mapping[str, str]


@dataclass(frozen=True)
class ReportView:
    """A report's figures, in the words that its card and its saved forms share."""

    rows: Sequence[Row]
    by: Sequence[Any]
    checks: Mapping[str, bool]
    """Each check, and whether it is pass/fail."""
    column_of: Callable[[str], str]
    """Maps a figure's name to its column."""
    has_baseline: bool
    logs: Sequence[ChatLog]
    f1_columns: Sequence[str]
    counts: Matrices

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The headings and the lines."""
        rows, column_of = self.rows, self.column_of
        ends = {"": "", "_diff": " vs. baseline"} if self.has_baseline else {"": ""}
        scores = [(name, end, is_pass) for name, is_pass in self.checks.items() for end in ends]
        counts = {"n": "Chats", "errors": "Errors"}
        counts |= {name: heading for name, heading in _IF_ANY.items() if any(row.get(column_of(name)) for row in rows)}
        headings = [*map(str, self.by), *counts.values(), *(name + ends[end] for name, end, _ in scores)]
        lines = [
            [
                *(one_line(row[column], 60) for column in self.by),
                *(f"{row[column_of(name)]:,}" for name in counts),
                *(_estimate(row, name + end, is_pass, "+" if end else "") for name, end, is_pass in scores),
                *(_number(round(row[column], 2), False) for column in self.f1_columns),
                _number(row[column_of("seconds")], False),
                words.amount(row[column_of("full_cost")]),
            ]
            for row in rows
        ]
        return [
            *headings,
            *(name.replace("f1", "F1", 1) for name in self.f1_columns),
            "Seconds a chat",
            "Full cost",
        ], lines

    @property
    def labels(self) -> list[str]:
        return [_label([row[column] for column in self.by]) for row in self.rows]

    @property
    def matrices(self) -> list[tuple[str, list[str], list[list[Any]]]]:
        """The first confusion matrices, each with its title, its headings and its lines."""
        return [
            (
                f"What was answered for each {column}" + f" ({_label(key)})" * bool(key),
                ["Expected", *next(iter(matrix.values()))],
                [[expected, *counts.values()] for expected, counts in matrix.items()],
            )
            for (column, key), matrix in list(self.counts.items())[:_MOST_MATRICES]
        ]

    @property
    def key(self) -> str:
        key = "Each range is a 95% interval." if self.checks else "No chat has a score. Add --check to the chat's line."
        if any(usage.origin != "live" for log in self.logs for usage in log.usages):
            key += " Some replies were cached or replayed, which takes no time, so don't compare seconds."
        if len(self.counts) > _MOST_MATRICES:
            key += " The other groups' matrices are in .confusion."
        return key + "".join(f" {line}" for line in words.doubts(self.logs))


def _label(values: Sequence[Any]) -> str:
    return one_line(", ".join(one_line(value, 30) for value in values), 50) or "all"


def report_card(view: ReportView, failures: Sequence[Failure], failure_count: int) -> Card:
    table, found = html.table(*view.table()), _failures(failures, failure_count)
    plots = "".join(
        _plot(name, is_pass, view.labels, view.rows[:MOST_PLOTTED]) for name, is_pass in view.checks.items()
    )
    matrices = [(title, html.table(headings, lines)) for title, headings, lines in view.matrices]
    beside = "".join(
        f'<div style="{html.SCROLLS};display:inline-block;margin-right:24px">{html.quiet(title)}{card.html}</div>'
        for title, card in matrices
    )
    inner = (
        f'<div style="{html.SCROLLS}">{table.html}</div>{plots}{beside}<div>{html.quiet(view.key)}</div>{found.html}'
    )
    texts = [table.text, *(f"{html.printable(title)}\n{card.text}" for title, card in matrices), view.key, found.text]
    return Card(html.block(inner), "\n".join(filter(None, texts)))


def _number(value: float, is_share: bool, sign: str = "") -> str:
    if math.isnan(value):
        return ""
    return f"{value:{sign}.0%}" if is_share else f"{value:{sign},.{3 if abs(value) < 1000 else 12}g}"


def _estimate(row: Row, name: str, is_pass: bool, sign: str) -> str:
    value, low, high = (_number(row[name + end], is_pass, sign) for end in ("", "_low", "_high"))
    return f"{value} ({low} to {high})" if low else "baseline" if sign and not row[name] else value


def _plot(name: str, is_pass: bool, labels: Sequence[str], rows: Sequence[Row]) -> str:
    """Plots one check as an SVG in an <img>, which needs no library and shows in an untrusted notebook too."""
    points = [[row[name + end] for end in ("", "_low", "_high")] for row in rows]
    if not (known := [number for point in points for number in point if not math.isnan(number)]):
        return ""
    least, most = (
        (0, 1) if is_pass else (min(known), max(known)) if min(known) < max(known) else (known[0] - 1, known[0] + 1)
    )
    left = _LETTER_WIDTH * max(sum(1 + (ord(char) > 0x2E7F) for char in label) for label in labels) + 24
    bottom = _ROW_HEIGHT * (len(points) + 1) + 6

    def x(number: float) -> str:
        return f"{left + (number - least) / (most - least) * _AXIS_WIDTH:.1f}"

    shapes = [f'<text x="{left}" y="16" font-weight="bold">{escape(name)}</text>']
    for tick in (least + (most - least) * step / 4 for step in range(5)):
        shapes.append(f'<path d="M{x(tick)} {_ROW_HEIGHT}V{bottom}" stroke="{GREY}" opacity="0.3"/>')
        shapes.append(f'<text x="{x(tick)}" y="{bottom + 14}" text-anchor="middle">{_number(tick, is_pass)}</text>')
    for place, (label, (value, low, high)) in enumerate(zip(labels, points, strict=False)):
        y = _ROW_HEIGHT * (place + 1) + 14
        shapes.append(f'<text x="{left - 12}" y="{y + 4}" text-anchor="end">{escape(label)}</text>')
        shapes += [] if math.isnan(low) else [f'<path d="M{x(low)} {y}H{x(high)}" stroke="{BLUE}" stroke-width="2"/>']
        shapes += [] if math.isnan(value) else [f'<circle cx="{x(value)}" cy="{y}" r="4.5" fill="{BLUE}"/>']
    size = f'width="{left + _AXIS_WIDTH + 40}" height="{bottom + 22}"'
    font = f'font-family="sans-serif" font-size="12" fill="{GREY}"'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>{"".join(shapes)}</svg>'
    address = data_url(svg.encode(errors="replace"), "image/svg+xml")
    description = f"{escape(name)} for each group, with its interval"
    return f'<div><img alt="{description}" src="{address}" style="max-width:100%"></div>'


def _failures(failures: Sequence[Failure], count: int) -> Card:
    if not failures:
        return Card("", "")
    line = f"{words.counted(count, 'chat')} failed or didn't pass. Look through them with .failures.widget()."
    folds = []
    for log, item, expected in failures:
        wanted = f" · expected {one_line(', '.join(expected.values()), 60)}" if expected else ""
        gist = one_line(f"{log.label or log.title}: {words.scores(log) or log.detail or log.stop_reason}", 160) + wanted
        facts = [*item.items(), *((f"expected {column}", value) for column, value in expected.items())]
        listed = "".join(f"<div>{html.quiet(f'{name}: ')}{escape(one_line(value, 500))}</div>" for name, value in facts)
        transcript = [*item_cards(log, with_silent=True), cards.footer_card(log, with_error=True)]
        folds.append(html.fold(escape(gist), listed + Card.joined(transcript).html))
    return Card(f'<div style="margin-top:8px">{html.quiet(line, html.AMBER)}</div>{"".join(folds)}', line)
