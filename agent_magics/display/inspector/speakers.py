"""Who spoke to whom, drawn with a line for each agent and an arrow for each message."""

from __future__ import annotations

from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import one_line
from agent_magics.core.messages import Message
from agent_magics.display import html
from agent_magics.display.html import GREY, escape

MOST_MESSAGES = 300
_COLUMN, _ROW, _MARGIN, _CAPTION = 96, 26, 30, 330


def has_many_voices(log: ChatLog) -> bool:
    return bool(log.setup and log.setup.kind != "pair") or any(message.depth for message in log.messages)


def diagram(log: ChatLog) -> str:
    arrows = list(_arrows(log))[:MOST_MESSAGES]
    names = dict.fromkeys(name for message, listeners in arrows for name in (message.name, *listeners))
    x_of = {name: _MARGIN + _COLUMN // 2 + place * _COLUMN for place, name in enumerate(names)}
    right, height = _MARGIN + len(names) * _COLUMN, (len(arrows) + 1.5) * _ROW
    shapes = [
        f'<text x="{x}" y="16" text-anchor="middle" font-weight="bold" fill="{html.colour(name)}">'
        f'{escape(one_line(name, 13))}</text><path d="M{x} 24V{height}" stroke="{GREY}" opacity="0.35"/>'
        for name, x in x_of.items()
    ]
    for number, (message, listeners) in enumerate(arrows):
        y = (number + 1.7) * _ROW
        shapes.append(_arrow(message, x_of[message.name], [x_of[name] for name in listeners], y))
        gist = message.content or ", ".join(f"calls {call.name}" for call in message.tool_calls)
        shapes.append(f'<g fill="{GREY}"><text x="0" y="{y + 4:.0f}">{number}</text>')
        shapes.append(f'<text x="{right}" y="{y + 4:.0f}">{escape(one_line(gist, 50))}</text></g>')
    size = f'width="{right + _CAPTION}" height="{height:.0f}" style="max-width:none"'
    drawing = f'<svg role="img" aria-label="Who spoke to whom" {size} font-size="12">{"".join(shapes)}</svg>'
    key = "A dashed arrow belongs to a nested chat. A dot alone is an agent's own work with its tools."
    key += f" Only the first {MOST_MESSAGES} messages are drawn." if len(log.messages) > MOST_MESSAGES else ""
    return html.block(f'<div style="{html.SCROLLS}">{drawing}</div>{html.quiet(key)}')


def _arrows(log: ChatLog) -> list[tuple[Message, list[str]]]:
    arrows = []
    for item in log.items:
        if isinstance(item, ChatLog):
            arrows += _arrows(item)
            continue
        audience = log.setup.members if log.setup and log.setup.kind != "pair" else [item.recipient]
        arrows.append((item, [name for name in audience if name and name != item.name and not item.aside]))
    return arrows


def _arrow(message: Message, start: int, ends: list[int], y: float) -> str:
    dashes = ' stroke-dasharray="4 3"' if message.depth else ""
    line = f'<path d="M{min([start, *ends])} {y:.0f}H{max([start, *ends])}" stroke="currentColor"{dashes}/>'
    heads = "".join(f'<path d="M{end} {y:.0f}l{-8 if end > start else 8} -4v8z"/>' for end in ends)
    dot = f'<circle cx="{start}" cy="{y:.0f}" r="4"/>'
    return f'<g color="{html.colour(message.name)}" fill="currentColor" stroke-width="1.5">{line}{heads}{dot}</g>'
