"""An experiment's report as a card: a table, a plot of each check with its intervals, and the first failures."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import one_line
from agent_magics.display import cards, html, words
from agent_magics.display.chat_cards import item_cards
from agent_magics.display.code_results import data_url
from agent_magics.display.html import GREY, Card, escape

Row = Mapping[Any, Any]
_MOST_FAILURES, _MOST_PLOTTED, _BLUE = 5, 60, "#3d86e8"
_IF_ANY = {"blocked": "Blocked", "not_run": "Not run"}
_ROW_HEIGHT, _AXIS_WIDTH, _LETTER_WIDTH = 24, 380, 7


def report_card(
    rows: Sequence[Row],
    by: Sequence[Any],
    checks: Mapping[str, bool],
    column_of: Callable[[str], str],
    failures: Sequence[ChatLog],
    has_baseline: bool,
    logs: Sequence[ChatLog],
) -> Card:
    """The report's card. `checks` says which are pass/fail, and `column_of` maps a figure's name to its column."""
    ends = {"": "", "_diff": " vs. baseline"} if has_baseline else {"": ""}
    scores = [(name, end, is_pass) for name, is_pass in checks.items() for end in ends]
    counts = {"n": "Chats", "errors": "Errors"}
    counts |= {name: heading for name, heading in _IF_ANY.items() if any(row[column_of(name)] for row in rows)}
    headings = [*map(str, by), *counts.values(), *(name + ends[end] for name, end, _ in scores)]
    lines = [
        [
            *(one_line(row[column], 60) for column in by),
            *(f"{row[column_of(name)]:,}" for name in counts),
            *(_estimate(row, name + end, is_pass, "+" if end else "") for name, end, is_pass in scores),
            _number(row[column_of("seconds")], False),
            words.amount(row[column_of("full_cost")]),
        ]
        for row in rows
    ]
    table = html.table([*headings, "Seconds a chat", "Full cost"], lines)
    labels = [one_line(", ".join(one_line(row[column], 30) for column in by), 50) or "all" for row in rows]
    plots = "".join(_plot(name, is_pass, labels, rows[:_MOST_PLOTTED]) for name, is_pass in checks.items())
    key = "Each range is a 95% interval." if checks else "No chat has a score. Add --check to the chat's line."
    if any(usage.origin != "live" for log in logs for usage in log.usages):
        key += " Some replies were cached or replayed, which takes no time, so don't compare seconds."
    key += "".join(f" {line}" for line in words.doubts(logs))
    found = _failures(failures)
    inner = f'<div style="{html.SCROLLS}">{table.html}</div>{plots}<div>{html.quiet(key)}</div>{found.html}'
    return Card(html.block(inner), "\n".join(filter(None, [table.text, key, found.text])))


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
        shapes += [] if math.isnan(low) else [f'<path d="M{x(low)} {y}H{x(high)}" stroke="{_BLUE}" stroke-width="2"/>']
        shapes += [] if math.isnan(value) else [f'<circle cx="{x(value)}" cy="{y}" r="4.5" fill="{_BLUE}"/>']
    size = f'width="{left + _AXIS_WIDTH + 40}" height="{bottom + 22}"'
    font = f'font-family="sans-serif" font-size="12" fill="{GREY}"'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>{"".join(shapes)}</svg>'
    address = data_url(svg.encode(errors="replace"), "image/svg+xml")
    description = f"{escape(name)} for each group, with its interval"
    return f'<div><img alt="{description}" src="{address}" style="max-width:100%"></div>'


def _failures(logs: Sequence[ChatLog]) -> Card:
    if not logs:
        return Card("", "")
    line = f"{words.counted(len(logs), 'chat')} failed or didn't pass. Look through them with .failures.widget()."
    folds = []
    for log in logs[:_MOST_FAILURES]:
        gist = escape(one_line(f"{log.label or log.title}: {words.scores(log) or log.detail or log.stop_reason}", 160))
        transcript = [*item_cards(log, with_silent=True), cards.footer_card(log, with_error=True)]
        folds.append(html.fold(gist, Card.joined(transcript).html))
    return Card(f'<div style="margin-top:8px">{html.quiet(line, html.AMBER)}</div>{"".join(folds)}', line)
