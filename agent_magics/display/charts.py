"""Passes a chart on to the front end's own renderer, unless it could make the page fetch or run something."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from agent_magics.core.messages import Shown
from agent_magics.sandbox.worker.showing import PLOTLY, VEGA_LITE

CHART_TYPES = (PLOTLY, VEGA_LITE)
_CSS_ADDRESS = re.compile(r"(?:url|image-set|src)\(", re.I)

_MAP = re.compile(r"(?:scatter|density)(?:geo|map|mapbox)|choropleth\w*|(?:geo|map|mapbox)\d*|geojson")
EMBEDDED_PICTURE = re.compile(r"data:image/(?:png|jpeg|gif);base64,")
# In plotly's text, a tag with attributes can load a style, and a backslash can start a macro of MathJax.
_LIVE_TEXT = re.compile(r"<(?!/?(?:br|b|i|em|sub|sup|extra)/?>)|\\")

_FETCHING_KEYS = ("url", "href", "cursor", "element")
_EXPRESSION_KEY = re.compile(r"calculate|filter|signal|test|on|clear|translate|zoom|toggle|update|events|\w*[eE]xpr")
_REACHES_THE_PAGE = re.compile(r"""(?<![\w.'"])(?:event(?!\.\w+Key\b)|vlSelection\w*|setdata|modify|view)\b|\\""")
_INPUT_KEYS = {"input", "name", "options", "labels", "min", "max", "step", "legend"}
# Safe embed options: a canvas fetches nothing, while tooltips show pictures and "View source" writes raw HTML.
_EMBEDDING = {
    "renderer": "canvas",
    "ast": True,
    "tooltip": False,
    "actions": {"export": True, "source": False, "compiled": False, "editor": False},
}


class UnsafeChart(ValueError):
    """A chart that could fetch or run something. The message completes "The chart is not drawn, since ..."."""


def safe_spec(shown: Shown) -> dict[str, Any]:
    try:
        spec = json.loads(shown.data, parse_constant=lambda _: None)
        json.dumps(spec, ensure_ascii=False, allow_nan=False).encode()
        return _plotly(spec) if shown.media_type == PLOTLY else _vega_lite(spec)
    except UnsafeChart:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UnsafeChart("its data is malformed") from None


def _entries(node: Any, skipped: tuple[str, ...] = (), key: str = "") -> Iterator[tuple[str, Any]]:
    """Every value with the key that it stands under, which a list's items share."""
    yield key, node
    if isinstance(node, list):
        for item in node:
            yield from _entries(item, skipped, key)
    elif isinstance(node, dict):
        for name, value in node.items():
            if name not in skipped:
                yield from _entries(value, skipped, name)


def _plotly(spec: dict[str, Any]) -> dict[str, Any]:
    figure = {name: part for name, part in spec.items() if name in ("data", "layout", "frames")}
    for part in figure.get("layout", {}).get("template", {}).values():  # it has styles for maps, used or not
        for name in list(filter(_MAP.fullmatch, part)):
            del part[name]
    for key, value in _entries(figure):
        path, text = re.split(r"[.\[\]]", key), value if isinstance(value, str) else ""  # a key may be "a[0].b"
        if any(map(_MAP.fullmatch, path)) or ("type" in path and _MAP.fullmatch(text)):
            raise UnsafeChart("a map fetches its outlines from the web")
        if _CSS_ADDRESS.search(text) or ("source" in path and text and not EMBEDDED_PICTURE.match(text)):
            raise UnsafeChart("it would fetch an address")
        has_action = isinstance(value, dict) and any(name.startswith("args") for name in value)
        if (has_action and value.get("method") != "animate") or (path[1:] and "args" in key):
            raise UnsafeChart("its buttons could change it in any way")
    plain: dict[str, Any] = _with_plain_text(figure)
    return plain


def _with_plain_text(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: value if key == "operation" else _with_plain_text(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_with_plain_text(item) for item in node]
    return _LIVE_TEXT.sub(lambda mark: f"&#{ord(mark[0])};", node) if isinstance(node, str) else node


def _vega_lite(spec: dict[str, Any]) -> dict[str, Any]:
    chart = {name: value for name, value in spec.items() if name not in ("$schema", "usermeta")}
    for key, value in _entries(chart, skipped=("datasets", "values")):
        text = value if isinstance(value, str) else ""
        if key in _FETCHING_KEYS or _CSS_ADDRESS.search(text) or (key in ("mark", "type") and text == "image"):
            raise UnsafeChart("it would fetch an address")
        is_odd_input = key == "bind" and isinstance(value, dict) and not _is_plain_input(value)
        if is_odd_input or (_EXPRESSION_KEY.fullmatch(key) and _REACHES_THE_PAGE.search(text)):
            raise UnsafeChart("it could run a script")
    return chart | {"usermeta": {"embedOptions": _EMBEDDING}}


def _is_plain_input(bind: dict[str, Any]) -> bool:
    """Whether an input binding has only known keys. Any other becomes an HTML attribute, such as `onfocus`."""
    return bind.keys() <= _INPUT_KEYS and not any(isinstance(value, dict) for value in bind.values())
