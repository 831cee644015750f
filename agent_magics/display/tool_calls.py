"""Tool calls and their results, as HTML."""

from __future__ import annotations

import json

from agent_magics.core.errors import one_line
from agent_magics.core.json_text import decode_arguments
from agent_magics.core.parts import DECLINED, File, Passage, ToolCall, ToolResult, pictures_in
from agent_magics.display import changes, html, words
from agent_magics.display.code_results import new_files
from agent_magics.display.html import AMBER, GREEN, GREY, RED, escape

GIST = 100
_SHRINKS = "min-width:0;overflow:hidden;text-overflow:ellipsis"


def arguments(text: str) -> str:
    """A call's arguments for a person to read: one to a line, and texts without JSON's escapes.

    A text's further lines are indented, so that none can pass for another argument.
    """
    return "\n".join(line.replace("\n", "\n    ") for line in _each_argument(text))


def _each_argument(text: str) -> list[str]:
    try:
        decoded = decode_arguments(text)
    except ValueError:
        return [text]
    lines = []
    for name, value in decoded.items():
        is_plain = isinstance(value, str) and value.replace("\n", "").isprintable()
        shown = f'"{value}"' if is_plain else _with_escapes(json.dumps(value, ensure_ascii=False))
        lines.append(f"{_with_escapes(name)}: {shown}")
    return lines


def _with_escapes(text: str) -> str:
    """Spells out what can't be seen, such as a mark that reverses the direction of writing."""
    return "".join(letter if letter.isprintable() else json.dumps(letter)[1:-1] for letter in text)


def call_alone(call: ToolCall) -> str:
    text = arguments(call.arguments)
    return html.fold(f"Calls <b>{escape(call.name)}</b> {escape(one_line(text, GIST))}", html.pre(text))


def result_alone(result: ToolResult) -> str:
    name, note = (
        f"<b>{escape(result.name)}</b>",
        f"<div>{html.quiet(result.note)}</div>" if result.note not in ("", DECLINED) else "",
    )
    if result.handoff:
        return _handoff(result.handoff) + note
    if result.passages:
        return f"<div>{html.quiet(f'{result.name} found:')}</div>{note}{_passages(result)}"
    outcome = words.how_it_went(result)
    outcome = f'<b style="{html.ink(RED)}">{outcome}:</b>' if result.is_error else outcome
    returned = html.fold(f"{name} {outcome} {escape(one_line(result.content, GIST))}", html.pre(result.content))
    return returned + _made(result) + note


def line(
    call: ToolCall, result: ToolResult | None, seconds: float | None, reasoning: str = "", *, is_ours: bool = True
) -> str:
    """A finished call in one line, which unfolds to its arguments and its whole result."""
    given = (result and result.arguments) or call.arguments
    mark, tone, outcome = _outcome(result) if result or is_ours else ("→", GREY, "")
    note = result.note if result and result.note != DECLINED else ""
    cells = [
        (f'<span role="img" aria-label="{outcome or "done"}">{mark}</span>', f"flex:none;width:1em;{html.ink(tone)}"),
        (f"<b>{escape(one_line(call.name, 40))}</b>", "flex:none"),
        (escape(one_line(", ".join(_each_argument(given)), GIST)), f"flex:0 1 auto;max-width:45%;{_SHRINKS}"),
        (outcome and f"<b>{outcome}</b>", f"flex:none;{html.ink(tone)}"),
        (escape(_gist(result)), f"flex:1 1 0;{_SHRINKS};{html.ink(GREY)}"),
        (escape(note), f"flex:0 2 auto;max-width:25%;{_SHRINKS};{html.ink(GREY)}"),
        ("" if seconds is None else f"{seconds:.{2 if seconds < 10 else 0}f} s", f"margin-left:auto;{html.ink(GREY)}"),
    ]
    row = " ".join(f'<span style="{style}">{inner}</span>' for inner, style in cells if inner)
    summary = f'<span style="display:inline-flex;gap:7px;width:calc(100% - 1.4em);white-space:nowrap">{row}</span>'
    texts = {"Reasoning": reasoning, "Arguments": arguments(given)}
    inner = "".join(html.quiet(label) + html.pre(text) for label, text in texts.items() if text)
    if result:
        inner += html.quiet(f"Result ({note})" if note else "Result") + (_passages(result) or html.pre(result.content))
    below = _handoff(result.handoff) if result and result.handoff else _made(result) if result else ""
    return html.fold(summary, inner, is_quiet=False) + below


def _outcome(result: ToolResult | None) -> tuple[str, str, str]:
    """A mark, its colour, and a word for a call that didn't succeed."""
    if result is None:
        return "–", GREY, "not run"
    if result.note == DECLINED:
        return "⊘", AMBER, "declined"
    return ("✗", RED, "failed") if result.is_error else ("✓", GREEN, "")


def _gist(result: ToolResult | None) -> str:
    if result is None or result.handoff or result.note == DECLINED:
        return ""
    if result.passages:
        return "found " + one_line(", ".join(dict.fromkeys(passage.source for passage in result.passages)), GIST)
    text = one_line(result.content, GIST)
    return text.removeprefix("Error: ") if result.is_error else f"returned {text}"


def _handoff(name: str) -> str:
    return f"<div>Hands the chat to {html.speaker(name)}.</div>"


def _made(result: ToolResult) -> str:
    """What is shown without unfolding: pictures, files and diffs."""
    files = [one for one in result.attachments if isinstance(one, File)]
    return "".join(map(html.picture, pictures_in([result]))) + new_files(files) + changes.folds(result.changes)


def _passages(result: ToolResult) -> str:
    return html.quoted("".join(map(_passage, result.passages))) if result.passages else ""


def _passage(passage: Passage) -> str:
    return html.fold(f"<b>{escape(passage.source)}</b> {escape(one_line(passage.text, GIST))}", html.pre(passage.text))
