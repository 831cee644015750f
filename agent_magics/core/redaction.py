"""Keeps API keys out of everything that is shown, stored or sent as text."""

from __future__ import annotations

import base64
import re

MASK = "[key hidden]"
SECRET_NAME = re.compile(r"(?:api[_-]?key|(?:access|secret|private)_key|token|secret|password)\Z", re.I)
"""Matches the end of the name of a variable that holds a key."""
_ASSIGNED = re.compile(
    r"""(?:API_?KEY|(?:ACCESS|SECRET|PRIVATE)_KEY|TOKEN|SECRET|PASSWORD)[ \t]{0,3}=[ \t]{0,3}"""
    r"""["'“]?(?P<a>[\w./+=:~-]+)|"""
    r"""(?i:api[_-]key|authorization)\\?["']?\s{0,3}:\s{0,3}\\?["'](?:Bearer )?(?P<b>[\w./+=:~-]+)""",
    re.ASCII,
)
"""Matches a key's value where `.env` or a config list assigns it."""
_keys: tuple[str, ...] = ()


class Secret(str):
    """A key: a normal string, except that its repr hides it."""

    __slots__ = ()

    def __repr__(self) -> str:
        return repr(MASK)


def protect(key: str) -> Secret:
    global _keys
    key = key.strip()
    if key.startswith("Bearer "):
        protect(key.removeprefix("Bearer "))
    # Placeholders such as "ollama" or "not-needed" are ordinary words, which must survive in messages.
    looks_real = len(key) >= 16 or (len(key) >= 8 and any(char.isdigit() for char in key))
    if looks_real and key not in _keys:
        _keys = tuple(sorted((*_keys, key), key=len, reverse=True))
    return Secret(key)


def protect_keys_in(config: str) -> None:
    for found in _ASSIGNED.finditer(config):
        protect(found["a"] or found["b"])


def without_assigned_keys(text: str) -> str:
    """Masks assigned keys in text that may quote a key file. Only long values with a digit count, so code stays."""

    def masked(found: re.Match[str]) -> str:
        key = found["a"] or found["b"]
        is_key = len(key) >= 16 and re.search(r"\d", key) and not re.fullmatch(r"[a-z_.]+\d*|[A-Z_.]+\d*", key)
        return found[0].removesuffix(key) + MASK if is_key else found[0]

    return _ASSIGNED.sub(masked, text)


def without_unfinished_key(text: str) -> str:
    """Holds back an assigned value at the end of text that is still growing, since it may become a key."""
    for found in _ASSIGNED.finditer(text, text.rfind("\n") + 1):
        if found.end() == len(text):
            return text[: found.start(found.lastgroup or 0)]
    return text


def redact(text: str) -> str:
    for key in _keys:
        text = text.replace(key, MASK)
    return text


def clean(text: str) -> str:
    """Text that is safe to keep: no keys, and no lone surrogates, which no file or socket takes."""
    return redact(text if text.isascii() else text.encode(errors="replace").decode())


def redact_unfinished(text: str) -> str:
    """Masks keys in text that is still streaming, and holds back an ending that may be the start of a key."""
    text = clean(text)
    for key in _keys:
        for length in range(min(len(key) - 1, len(text)), 0, -1):
            if text.endswith(key[:length]):
                return text[:-length]
    return text


def holds_key(data: bytes) -> bool:
    return any(key.encode() in data for key in _keys)


def holds_key_in_base64(text: str) -> bool:
    """Whether base64 text holds a known key. A key has three encodings, depending on its byte offset."""
    middles = (key.encode()[skipped:] for key in _keys for skipped in range(3))
    return any(base64.b64encode(middle[: len(middle) // 3 * 3]).decode() in text for middle in middles)
