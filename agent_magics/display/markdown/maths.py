"""LaTeX as MathML, which needs no script."""

from __future__ import annotations

import re

import nh3

from agent_magics.display.html import MONO, escape

_TAGS = set(
    """math mi mn mo ms mtext mspace mrow mfrac msqrt mroot mstyle mpadded mphantom menclose msub msup msubsup
    munder mover munderover mtable mtr mtd""".split()  # noqa: SIM905
)
_ATTRIBUTES = {"display", "mathvariant", "stretchy", "fence", "form", "accent", "columnalign", "linethickness"}
# The converter knows only one of the environments that stack lines, and none that merely wraps one.
_STACKED = re.compile(r"\\(begin|end)\{(?:align(?:ed)?|gather(?:ed)?|multline|split)\*?\}")
_WRAPPER = re.compile(r"\\(?:begin|end)\{equation\*?\}|\\(?:nonumber|notag)\b")
_MACRO = re.compile(r"newcommand|newenvironment|\\def|\\Declare")  # these can expand without end


def typeset(latex: str, *, is_displayed: bool) -> str:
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
    mathml = nh3.clean(converted, tags=_TAGS, attributes={"*": _ATTRIBUTES})
    # Chromium lines columns up only by CSS.
    return re.sub(
        r'<mtd columnalign="(left|right)"', r'<mtd style="text-align:-webkit-\1;padding:3px 0" columnalign="\1"', mathml
    )
