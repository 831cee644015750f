"""What a run of code printed, displayed and made, as HTML. All of it is untrusted."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

import nh3

from agent_magics.core.messages import CodeRun, Shown
from agent_magics.core.parts import File
from agent_magics.display import html, words
from agent_magics.display.charts import CHART_TYPES, EMBEDDED_PICTURE, UnsafeChart, safe_spec
from agent_magics.display.html import AMBER, GREEN, RED, Card, escape
from agent_magics.display.markdown import rendering
from agent_magics.sandbox.explain import last_states
from agent_magics.sandbox.worker.showing import FIGURE_END, FIGURE_START, MADE_FILE

_PICTURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}
_SVG = "image/svg+xml"
_TAGS = {
    *("table", "caption", "thead", "tbody", "tfoot", "tr", "th", "td", "div", "span", "p", "br", "hr", "pre", "code"),
    *("b", "strong", "i", "em", "u", "s", "small", "sub", "sup", "ul", "ol", "li", "h1", "h2", "h3", "h4", "img"),
}
# Formatting tags, which a parser reopens in every later paragraph if they are unclosed.
_FORMATTING_TAG = re.compile(rb"<(?:a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)\b", re.I)
_MOST_TAGS, _MOST_REOPENED = 20_000, 200_000
_NOT_DRAWN = "This front end draws no such chart. JupyterLab does, with plotly installed beside it for plotly's."


def data_url(data: bytes, media_type: str = "application/octet-stream") -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def picture_url(thing: File | Shown) -> str | None:
    """A picture's data URL, or None. Use it only in an <img>, where an SVG can neither run nor fetch anything."""
    data = thing.data or b""
    is_svg = isinstance(thing, Shown) and thing.media_type == _SVG
    kind = _SVG if is_svg else next((kind for start, kind in _PICTURES.items() if data.startswith(start)), None)
    return kind and data_url(data, kind)


def in_order(run: CodeRun) -> Iterator[str | Shown | File]:
    """A run's output in order: printed text, with displayed items in place of their text, then other pictures."""
    rest, pictures = last_states(run.output), {file.name: file for file in run.files if picture_url(file)}
    for shown in run.shown:
        thing = pictures.pop(shown.data.decode(errors="replace"), None) if shown.media_type == MADE_FILE else shown
        before, found, after = rest.partition(shown.text) if shown.text else ("", "", "")
        if found:
            rest = after
            yield from [before.strip("\n")] if before.strip() else []
        yield from [thing] if thing else []
    yield from [rest.strip("\n")] if rest.strip() else []
    yield from pictures.values()


def verdict(run: CodeRun) -> str:
    return f"✗ exit code {run.exit_code}" if run.exit_code else "✓ exit code 0"


def code_result(run: CodeRun) -> Card:
    parts, charts = [rendering.as_typed(run.edited)], []
    parts.append(f"<div>{html.quiet(verdict(run), RED if run.exit_code else GREEN)}</div>")
    for thing in in_order(run):
        if isinstance(thing, Shown) and thing.media_type in CHART_TYPES:
            try:
                charts.append({thing.media_type: safe_spec(thing), "text/plain": _NOT_DRAWN})
                caption = html.quiet(f"{chart_name(thing)}: ")
            except UnsafeChart as why:
                caption = html.quiet(f"{chart_name(thing)} is not drawn, since {why}: ", AMBER)
            parts.append(f"<div>{caption}{_link('chart.json', thing.data, 'its data')}</div>")
        else:
            parts.append(html.pre(thing, wraps=False) if isinstance(thing, str) else _shown(thing))
    parts.append(new_files(run.files))
    parts += [f"<div>{html.quiet(hint, AMBER)}</div>" for hint in run.hints]
    return Card("".join(parts), "", tuple(charts))


def new_files(files: Sequence[File]) -> str:
    return f"<div>{html.quiet('New files: ')}{', '.join(map(_file_link, files))}</div>" if files else ""


def chart_name(shown: Shown) -> str:
    name = shown.text.removeprefix(FIGURE_START).removesuffix(FIGURE_END)
    return name[:1].upper() + name[1:]


def _shown(thing: Shown | File) -> str:
    if address := picture_url(thing):
        return html.image(address, thing.name if isinstance(thing, File) else "A picture that the code displayed")
    assert isinstance(thing, Shown)
    if thing.media_type in ("text/markdown", "text/latex"):
        return rendering.render(thing.data.decode(errors="replace"))
    if markup := _sanitised(thing):
        return f'<div style="{html.SCROLLS};max-height:420px">{markup}</div>'
    return html.pre(thing.text, wraps=False)


def _sanitised(shown: Shown) -> str:
    """Displayed HTML, reduced to tables, plain markup and embedded pictures. Empty if it isn't HTML or is too big."""
    tags = shown.data.count(b"<")
    if (
        shown.media_type != "text/html"
        or tags > _MOST_TAGS
        or tags * len(_FORMATTING_TAG.findall(shown.data)) > _MOST_REOPENED
    ):
        return ""
    cell = {"style": f"{html.CELL};text-align:right;white-space:nowrap"}
    return nh3.clean(
        html.printable(shown.data.decode(errors="replace")),
        tags=_TAGS,
        attributes={"td": {"colspan", "rowspan"}, "th": {"colspan", "rowspan"}, "img": {"src", "alt"}, "*": set()},
        attribute_filter=lambda _, name, value: value if name != "src" or EMBEDDED_PICTURE.match(value) else None,
        set_tag_attribute_values={"table": {"style": html.TABLE}, "td": cell, "th": cell},
        url_schemes={"data"},
    ).strip()


def _link(name: str, data: bytes, text: str) -> str:
    return f'<a download="{escape(name)}" href="{data_url(data)}" style="font-size:12px;{html.LINK}">{escape(text)}</a>'


def _file_link(file: File) -> str:
    if file.data is None:
        return html.quiet(f"{file.name} ({words.size(file.size)}, only in the work dir)")
    return _link(PurePosixPath(file.name).name, file.data, file.name) + html.quiet(f" ({words.size(file.size)})")
