"""Web addresses in text."""

from __future__ import annotations

import re
from urllib.parse import unquote

_REST = r"[^\s<>\"`\]|，。）]"
_WHOLE = re.compile(rf"https?://(?:\[[0-9a-f:.]+\])?{_REST}*", re.I)
_WITH_OR_WITHOUT_SCHEME = re.compile(
    rf"{_WHOLE.pattern}|(?<![\w@./-])(?:[\w-]+(?:\.[\w-]+)+|localhost)(?:[:/?]{_REST}*)?", re.I
)
_PARTS = re.compile(r"(?:https?://)?([^/?#]*)([^?#]*)([^#]*)", re.I)
_LONGEST, _PUNCTUATION = 2000, ".,;:!?*'’”"


def addresses_in(text: str, *, is_typed: bool = False) -> list[str]:
    """Without the punctuation that follows them. A person may leave out the scheme, so a typed text needs none."""
    found = (_WITH_OR_WITHOUT_SCHEME if is_typed else _WHOLE).findall(text)
    trimmed = (_trimmed(address) for address in found if len(address) <= _LONGEST)
    return list(dict.fromkeys(address.rstrip(_PUNCTUATION * is_typed) for address in trimmed))


def _trimmed(address: str) -> str:
    """Ends at a bracket that it didn't open, as in a Markdown link. Punctuation inside such brackets is its own."""
    depth = 0
    for place, letter in enumerate(address):
        if (depth := depth + (letter == "(") - (letter == ")")) < 0:
            return address[:place]
    return address.rstrip(_PUNCTUATION)


def comparable(address: str) -> str:
    """Equal for two spellings of one page: it has no scheme, fragment, percent-encoding, or closing slash or stop."""
    found = _PARTS.match(address.strip())
    assert found
    return unquote(found[1].lower() + found[2].rstrip("/") + found[3]).rstrip(_PUNCTUATION)
