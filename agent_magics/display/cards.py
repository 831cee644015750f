"""Messages, footers and notes as cards."""

from __future__ import annotations

import json
from collections.abc import Sequence

from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import one_line
from agent_magics.core.events import Activity, Question
from agent_magics.core.json_text import decode_arguments
from agent_magics.core.messages import SCRIPTED, Message
from agent_magics.core.parts import DECLINED, Passage, Text, ToolCall, ToolResult, pictures_in
from agent_magics.core.redaction import clean
from agent_magics.display import html, words
from agent_magics.display.code_results import code_result
from agent_magics.display.html import AMBER, GREY, RED, Card, escape, printable
from agent_magics.display.markdown import rendering

_STREAMED_TAIL = 3000
_LONG_TASK_LINES = 25
_GIST = 100


def message_card(message: Message) -> Card:
    head = html.speaker(message.name) + (html.quiet(f" → {message.recipient}") if message.recipient else "")
    for label in words.labels(message):
        head += html.badge(
            label, GREY if label in (message.origin, SCRIPTED) else RED if label == words.UNISOLATED else AMBER
        )
    inner = f"<div>{head}</div>"
    if message.reasoning:
        inner += html.fold("Reasoning", html.pre(message.reasoning))
    body = code_result(message.code) if message.code else Card(_body(message), "")
    inner += body.html
    for carried in message.carried:
        text = html.quiet(carried.source) + (rendering.as_typed if carried.is_attached else rendering.render)(
            carried.text
        )
        inner += html.quoted(text)
    for call in message.tool_calls:
        arguments = _arguments(call)
        inner += html.fold(
            f"Calls <b>{escape(call.name)}</b> {escape(one_line(arguments, _GIST))}", html.pre(arguments)
        )
    return Card(html.framed(inner, html.colour(message.name)), words.text(message), body.charts)


def _arguments(call: ToolCall) -> str:
    """A call's arguments for a person to read: one to a line, and texts without JSON's escapes.

    A text's further lines are indented, so that none can pass for another argument.
    """
    try:
        arguments = decode_arguments(call.arguments)
    except ValueError:
        return call.arguments
    lines = []
    for name, value in arguments.items():
        is_plain = isinstance(value, str) and value.replace("\n", "").isprintable()
        text = f'"{value}"' if is_plain else _with_escapes(json.dumps(value, ensure_ascii=False))
        lines.append(f"{_with_escapes(name)}: {text}".replace("\n", "\n    "))
    return "\n".join(lines)


def _with_escapes(text: str) -> str:
    """Spells out what can't be seen, such as a mark that reverses the direction of writing."""
    return "".join(letter if letter.isprintable() else json.dumps(letter)[1:-1] for letter in text)


def _body(message: Message) -> str:
    content = message.own_text
    if message.source == "tool":
        return "".join(map(_tool_result, message.tool_results))
    if message.pictures:
        render = rendering.as_typed if words.is_typed(message) else rendering.render
        own = message.own_content
        return "".join(render(one.text.strip("\n")) if isinstance(one, Text) else html.picture(one) for one in own)
    if not content.strip():
        return "" if message.tool_calls or message.carried else html.quiet("(no message)")
    if fields := message.fields:
        return rendering.highlighted(json.dumps(fields, indent=2, ensure_ascii=False, default=str), "json")
    rendered = rendering.as_typed(content) if words.is_typed(message) else rendering.render(content)
    is_long_task = message.source == "opening" and content.count("\n") > _LONG_TASK_LINES
    return f'<div style="max-height:360px;overflow:auto">{rendered}</div>' if is_long_task else rendered


def _tool_result(result: ToolResult) -> str:
    name, note = f"<b>{escape(result.name)}</b>", f"<div>{html.quiet(result.note)}</div>" if result.note else ""
    if result.handoff:
        return f"<div>Hands the chat to {html.speaker(result.handoff)}.</div>{note}"
    if result.passages:
        found = html.quiet(f"{result.name} found:")
        return f"<div>{found}</div>{note}{html.quoted(''.join(map(_passage, result.passages)))}"
    outcome = f'<b style="color:{RED}">failed:</b>' if result.is_error else "returned"
    if result.note == DECLINED:
        outcome, note = f'<b style="color:{RED}">was declined:</b>', ""
    returned = html.fold(f"{name} {outcome} {escape(one_line(result.content, _GIST))}", html.pre(result.content))
    return returned + "".join(map(html.picture, pictures_in([result]))) + note


