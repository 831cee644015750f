"""Text as HTML: Markdown from a model, with its code and formulas, or just what a person typed."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Collection
from typing import Any

import nh3
from markdown_it.token import Token

from agent_magics.core.fences import PYTHON, SHELL, is_python
from agent_magics.core.links import comparable
from agent_magics.display import html
from agent_magics.display.html import GREY, MONO, PRE, escape, printable
from agent_magics.display.markdown.parsing import LONGEST_PARSED, parse, parser, prose_and_code

_LONGEST_UNBROKEN_CELL = 30
_ONE_PLAIN_LINE = re.compile(r"[A-Za-z][A-Za-z0-9 ,.:;?!'()-]*(?<! )")
"""Most short replies hold no Markdown, and need no parser."""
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
    "maths_inline": lambda token: _typeset(token.content, is_displayed=False),
    "maths_displayed": lambda token: _typeset(token.content, is_displayed=True),
    "table_open": lambda token: f'<div style="{html.SCROLLS}"><table style="{html.TABLE}">',
    "table_close": lambda token: "</table></div>",
}

_MATHML_TAGS = set(
    """math mi mn mo ms mtext mspace mrow mfrac msqrt mroot mstyle mpadded mphantom menclose msub msup msubsup
    munder mover munderover mtable mtr mtd""".split()  # noqa: SIM905
)
_MATHML_ATTRIBUTES = {"display", "mathvariant", "stretchy", "fence", "form", "accent", "columnalign", "linethickness"}
# The converter knows only one of the environments that stack lines, and none that merely wraps one.
_STACKED = re.compile(r"\\(begin|end)\{(?:align(?:ed)?|gather(?:ed)?|multline|split)\*?\}")
_WRAPPER = re.compile(r"\\(?:begin|end)\{equation\*?\}|\\(?:nonumber|notag)\b")
_MACRO = re.compile(r"newcommand|newenvironment|\\def|\\Declare")  # these can expand without end


def render(text: str, unread: Collection[str] = ()) -> str:
    """A link to one of the `unread` addresses is marked."""
    if len(text) > LONGEST_PARSED:
        return html.pre(text)
    if _ONE_PLAIN_LINE.fullmatch(text):
        return f'<p style="{_STYLES["paragraph_open"]};">{text}</p>\n'
    tokens, address = parse(text), ""
    for place, token in enumerate(tokens):
        style = _STYLES.get(token.type)
        if token.type in ("th_open", "td_open"):
            is_prose = len(tokens[place + 1].content) > _LONGEST_UNBROKEN_CELL
            style = f"{html.CELL};text-align:left;{'min-width:200px' if is_prose else 'white-space:nowrap'}"
        if style:
            token.attrSet("style", f"{style};{token.attrGet('style') or ''}")
        for node in (token, *(token.children or ())):
            if node.type == "link_open":
                node.attrSet("style", html.LINK)
                address = comparable(str(node.attrGet("href")))
            elif node.type == "link_close" and address in map(comparable, unread):
                node.type, node.content = "html_inline", f"</a>{html.badge('not read', html.AMBER)}"
            if rule := _RULES.get(node.type):
                node.type, node.content = "html_inline", rule(node)
    return str(parser().renderer.render(tokens, parser().options, {}))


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


def highlighted(code: str, language: str) -> str:
    """Highlighted code as HTML. Programs wrap, so that a person sees all that they approve. Other text scrolls."""
    import pygments
    from pygments.util import ClassNotFound

    try:
        lexer = _lexer(language.lower()) if language else None
    except ClassNotFound:
        lexer = None
    inner = pygments.highlight(printable(code), lexer, _formatter()) if lexer else escape(code)
    inner = re.sub(r'(?<=<span style=")color: (#\w+)', lambda found: html.ink(found[1]), inner)
    wrapping = "pre-wrap" if language.lower() in PYTHON | SHELL or (not language and is_python(code)) else "pre"
    return f'<pre style="{PRE};white-space:{wrapping}">{inner.rstrip()}</pre>'


@functools.lru_cache(maxsize=32)
def _lexer(language: str) -> Any:
    from pygments.lexers import get_lexer_by_name

    return get_lexer_by_name(language)


@functools.cache
def _formatter() -> Any:
    from pygments.formatters import HtmlFormatter
    from pygments.style import Style
    from pygments.token import Comment, Keyword, Name, Number, Operator, String

    class BothThemes(Style):
        styles = {  # noqa: RUF012
            **dict.fromkeys((Keyword, Operator.Word), "#a665dd"),
            **dict.fromkeys((Name.Builtin, Name.Function, Name.Class, Name.Tag), "#3d86e8"),
            String: "#2e9e5b",
            Number: "#d9730d",
            Comment: f"italic {GREY}",
        }

    return HtmlFormatter(style=BothThemes, noclasses=True, nowrap=True)


def _typeset(latex: str, *, is_displayed: bool) -> str:
    """A formula as MathML, with its source as the fallback for an untrusted notebook, which drops MathML."""
    source = f'<code style="{MONO}">{escape(latex)}</code>'
    if not (mathml := _as_mathml(latex, "block" if is_displayed else "inline")):
        return source
    shown = "block);overflow:auto hidden;padding:4px 0" if is_displayed else "inline)"
    return (
        f'<span style="display:none;font-size:115%;display:var(--agent-maths,{shown}">{mathml}</span>'
        f'<span style="display:var(--agent-maths-source,none)">{source}</span>'
    )


def _as_mathml(latex: str, display: str) -> str:
    from latex2mathml.converter import convert

    if _MACRO.search(latex):
        return ""
    try:
        converted = convert(_STACKED.sub(r"\\\1{align*}", _WRAPPER.sub("", latex)), display=display)
    except Exception:
        return ""
    mathml = nh3.clean(converted, tags=_MATHML_TAGS, attributes={"*": _MATHML_ATTRIBUTES})
    # Chromium lines columns up only by CSS. The two sides of an aligned equation have no gap, and other columns do.
    style = f"text-align:-webkit-\\1;padding:3px {'0' if _STACKED.search(latex) else '0.5em'}"
    return re.sub(r'<mtd columnalign="(left|right)"', rf'<mtd style="{style}" columnalign="\1"', mathml)
