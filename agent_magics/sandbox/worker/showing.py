"""`display()` inside the sandbox. It prints a text form for the model, and leaves a richer one for the person."""

from __future__ import annotations

import base64
import builtins
import contextlib
import json
import os
import sys
from typing import Any

from agent_magics.sandbox.worker.when_imported import WhenImported

PLOTLY, VEGA_LITE = "application/vnd.plotly.v1+json", "application/vnd.vegalite.v5+json"
MADE_FILE = "application/vnd.agent-magics.file"
"""Its data is the name of a picture in the work dir."""
FIGURE = "[The user sees {}.]"
_METHODS = {
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "image/svg+xml": "_repr_svg_",
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
}
MEDIA_TYPES = (PLOTLY, VEGA_LITE, MADE_FILE, *_METHODS)
_path = ""


def install(path: str) -> None:
    """What is shown goes to this file, as a JSON object on each line."""
    global _path
    _path = path
    vars(builtins)["display"] = display
    os.environ |= {"POLARS_FMT_MAX_COLS": "-1", "POLARS_FMT_STR_LEN": "10000", "POLARS_TABLE_WIDTH": "-1"}
    WhenImported(
        {
            "pandas": _show_all_columns,
            "IPython.display": lambda module: setattr(module, "display", display),
            "plotly.io": lambda module: setattr(module, "show", lambda figure, *_, **__: display(figure)),
        }
    )


def _show_all_columns(pandas: Any) -> None:
    for name, value in {"max_columns": None, "max_colwidth": None, "expand_frame_repr": False}.items():
        pandas.set_option(f"display.{name}", value)


def display(*values: Any, raw: bool = False, **_: Any) -> None:
    for value in values:
        if raw:
            _show_bundle(value, value.get("text/plain", ""))
        elif hasattr(value, "savefig") and "agent_magics_figures" in sys.modules:
            sys.modules["agent_magics_figures"].show_figure(getattr(value, "figure", value))
        elif chart := _as_chart(value):
            show(*chart)
        else:
            _show_bundle(_bundle(value), repr(value))


def show(text: str, media_type: str, data: str | bytes) -> None:
    print(text)
    encoded = base64.b64encode(data if isinstance(data, bytes) else data.encode(errors="replace")).decode()
    with contextlib.suppress(OSError), open(_path, "a") as file:
        file.write(json.dumps([text, media_type, encoded]) + "\n")


def figure_line(kind: str, title: object) -> str:
    return FIGURE.format(f"{kind} titled “{' '.join(title.split())}”" if title and isinstance(title, str) else kind)


def _as_chart(value: Any) -> tuple[str, str, str] | None:
    libraries = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    if "plotly" in libraries and hasattr(value, "layout"):
        return figure_line("a plotly chart", value.layout.title.text), PLOTLY, value.to_json()
    if "altair" in libraries and hasattr(value, "interactive"):
        title = (spec := value.to_dict()).get("title")
        text = figure_line("an altair chart", title.get("text") if isinstance(title, dict) else title)
        return text, VEGA_LITE, json.dumps(spec)
    return None


def _bundle(value: Any) -> dict[str, Any]:
    """The first rich form that the value offers. As in a notebook, one that fails is passed over."""
    for media_type, name in () if isinstance(value, type) else _METHODS.items():
        with contextlib.suppress(Exception):
            if data := getattr(value, name)():
                return {media_type: data[0] if isinstance(data, tuple) else data}
    return {}


def _show_bundle(bundle: dict[str, Any], text: str) -> None:
    media_type = next((kind for kind in _METHODS if isinstance(bundle.get(kind), str | bytes)), None)
    if media_type is None:
        print(text)
        return
    data = bundle[media_type]
    if media_type.startswith("image/"):
        is_base64 = isinstance(data, str) and media_type != "image/svg+xml"
        show(FIGURE.format("a picture"), media_type, base64.b64decode(data) if is_base64 else data)
    else:  # a repr such as <HTML object at 0x7f...> says nothing, and differs on every run
        show(str(data) if text.startswith("<") and text.endswith(">") else text, media_type, data)
