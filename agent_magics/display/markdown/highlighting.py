"""Code in colours that suit both themes."""

from __future__ import annotations

import functools
from typing import Any

from agent_magics.core.fences import PYTHON, SHELL, is_python
from agent_magics.display.html import GREY, PRE, escape, printable


def highlighted(code: str, language: str) -> str:
    """Highlighted code as HTML. Programs wrap, so that a person sees all that they approve. Other text scrolls."""
    import pygments
    from pygments.util import ClassNotFound

    try:
        lexer = _lexer(language.lower()) if language else None
    except ClassNotFound:
        lexer = None
    inner = pygments.highlight(printable(code), lexer, _formatter()) if lexer else escape(code)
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
