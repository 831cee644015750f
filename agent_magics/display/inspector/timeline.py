"""A chat's calls in the order in which they began, with their time, tokens and cost."""

from __future__ import annotations

from collections.abc import Iterator

from agent_magics.core.chat_log import CallRecord, ChatLog
from agent_magics.core.messages import Reply
from agent_magics.core.parts import ToolResult
from agent_magics.display import html, words
from agent_magics.display.html import CELL, escape

_DEEDS = {
    "reply": "model call",
    "summary": "summary",
    "speaker": "choice of speaker",
    "discarded": "model call, taken back",
    "code": "code",
    "answer": "your answer",
    "approval": "your approval",
    "tool": "tool",
    "guard": "guard",
    "service": "request",
    "side_call": "model call",
}


def timeline(log: ChatLog) -> str:
    """The timeline as an HTML table. A fork shows only its own calls."""
    steps = log.all_steps(with_inherited=False)
    calls = [step for step in steps if isinstance(step, CallRecord) and step.kind in _DEEDS]
    calls.sort(key=lambda call: call.started)
    if not calls:
        return html.block(html.quiet("This chat made no calls."))
    starts = list(_starts(calls))
    whole = max(start + call.seconds for start, call in zip(starts, calls, strict=True))
    managers = _unnamed_managers(log)
    rows = [
        _row(call, "the group" if call.agent in managers else call.agent, start, whole)
        for start, call in zip(starts, calls, strict=True)
    ]
    total = ["<b>In all</b>", "", "", f"{whole:.2f} s", *_figures([call.outcome for call in calls])]
    headings = ["Agent", "Call", "When", "Time", "Tokens in", "Tokens out", "Cost"]
    body = "".join(_cells(row, "td") for row in (*rows, total))
    note = "" if calls[0].started else html.quiet("This recording is from before times were stored.")
    return html.block(
        f'<div style="{html.SCROLLS}"><table style="{html.TABLE}">{_cells(headings, "th")}{body}</table></div>{note}'
    )


def _unnamed_managers(log: ChatLog) -> set[str]:
    """The default names of the managers of its groups, which the person never chose."""
    setups = [one.setup for one in log.with_nested() if one.setup]
    groups = [setup for setup in setups if setup.kind != "pair"]
    managers = {name for setup in groups for name in (setup.sender, setup.recipient)} & {"chat_manager", "host"}
    return managers - {name for setup in groups for name in setup.members}


def _starts(calls: list[CallRecord]) -> Iterator[float]:
    """Each call's start on the timeline, leaving out long idle gaps, such as the one before a chat was resumed."""
    skipped = busy_until = calls[0].started
    for call in calls:
        skipped += gap if (gap := call.started - busy_until) > 10 else 0
        busy_until = max(busy_until, call.started + call.seconds)
        yield call.started - skipped


def _row(call: CallRecord, agent: str, start: float, whole: float) -> list[str]:
    start, length = (start / whole, call.seconds / whole) if whole else (0, 0)
    outcome = call.outcome
    deed = f"tool {outcome.name}" if isinstance(outcome, ToolResult) and call.kind == "tool" else _DEEDS[call.kind]
    if isinstance(outcome, Reply):
        deed += f" ({outcome.usage.model}{'' if outcome.usage.origin == 'live' else f', {outcome.usage.origin}'})"
    style = f"margin-left:{start:.1%};width:{length:.1%};min-width:2px;background-color:{html.colour(agent)}"
    bar = f'<div style="width:200px"><div style="{style};height:10px;border-radius:2px"></div></div>'
    return [html.speaker(agent), escape(deed), bar, f"{call.seconds:.2f} s", *_figures([outcome])]


def _figures(outcomes: list[object]) -> list[str]:
    if not (usages := [outcome.usage for outcome in outcomes if isinstance(outcome, Reply)]):
        return ["", "", ""]
    tokens = sum(usage.prompt_tokens for usage in usages), sum(usage.completion_tokens for usage in usages)
    return [*(f"{count:,}" for count in tokens), words.dollars(usages)]


def _cells(cells: list[str], tag: str) -> str:
    row = ""
    for place, cell in enumerate(cells):
        row += f'<{tag} style="{CELL};white-space:nowrap;text-align:{"left" if place < 3 else "right"}">{cell}</{tag}>'
    return f"<tr>{row}</tr>"
