"""What lies on top of a PDF's page: filled fields, comments and links."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

_DEEPEST_FIELD = 32
_PASSWORD_FLAG, _BUTTON_FLAG = 1 << 13, 1 << 16


def entry(owner: Any, key: str, default: Any = None) -> Any:
    """A PDF dictionary's entry, with references resolved, unlike `get`. A missing owner or a null gives `default`."""
    from pypdf.generic import is_null_or_none

    value = owner[key] if isinstance(owner, dict) and key in owner else None
    return default if is_null_or_none(value) else value


def lines(page: Any, text: str) -> list[str]:
    """A page's annotations as lines of text. Links that the page's `text` already spells out are skipped."""
    found = (line for one in entry(page, "/Annots", []) for line in _lines_of(one.get_object(), text))
    return list(dict.fromkeys(found))  # each button of a group gives the group's value


def _lines_of(annotation: Any, text: str) -> Iterator[str]:
    kind = entry(annotation, "/Subtype")
    if kind == "/Widget":
        yield from _field(annotation)
    elif kind == "/Link":
        if (address := _as_text(entry(entry(annotation, "/A"), "/URI", ""))) and address not in text:
            yield f"[link: {address}]"
    elif kind != "/Popup" and (comment := _as_text(entry(annotation, "/Contents", "")).strip()):
        yield comment if kind == "/FreeText" else f"[comment: {comment}]"


def _field(widget: Any) -> Iterator[str]:
    family = [widget]
    while len(family) < _DEEPEST_FIELD and (parent := entry(family[-1], "/Parent")):
        family.append(parent)

    def inherited(key: str, default: Any = "") -> Any:
        return next((value for one in family if (value := entry(one, key)) is not None), default)

    if inherited("/Ff", 0) & (_PASSWORD_FLAG | _BUTTON_FLAG):
        return
    name = ".".join(_as_text(one["/T"]) for one in reversed(family) if "/T" in one)
    if (hint := _as_text(inherited("/TU"))) and hint != name:  # a name is often a code, and the hint says what it is
        name += f" ({hint})"
    value, options = inherited("/V"), [one.get_object() for one in inherited("/Opt", [])]
    if inherited("/FT") == "/Sig":
        shown = "signed" if value else ""
    elif inherited("/FT") == "/Btn":
        state = _as_text(value).removeprefix("/") or "Off"
        is_place = state.isdecimal() and int(state) < len(options)
        shown = "not ticked" if state == "Off" else _as_text(options[int(state)]) if is_place else state
    else:
        labels = {_as_text(one[0]): _as_text(one[-1]) for one in options if isinstance(one, list) and one}
        chosen = map(_as_text, value if isinstance(value, list) else [value])
        shown = ", ".join(labels.get(one, one) for one in chosen)
    if shown.strip():
        yield f"{name}: {shown}"


def _as_text(value: Any) -> str:
    from pypdf.generic import create_string_object

    value = value.get_object() if hasattr(value, "get_object") else value
    if hasattr(value, "get_data"):  # a long value is a stream
        value = create_string_object(value.get_data())
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).replace("\r", "\n")
