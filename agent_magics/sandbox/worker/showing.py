"""`display()` inside the sandbox. It prints a text form for the model, and leaves a richer one for the person."""

from __future__ import annotations

import base64
import builtins
import contextlib
import html
import importlib.abc
import importlib.machinery
import importlib.util
import json
import os
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

PLOTLY, VEGA_LITE = "application/vnd.plotly.v1+json", "application/vnd.vegalite.v5+json"
MADE_FILE = "application/vnd.agent-magics.file"
"""The media type for a picture file in the work dir. The data is the file's name."""
FIGURE_START, FIGURE_END = "[The user sees ", ".]"
_METHODS = {
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "image/svg+xml": "_repr_svg_",
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
}
MEDIA_TYPES = (PLOTLY, VEGA_LITE, MADE_FILE, *_METHODS)
_LONGEST_CELL = 300
_TAG = re.compile(r"<(style|script)\b.*?</\1>|<[^<>]*>", re.S)
_path = ""


def install(path: str) -> None:
    """Installs `display()`. What it shows is appended to `path`, one JSON value a line."""
    global _path
    _path = path
    vars(builtins)["display"] = display
    os.environ |= {"POLARS_FMT_MAX_COLS": "-1", "POLARS_FMT_STR_LEN": str(_LONGEST_CELL), "POLARS_TABLE_WIDTH": "-1"}
    _WhenImported(
        {
            "pandas": _show_all_columns,
            "IPython.display": lambda module: setattr(module, "display", display),
            "plotly.io": lambda module: setattr(module, "show", lambda figure, *_, **__: display(figure)),
        }
    )


def _show_all_columns(pandas: Any) -> None:
    for name, value in {"max_columns": None, "max_colwidth": _LONGEST_CELL, "expand_frame_repr": False}.items():
        pandas.set_option(f"display.{name}", value)


def display(*values: Any, raw: bool = False, **_: Any) -> None:
    for value in values:
        if raw:
            _show_bundle(value, value.get("text/plain", ""))
        elif _comes_from("matplotlib", value) or _comes_from("seaborn", value):
            figures = sys.modules.get("agent_magics_figures")
            figures.show_figure(value.figure) if figures and hasattr(value, "savefig") else print(repr(value))
        elif _comes_from("plotly", value) or _comes_from("altair", value):
            _show_chart(value)
        else:
            is_styled = type(value).__name__ == "Styler" and _comes_from("pandas", value)
            _show_bundle(_bundle(value), value.to_string().rstrip() if is_styled else repr(value))


def _comes_from(library: str, value: Any) -> bool:
    return any(kind.__module__.partition(".")[0] == library for kind in type(value).__mro__)


def show(text: str, media_type: str, data: str | bytes) -> None:
    print(text)
    encoded = base64.b64encode(data if isinstance(data, bytes) else data.encode(errors="replace")).decode()
    with contextlib.suppress(OSError), open(_path, "a") as file:
        file.write(json.dumps([text, media_type, encoded]) + "\n")


def figure_line(kind: str, title: object) -> str:
    titled = f" titled “{' '.join(title.split())}”" if title and isinstance(title, str) else ""
    return f"{FIGURE_START}{kind}{titled}{FIGURE_END}"


def _show_chart(value: Any) -> None:
    try:
        if hasattr(type(value), "add_trace"):
            show(figure_line("a plotly chart", value.layout.title.text), PLOTLY, value.to_json())
        elif hasattr(type(value), "interactive"):
            title = (spec := value.to_dict()).get("title")
            text = figure_line("an altair chart", title.get("text") if isinstance(title, dict) else title)
            show(text, VEGA_LITE, json.dumps(spec))
        else:
            print(repr(value))
    except Exception as error:
        print(f"[sandbox] The chart can't be shown: {str(error).strip().partition(chr(10))[0][:300]}")


def _bundle(value: Any) -> dict[str, Any]:
    """The first rich form that the value offers. As in a notebook, one that fails is passed over."""
    for media_type, name in _METHODS.items():
        with contextlib.suppress(Exception):
            if data := getattr(type(value), name)(value):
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
        show(figure_line("a picture", None), media_type, base64.b64decode(data) if is_base64 else data)
    else:  # a repr such as <HTML object at 0x7f...> says nothing, and differs on every run
        words = " ".join(html.unescape(_TAG.sub(" ", str(data))).split()) if media_type == "text/html" else str(data)
        show(words if text.startswith("<") and text.endswith(">") else text, media_type, data)


class _WhenImported(importlib.abc.MetaPathFinder):
    """Adjusts a library once generated code has imported it, without importing it for code that doesn't."""

    def __init__(self, adjustments: Mapping[str, Callable[[Any], None]]) -> None:
        self._waiting = dict(adjustments)
        for name in self._waiting.keys() & sys.modules.keys():
            self._waiting.pop(name)(sys.modules[name])
        self._is_finding = False
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name not in self._waiting or self._is_finding:
            return None
        self._is_finding = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_finding = False
        if spec and isinstance(loader := spec.loader, importlib.machinery.SourceFileLoader):
            execute = loader.exec_module

            def execute_and_adjust(module: Any) -> None:
                execute(module)
                self._waiting[name](module)

            vars(loader)["exec_module"] = execute_and_adjust
        return spec
