"""Text as HTML: Markdown from a model, or just what a person typed."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from markdown_it.renderer import RendererHTML
from markdown_it.token import Token

from agent_magics.display import html
from agent_magics.display.html import MONO, escape
from agent_magics.display.markdown.highlighting import highlighted
from agent_magics.display.markdown.maths import typeset
from agent_magics.display.markdown.parsing import LONGEST_PARSED, parse, parser, prose_and_code

_LONGEST_UNBROKEN_CELL = 30
_STYLES = {
    "paragraph_open": "margin:4px 0",
    "heading_open": "margin:10px 0 4px;font-size:15px;font-weight:bold",
    "bullet_list_open": "margin:4px 0",
    "ordered_list_open": "margin:4px 0",
}
_RULES: dict[str, Callable[[Token], str]] = {
    "fence": lambda token: highlighted(token.content, (token.info.split() or [""])[0]),
    "code_block": lambda token: highlighted(token.content, ""),
    "code_inline": lambda token: f'<code style="{MONO}">{escape(token.content)}</code>',
    "maths_inline": lambda token: typeset(token.content, is_displayed=False),
    "maths_displayed": lambda token: typeset(token.content, is_displayed=True),
    "table_open": lambda token: f'<div style="{html.SCROLLS}"><table style="{html.TABLE}">',
    "table_close": lambda token: "</table></div>",
}


def _rule(render: Callable[[Token], str]) -> Callable[..., str]:
    def apply(tokens: Sequence[Token], index: int, *_: object) -> str:
        return render(tokens[index])

    return apply


_RENDERER = RendererHTML()
_RENDERER.rules |= {name: _rule(render) for name, render in _RULES.items()}  # type: ignore[misc]


def render(text: str) -> str:
    if len(text) > LONGEST_PARSED:
        return html.pre(text)
    tokens = parse(text)
    for place, token in enumerate(tokens):
        style = _STYLES.get(token.type)
        if token.type in ("th_open", "td_open"):
            is_prose = len(tokens[place + 1].content) > _LONGEST_UNBROKEN_CELL
            style = f"{html.CELL};text-align:left;{'min-width:200px' if is_prose else 'white-space:nowrap'}"
        if style:
            token.attrSet("style", f"{style};{token.attrGet('style') or ''}")
    return _RENDERER.render(tokens, parser().options, {})


def as_typed(text: str) -> str:
    """Text as HTML, exactly as typed. Only fenced code is formatted."""
    if len(text) > LONGEST_PARSED:
        return html.pre(text)
    parts = []
    for piece, fence in prose_and_code(text):
        if fence:
            parts.append(highlighted(fence.code, fence.tag))
        elif piece.strip():
            lines = escape(piece.strip("\r\n"))
            parts.append(f'<div style="margin:4px 0;white-space:pre-wrap">{lines}</div>')
    return "".join(parts)
