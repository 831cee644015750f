"""Small pieces of HTML. Styles are inline, since untrusted notebooks keep no others, and suit both themes."""

from __future__ import annotations

import html
import re
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from agent_magics.core.ids import new_id
from agent_magics.core.parts import Picture

GREY, TINT, RED, AMBER, GREEN = "#848b94", "rgba(128,128,128,0.09)", "#e5534b", "#c08400", "#2e9e5b"
LINE = "1px solid rgba(128,128,128,0.3)"
MONO = "font-family:Menlo,Consolas,monospace;font-size:12.5px"
PRE = (
    f"{MONO};background-color:rgba(128,128,128,0.12);color:inherit;padding:8px 10px;margin:6px 0;"
    "border-radius:4px;line-height:1.45;overflow:auto;word-break:normal"
)
LINK = "text-decoration:underline"  # colour alone doesn't show everyone that it is one
SCROLLS = "overflow:auto;margin:6px 0"
TABLE = "border-collapse:collapse;table-layout:auto;margin:0;font-size:12.5px"
CELL = f"padding:3px 10px;border:{LINE}"
_SPEAKER_COLOURS = ("#3d86e8", "#d9730d", "#1f9e89", "#a665dd", "#dc5a92", "#6f9a1f", "#1c9fc2", "#b58a2b")
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")
_MARK = "<div data-agent-card="
_colours: dict[str, str] = {}
"""The colours in use, by name, with the one that was shown last at the end."""


class Card(NamedTuple):
    html: str
    text: str
    charts: tuple[dict[str, Any], ...] = ()
    """Outputs that follow the card, since a front end draws a chart only as an output of its own."""

    @classmethod
    def joined(cls, cards: Sequence[Card]) -> Card:
        charts = tuple(chart for card in cards for chart in card.charts)
        return cls("".join(card.html for card in cards), "\n".join(card.text for card in cards), charts)

    def marked(self) -> Card:
        """With an id, by which the page's script knows the card wherever it is drawn."""
        is_marked = self.html.startswith(_MARK)
        return self if is_marked else self._replace(html=f'{_MARK}"{new_id()}">{self.html}</div>')

    def bundle(self) -> dict[str, Any]:
        return {"text/html": self.html, "text/plain": self.text}

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return self.bundle()


def printable(text: str) -> str:
    """Without the control characters by which text could take over a terminal."""
    return _CONTROLS.sub("", text)


def escape(text: object) -> str:
    return html.escape(printable(str(text)))


def colour(name: str) -> str:
    """A speaker's colour. The names that were shown last each keep their own, for as many as there are colours."""
    if (chosen := _colours.pop(name, None)) is None:
        if len(_colours) == len(_SPEAKER_COLOURS):
            del _colours[next(iter(_colours))]
        first = zlib.crc32(name.encode(errors="replace")) % len(_SPEAKER_COLOURS)
        in_turn = _SPEAKER_COLOURS[first:] + _SPEAKER_COLOURS[:first]
        chosen = next(candidate for candidate in in_turn if candidate not in _colours.values())
    _colours[name] = chosen
    return chosen


def ink(tone: str) -> str:
    """The style of coloured text. It is mixed with the theme's text colour, since none is legible in both themes."""
    return f"color:{tone};color:color-mix(in srgb,{tone} 60%,currentColor)"


def speaker(name: str) -> str:
    return f'<b style="{ink(colour(name))}">{escape(name)}</b>'


def quiet(text: object, tone: str = GREY) -> str:
    return f'<span style="{ink(tone)};font-size:12px">{escape(text)}</span>'


def badge(text: str, tone: str = GREY) -> str:
    style = f"{ink(tone)};border:1px solid {tone};border-radius:9px;padding:0 7px;margin-left:6px;font-size:11px"
    return f'<span style="{style}">{escape(text)}</span>'


def pre(text: str, *, wraps: bool = True) -> str:
    return f'<pre style="{PRE};max-height:360px;white-space:{"pre-wrap" if wraps else "pre"}">{escape(text)}</pre>'


def quoted(inner: str) -> str:
    style = f"border-left:{LINE};border-width:3px;margin:8px 0;padding-left:10px;max-height:300px;overflow:auto"
    return f'<div style="{style}">{inner}</div>'


def image(address: str, description: str) -> str:
    style = "max-width:100%;max-height:400px;margin:6px 0;border-radius:4px;background-color:white"
    return f'<div><img alt="{escape(description)}" src="{escape(address)}" style="{style}"></div>'


def picture(part: Picture) -> str:
    return image(part.data_url, "A picture in the message")


def fold(summary: str, inner: str, *, is_quiet: bool = True, is_open: bool = False) -> str:
    style = f"display:list-item;cursor:pointer;padding:3px 0;font-size:12.5px;{ink(GREY) if is_quiet else ''}"
    return f'<details{" open" * is_open} style="margin:0"><summary style="{style}">{summary}</summary>{inner}</details>'


def block(inner: str, style: str = "", classes: str = "") -> str:
    """Wraps HTML in a block that MathJax skips: it would eat "$5 or $10", and its macros can make links and styles."""
    style = f"max-width:920px;box-sizing:border-box;line-height:1.5;{style}"
    classes = f"tex2jax_ignore mathjax_ignore {classes}".strip()
    return f'<div class="{classes}" style="{style}">{inner}</div>'


def framed(inner: str, tone: str) -> str:
    return block(inner, f"{_frame(tone)};border-radius:6px;padding:7px 14px;margin:3px 0")


def framed_parts(parts: Sequence[str], tone: str) -> list[str]:
    """One frame in slices, so that each can be replaced by itself."""
    ends = {0: "margin-top:3px;padding-top:7px;border-radius:6px 6px 0 0"}
    ends[len(parts) - 1] = "margin-bottom:3px;padding-bottom:7px;border-radius:0 0 6px 6px"
    style = f"{_frame(tone)};display:flow-root;padding:0 14px"
    return [block(part, f"{style};{ends.get(place, '')}") for place, part in enumerate(parts)]


def strip(inner: str, tone: str, *, is_first: bool) -> str:
    """A frame that joins the one above it, unless it is the first."""
    top = "margin-top:3px;border-radius:6px 6px 0 0" if is_first else ""
    return block(
        inner, f"{_frame(tone)};display:flow-root;padding:0 14px;{top}", "" if is_first else "agent-magics-joined"
    )


def _frame(tone: str) -> str:
    return f"border-left:4px solid {tone};background-color:{TINT};overflow-wrap:break-word"


def table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> Card:
    style = f"text-align:left;vertical-align:top;padding:4px 12px;border-bottom:{LINE}"
    head = "".join(f'<th style="{style}">{escape(heading)}</th>' for heading in headings)
    body = "".join(
        "<tr>" + "".join(f'<td style="{style}">{escape(cell)}</td>' for cell in row) + "</tr>" for row in rows
    )
    lines = [[printable(str(cell)) for cell in row] for row in (headings, *rows)]
    widths = [min(max(map(len, column)), 28) for column in zip(*lines, strict=True)]
    text = "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    opening = '<table style="border-collapse:collapse;table-layout:auto;margin:0">'
    return Card(block(f"{opening}<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"), text)


def notice_card(text: str) -> Card:
    return Card(framed(f'<span style="font-size:12.5px">{escape(text)}</span>', AMBER), printable(f"Note: {text}\n"))
