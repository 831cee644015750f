"""Web addresses in text."""

from __future__ import annotations

import re
from urllib.parse import unquote

_REST = r"[^\s<>\"`\]|，。）]"
_WHOLE = re.compile(rf"https?://(?:\[[0-9a-f:.]+\])?{_REST}*", re.I)
_WITH_OR_WITHOUT_SCHEME = re.compile(rf"{_WHOLE.pattern}|(?<![\w@./-])[\w-]+(?:\.[\w-]+)+(?:[:/?]{_REST}*)?", re.I)
_PARTS = re.compile(r"(?:https?://)?([^/?#]*)([^?#]*)([^#]*)", re.I)
_LONGEST = 2000


def addresses_in(text: str, *, is_typed: bool = False) -> list[str]:
    """Without the punctuation that follows them. A person may leave out the scheme, so a typed text needs none."""
    found = (_WITH_OR_WITHOUT_SCHEME if is_typed else _WHOLE).findall(text)
    return list(dict.fromkeys(_trimmed(address) for address in found if len(address) <= _LONGEST))


def _trimmed(address: str) -> str:
    """Ends at a bracket that it didn't open, as in a Markdown link."""
    depth = 0
    for place, letter in enumerate(address):
        if (depth := depth + (letter == "(") - (letter == ")")) < 0:
            address = address[:place]
            break
    return address.rstrip(".,;:!?*'’”")


def comparable(address: str) -> str:
    """Equal for two spellings of one page: it has no scheme, fragment, percent-encoding or closing slash."""
    found = _PARTS.match(address.strip())
    assert found
    return unquote(found[1].lower() + found[2].rstrip("/") + found[3])