def _passage(passage: Passage) -> str:
    gist = f"<b>{escape(passage.source)}</b> {escape(one_line(passage.text, _GIST))}"
    return html.fold(gist, html.pre(passage.text))


def heading_card(log: ChatLog) -> Card:
    heading = f'<b role="heading" aria-level="4" style="font-size:14px">{escape(words.title(log))}</b>'
    return Card(html.block(heading, "margin:10px 0 2px"), printable(f"{words.title(log)}\n"))


def item_cards(log: ChatLog, *, with_silent: bool = False) -> list[Card]:
    return [
        message_card(item) if isinstance(item, Message) else nested_card(item, with_silent=with_silent)
        for item in log.items
        if isinstance(item, Message) or with_silent or not item.silent
    ]


def nested_card(log: ChatLog, *, with_silent: bool = False) -> Card:
    cards = item_cards(log, with_silent=with_silent)
    title = f"{words.nested_kind(log)}: {log.title} · {words.counted(len(log.messages), 'message')}"
    inner = "".join(card.html for card in cards) + _summary(log)
    text = "\n".join(f"    {line}" for card in cards for line in card.text.splitlines())
    folded = html.block(html.fold(escape(title), inner), "margin-left:24px")
    return Card(folded, f"{printable(title)}\n{text}\n", Card.joined(cards).charts)


def _summary(log: ChatLog) -> str:
    summary = words.own_summary(log)
    return html.framed(f"<div><b>Summary</b></div>{rendering.render(clean(summary))}", GREY) if summary else ""


def footer_card(log: ChatLog, *, with_error: bool = False) -> Card:
    """A chat's footer. An error is left out unless `with_error`, since a running cell prints it below."""
    line = " · ".join([*words.footer(log), *words.embedded(log.files)])
    detail = log.detail if with_error else words.detail(log)
    summary = clean(words.own_summary(log))
    inner = html.quiet(line) + (f"<br>{html.quiet(detail, AMBER)}" if detail else "")
    text = "\n".join(filter(None, [summary and f"Summary: {summary}", line, detail]))
    return Card(
        _summary(log) + html.block(inner, f"border-top:{html.LINE};margin:6px 0;padding:3px 0"), printable(text)
    )


def batch_card(logs: Sequence[ChatLog]) -> Card:
    first, *failures = words.batch_lines(logs)
    inner = html.quiet(first) + "".join(f"<br>{html.quiet(line, RED)}" for line in failures)
    return Card(html.framed(inner, GREY), printable("\n".join([first, *failures])))


def activity_card(activities: Sequence[Activity]) -> Card:
    """A card for running work. It holds only the tail of a streaming message, to keep the traffic linear."""
    parts, lines = [], []
    for activity in activities:
        status, said = words.so_far(activity)
        inner = f"<div>{html.quiet(f'{status} …')}</div>"
        if activity.progress:
            share = 100 * activity.progress[0] / max(activity.progress[1], 1)
            bar = f'<div style="height:6px;width:{share:.1f}%;border-radius:3px;background-color:#3d86e8"></div>'
            inner += f'<div style="margin:4px 0;border-radius:3px;background-color:{html.TINT}">{bar}</div>'
        if said:
            inner += rendering.render(said) if len(said) < _STREAMED_TAIL else html.pre("…" + said[-_STREAMED_TAIL:])
        parts.append(html.framed(inner, html.colour(activity.speaker) if activity.speaker else GREY))
        lines.append(status)
    return Card("".join(parts), "\n".join(lines))


def unsent_card(text: str) -> Card:
    heading, text = "You typed this, and it was not sent:", clean(text)
    return Card(html.framed(html.quiet(heading) + rendering.as_typed(text), AMBER), printable(f"{heading}\n{text}\n"))


def question_card(question: Question) -> Card:
    inner = f'<b style="color:{html.colour(question.speaker)}">{escape(question.prompt)}</b>'
    calls = question.about.tool_calls if question.about else ()
    cut_short = (call for call in calls if one_line(text := _arguments(call), _GIST) != " ".join(text.split()))
    if question.call:
        inner += html.pre(_arguments(question.call) or "(no arguments)")
    else:
        inner = "".join(html.pre(f"{call.name}\n{_arguments(call)}") for call in cut_short) + inner
    warning = html.framed(f"<b>{escape(question.warning)}</b>", RED) if question.warning else ""
    return Card(
        warning + html.block(inner, "margin-top:6px"), printable(f"{question.warning}\n{question.prompt}".strip())
    )
