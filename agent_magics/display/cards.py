"""Messages, footers and notes as cards."""

from __future__ import annotations

import base64
import json
from collections.abc import Sequence
from pathlib import PurePosixPath

from agent_magics.chat_log import ChatLog
from agent_magics.display import html, markdown, words
from agent_magics.display.html import AMBER, GREEN, GREY, RED, Card, escape, printable
from agent_magics.events import Activity, Question
from agent_magics.messages import SCRIPTED, CodeRun, Message
from agent_magics.parts import File
from agent_magics.redaction import clean

_PICTURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}
_STREAMED_TAIL = 3000


def picture_type(file: File) -> str | None:
    return next((kind for start, kind in _PICTURES.items() if (file.data or b"").startswith(start)), None)


def data_url(file: File, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(file.data or b'').decode()}"


def message_card(message: Message) -> Card:
    head = html.speaker(message.name) + (html.quiet(f" → {message.recipient}") if message.recipient else "")
    for label in words.labels(message):
        head += html.badge(
            label, GREY if label in (message.origin, SCRIPTED) else RED if label == words.UNISOLATED else AMBER
        )
    inner = f"<div>{head}</div>"
    if message.reasoning:
        inner += html.fold("Reasoning", html.pre(message.reasoning))
    inner += _body(message)
    for call in message.tool_calls:
        inner += html.fold(f"Calls <b>{escape(call.name)}</b> {escape(call.arguments[:100])}", html.pre(call.arguments))
    return Card(html.framed(inner, html.colour(message.name)), words.text(message))


def _body(message: Message) -> str:
    content = message.content or ""
    if message.code:
        return _code_result(message.code)
    if message.source == "tool":
        return "".join(
            html.fold(f"<b>{escape(result.name)}</b> returned {escape(result.content[:100])}", html.pre(result.content))
            for result in message.tool_results
        )
    if not content.strip():
        return "" if message.tool_calls else html.quiet("(no message)")
    if message.metadata and "raw" not in message.metadata:
        return markdown.highlighted(json.dumps(message.metadata, indent=2, ensure_ascii=False, default=str), "json")
    is_long_task = message.source == "opening" and content.count("\n") > 25
    rendered = markdown.render(content)
    return f'<div style="max-height:360px;overflow:auto">{rendered}</div>' if is_long_task else rendered


def _code_result(result: CodeRun) -> str:
    verdict = f"✗ exit code {result.exit_code}" if result.exit_code else "✓ exit code 0"
    parts = [f"<div>{html.quiet(verdict, RED if result.exit_code else GREEN)}</div>"]
    if result.output.strip():
        parts.append(html.pre(result.output.strip("\n")))
    for file in result.files:
        if kind := picture_type(file):
            style = "max-width:100%;max-height:400px;margin:6px 0;border-radius:4px;background-color:white"
            parts.append(f'<div><img alt="{escape(file.name)}" src="{data_url(file, kind)}" style="{style}"></div>')
    if result.files:
        parts.append(f"<div>{html.quiet('New files: ')}{', '.join(map(_file_link, result.files))}</div>")
    parts += [f"<div>{html.quiet(hint, AMBER)}</div>" for hint in result.hints]
    return "".join(parts)


def _file_link(file: File) -> str:
    if file.data is None:
        return html.quiet(f"{file.name} ({words.size(file.size)}, only in the work dir)")
    link = f'download="{escape(PurePosixPath(file.name).name)}" href="{data_url(file, "application/octet-stream")}"'
    return f'<a {link} style="font-size:12px">{escape(file.name)}</a>{html.quiet(f" ({words.size(file.size)})")}'


def item_cards(log: ChatLog, *, with_silent: bool = False) -> list[Card]:
    return [
        message_card(item) if isinstance(item, Message) else nested_card(item, with_silent=with_silent)
        for item in log.items
        if isinstance(item, Message) or with_silent or not item.silent
    ]


def nested_card(log: ChatLog, *, with_silent: bool = False) -> Card:
    cards = item_cards(log, with_silent=with_silent)
    title = f"Nested chat: {log.title} · {words.counted(len(log.messages), 'message')}"
    inner = "".join(card.html for card in cards) + _summary(log)
    text = "\n".join(f"    {line}" for card in cards for line in card.text.splitlines())
    return Card(html.block(html.fold(escape(title), inner), "margin-left:24px"), f"{printable(title)}\n{text}\n")


def _summary(log: ChatLog) -> str:
    summary = words.own_summary(log)
    return html.framed(f"<div><b>Summary</b></div>{markdown.render(clean(summary))}", GREY) if summary else ""


def footer_card(log: ChatLog) -> Card:
    line = " · ".join([*words.footer(log), *words.embedded(log.files)])
    detail = log.detail if log.stop_reason == "budget" else ""  # an error's own line follows the footer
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
    """Only the tail of a message is sent while it streams, so that a long one costs linear traffic."""
    parts, lines = [], []
    for activity in activities:
        status, said = words.so_far(activity)
        inner = f"<div>{html.quiet(f'{status} …')}</div>"
        if activity.progress:
            share = 100 * activity.progress[0] / max(activity.progress[1], 1)
            bar = f'<div style="height:6px;width:{share:.1f}%;border-radius:3px;background-color:#3d86e8"></div>'
            inner += f'<div style="margin:4px 0;border-radius:3px;background-color:{html.TINT}">{bar}</div>'
        if said:
            inner += markdown.render(said) if len(said) < _STREAMED_TAIL else html.pre("…" + said[-_STREAMED_TAIL:])
        parts.append(html.framed(inner, html.colour(activity.speaker) if activity.speaker else GREY))
        lines.append(status)
    return Card("".join(parts), "\n".join(lines))


def unsent_card(text: str) -> Card:
    heading, text = "You typed this, and it was not sent:", clean(text)
    return Card(html.framed(html.quiet(heading) + html.pre(text), AMBER), printable(f"{heading}\n{text}\n"))


def question_card(question: Question, *, with_buttons: bool) -> Card:
    recovery = "No buttons after a page reload? Interrupt the kernel, and run the cell again."
    inner = f'<b style="color:{html.colour(question.speaker)}">{escape(question.prompt)}</b>'
    inner += f" &nbsp; {html.quiet(recovery)}" if with_buttons and not question.is_yes_or_no else ""
    warning = html.framed(f"<b>{escape(question.warning)}</b>", RED) if question.warning else ""
    return Card(
        warning + html.block(inner, "margin-top:6px"), printable(f"{question.warning}\n{question.prompt}".strip())
    )
