"""Markdown from a model or a user, as HTML that can neither run nor fetch anything."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

import nh3
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin

from agent_magics.display.html import GREY, LINE, MONO, PRE, escape, pre, printable
from agent_magics.fences import well_formed

LONGEST_RENDERED = 40_000
_BRACKETED_MATHS = re.compile(r"\\\((.{1,2000}?)\\\)|\\\[(.{1,2000}?)\\\]", re.S)
_MATHML = set(
    """math mi mn mo ms mtext mspace mrow mfrac msqrt mroot mstyle mpadded mphantom menclose msub msup msubsup
    munder mover munderover mtable mtr mtd""".split()  # noqa: SIM905
)
_MATHML_ATTRIBUTES = {"display", "mathvariant", "stretchy", "fence", "form", "accent", "columnalign", "linethickness"}
_STYLES = {
    "paragraph_open": "margin:4px 0",
    "heading_open": "margin:10px 0 4px;font-size:15px;font-weight:bold",
    "bullet_list_open": "margin:4px 0",
    "ordered_list_open": "margin:4px 0",
    "table_open": "border-collapse:collapse;margin:6px 0",
    "th_open": f"padding:3px 10px;border:{LINE};text-align:left",
    "td_open": f"padding:3px 10px;border:{LINE};text-align:left",
}


def render(text: str) -> str:
    if len(text) > LONGEST_RENDERED:
        return pre(text)
    parser = _parser()
    tokens = parser.parse(well_formed(printable(text)))
    for token in tokens:
        if token.type in _STYLES:
            token.attrSet("style", f"{_STYLES[token.type]};{token.attrGet('style') or ''}")
    return str(parser.renderer.render(tokens, parser.options, {}))


@functools.cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    parser.disable("image")
    parser.validateLink = lambda url: url.lower().startswith(("http://", "https://", "mailto:"))  # type: ignore[method-assign]
    parser.use(dollarmath_plugin, allow_space=False, allow_digits=False, allow_labels=False, double_inline=True)
    parser.inline.ruler.before("escape", "bracketed_maths", _bracketed_maths)
    rules = {
        "fence": lambda token: highlighted(token.content, (token.info.split() or [""])[0]),
        "code_block": lambda token: highlighted(token.content, ""),
        "code_inline": lambda token: f'<code style="{MONO}">{escape(token.content)}</code>',
        "math_inline": lambda token: _maths(token.content, "inline"),
        "math_inline_double": lambda token: _maths(token.content, "block"),
        "math_block": lambda token: f"<div>{_maths(token.content, 'block')}</div>",
    }
    for name, rule in rules.items():
        parser.add_render_rule(name, _render_rule(rule))
    return parser


def _render_rule(rule: Any) -> Any:
    def apply(renderer: object, tokens: Sequence[Token], index: int, *_: object) -> str:
        return str(rule(tokens[index]))

    return apply


def _bracketed_maths(state: StateInline, silent: bool) -> bool:
    found = _BRACKETED_MATHS.match(state.src, state.pos, state.posMax)
    if found and not silent:
        state.push("math_inline" if found[1] else "math_inline_double", "math", 0).content = found[1] or found[2]
    if found:
        state.pos = found.end()
    return bool(found)


def _maths(latex: str, display: str) -> str:
    """MathML, which needs no script. An untrusted notebook drops it and CSS variables alike, so shows the source."""
    from latex2mathml.converter import convert

    source = f'<code style="{MONO}">{escape(latex.strip())}</code>'
    try:
        converted = (
            convert(latex, display=display)
            if len(latex) < 2000 and "newcommand" not in latex and "\\def" not in latex
            else ""
        )
    except Exception:
        converted = ""
    if not converted:
        return source
    mathml = nh3.clean(converted, tags=_MATHML, attributes={"*": _MATHML_ATTRIBUTES})
    return (
        f'<span style="display:none;display:var(--agent-maths,inline);font-size:115%">{mathml}</span>'
        f'<span style="display:var(--agent-maths-source,none)">{source}</span>'
    )


def highlighted(code: str, language: str) -> str:
    import pygments
    from pygments.util import ClassNotFound

    try:
        inner = pygments.highlight(code, _lexer(language.lower()), _formatter()) if language else escape(code)
    except ClassNotFound:
        inner = escape(code)
    return f'<pre style="{PRE}">{inner.rstrip()}</pre>'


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
