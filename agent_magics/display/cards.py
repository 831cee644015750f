"""Messages, footers and notes as cards."""

from __future__ import annotations

import json
from collections.abc import Sequence

from agent_magics.core.chat_log import ChatLog
from agent_magics.core.events import Question
from agent_magics.core.messages import NOTEBOOK, SCRIPTED, Carried, Message
from agent_magics.core.parts import Text
from agent_magics.core.redaction import clean
from agent_magics.display import html, tool_calls, words
from agent_magics.display.changes import changes_card
from agent_magics.display.code_results import code_result
from agent_magics.display.html import AMBER, GREY, RED, Card, escape, printable
from agent_magics.display.markdown import rendering

_LONG_TASK_LINES = 25
_STEP_LOOKS = {"todo": ("☐", ""), "doing": ("▸", "font-weight:bold"), "done": ("☑", html.ink(GREY))}


def message_card(message: Message, *, with_calls: bool = True) -> Card:
    to = html.quiet(f" → {message.recipient}") if message.recipient else ""
    inner = f"<div>{html.speaker(message.name)}{to}{badges(message)}</div>"
    if message.reasoning:
        inner += html.fold("Reasoning", html.pre(message.reasoning))
    body = code_result(message.code) if message.code else Card(_body(message), "")
    inner += body.html
    inner += f"<div>{html.quiet(words.unread_links(message), AMBER)}</div>" if message.unread_links else ""
    inner += "".join(map(_carried, message.carried))
    inner += "".join(map(tool_calls.call_alone, message.tool_calls)) if with_calls else ""
    return Card(html.framed(inner, html.colour(message.name)), words.text(message), body.charts)


def _carried(carried: Carried) -> str:
    if carried.source == NOTEBOOK:
        return html.fold(escape(carried.source), html.pre(carried.text))
    render = rendering.as_typed if carried.is_attached else rendering.render
    return html.quoted(html.quiet(carried.source) + render(carried.text))


def compaction_card(message: Message) -> Card:
    assert message.compaction
    line, summary = words.compacted(message), message.compaction.summary
    inner = html.fold(escape(line), rendering.render(summary)) if summary else html.quiet(line)
    return Card(html.framed(inner, GREY), printable(f"{line}\n{summary}".rstrip() + "\n"))


def plan_card(message: Message) -> Card:
    """The plan as the message leaves it, as a checklist."""
    steps, done = message.plan, sum(step.status == "done" for step in message.plan)
    heading = f"{html.speaker(message.name)}{html.quiet(f'’s plan · {done} of {len(steps)} done')}"
    lines = (
        f'<div style="{style}"><span role="img" aria-label="{step.status}">{mark}</span> {escape(step.text)}</div>'
        for step in steps
        for mark, style in [_STEP_LOOKS[step.status]]
    )
    text = "\n".join([f"{message.name}’s plan:", *map(str, steps)])
    return Card(html.framed(f"<div>{heading}</div>{''.join(lines)}", html.colour(message.name)), printable(f"{text}\n"))


def badges(*messages: Message) -> str:
    tones = {label: AMBER for message in messages for label in words.labels(message)}
    tones |= {label: GREY for label in tones if label in ("cached", "replayed", SCRIPTED)}
    return "".join(html.badge(label, RED if label == words.UNISOLATED else tone) for label, tone in tones.items())


def _body(message: Message) -> str:
    content = message.own_text
    if message.source == "tool":
        return "".join(map(tool_calls.result_alone, message.tool_results))
    if message.pictures:
        render = rendering.as_typed if words.is_typed(message) else rendering.render
        own = message.own_content
        return "".join(render(one.text.strip("\n")) if isinstance(one, Text) else html.picture(one) for one in own)
    if not content.strip():
        return "" if message.tool_calls or message.carried else html.quiet("(no message)")
    if fields := message.fields:
        return rendering.highlighted(json.dumps(fields, indent=2, ensure_ascii=False, default=str), "json")
    rendered = (
        rendering.as_typed(content) if words.is_typed(message) else rendering.render(content, message.unread_links)
    )
    is_long_task = message.source == "opening" and content.count("\n") > _LONG_TASK_LINES
    return f'<div style="max-height:360px;overflow:auto">{rendered}</div>' if is_long_task else rendered


def heading_card(log: ChatLog) -> Card:
    heading = f'<b role="heading" aria-level="4" style="font-size:14px">{escape(words.title(log))}</b>'
    return Card(html.block(heading, "margin:10px 0 2px"), printable(f"{words.title(log)}\n"))


def summary(log: ChatLog) -> str:
    text = words.own_summary(log)
    return html.framed(f"<div><b>Summary</b></div>{rendering.render(clean(text))}", GREY) if text else ""


def footer_card(log: ChatLog, *, with_error: bool = False) -> Card:
    """A chat's footer. An error is left out unless `with_error`, since a running cell prints it below."""
    line = " · ".join([*words.footer(log), *words.embedded(log.files)])
    detail = log.detail if with_error else words.detail(log)
    summed_up = clean(words.own_summary(log))
    inner = html.quiet(line) + (f"<br>{html.quiet(detail, AMBER)}" if detail else "")
    text = "\n".join(filter(None, [summed_up and f"Summary: {summed_up}", line, detail]))
    changes, rule = changes_card(log), f"border-top:{html.LINE};margin:6px 0;padding:3px 0"
    return Card(summary(log) + changes.html + html.block(inner, rule), changes.text + printable(text))


def batch_card(logs: Sequence[ChatLog]) -> Card:
    first, *failures = words.batch_lines(logs)
    inner = html.quiet(first) + "".join(f"<br>{html.quiet(line, RED)}" for line in failures)
    return Card(html.framed(inner, GREY), printable("\n".join([first, *failures])))


def unsent_card(text: str) -> Card:
    heading, text = "You typed this, and it was not sent:", clean(text)
    return Card(html.framed(html.quiet(heading) + rendering.as_typed(text), AMBER), printable(f"{heading}\n{text}\n"))


def question_card(question: Question) -> Card:
    style = html.ink(html.colour(question.speaker))
    prompt = f'<b style="{style}">{escape(question.prompt)}</b>'
    if question.call:
        inner = prompt + html.pre(tool_calls.arguments(question.call.arguments) or "(no arguments)")
    else:
        calls = (
            [(call.name, tool_calls.arguments(call.arguments)) for call in question.about.tool_calls]
            if question.about
            else []
        )
        cut_short = (f"{name}\n{text}" for name, text in calls if len(" ".join(text.split())) > tool_calls.GIST)
        inner = "".join(map(html.pre, cut_short)) + prompt
    warning = html.framed(f"<b>{escape(question.warning)}</b>", RED) if question.warning else ""
    return Card(
        warning + html.block(inner, "margin-top:6px"), printable(f"{question.warning}\n{question.prompt}".strip())
    )
