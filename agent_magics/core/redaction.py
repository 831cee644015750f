"""Keeps API keys out of everything that is shown, stored or sent as text."""

from __future__ import annotations

import base64
import contextlib
import re
import threading
from collections.abc import Iterable, Iterator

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
_IN_SOURCE = re.compile(
    r"""(?:key|token|secret|passw(?:or)?d|pwd|credentials?)["']?\]?(?:\s?:\s?str)?\s{0,3}(?:=|:|(?<=["']),)\s{0,3}"""
    r"""[rbf]?(?P<quote>["'])(?P<a>(?=[^\s"']*\d)[^\s"']{8,})(?P=quote)|"""
    r"""(?:secret|passw(?:or)?d|pwd|api_?key)["']?\]?\s{0,3}[=:]\s{0,3}[rbf]?["'](?P<b>[^"'\n]+)|"""
    r"""(?:[%!](?:set_env|env|export) \w*(?:key|token|secret|password)[ =]|"""
    r"""[?&;](?:\w*key|\w*token|pwd|password)=|Bearer )"""
    r"""(?P<c>[^\s"'&;{][^\s"'&;]{3,})|"""
    r"""://[^\s/:@"']{0,100}:(?P<d>[^\s/"'{]+)@|"""
    r"""\b(?P<e>(?-i:sk-|hf_|gh[pousr]_|github_pat_|gsk_|xai-|xox.-|tvly-|AKIA|AIza|eyJ)[\w.-]{16,})""",
    re.I,
)
"""Matches a secret as people write one in code: under a telling name, in an address, or with a well-known start."""
_listing = threading.Lock()
_lasting: set[str] = set()
_passing: list[str] = []
_keys: tuple[str, ...] = ()
"""Both kinds, with the longest first."""


class Secret(str):
    """A key: a normal string, except that its repr hides it."""

    __slots__ = ()

    def __repr__(self) -> str:
        return repr(MASK)


def protect(key: str) -> Secret:
    key = key.strip()
    if key.startswith("Bearer "):
        protect(key.removeprefix("Bearer "))
    with _listing:
        if key not in _lasting:
            _lasting.add(key)
            _list_keys()
    return Secret(key)


@contextlib.contextmanager
def protected_meanwhile(secrets: Iterable[str]) -> Iterator[None]:
    """For texts that are only guessed to be secrets, which another chat may have every reason to say."""
    own = [secret.strip() for secret in secrets]
    with _listing:
        _passing.extend(own)
        _list_keys()
    try:
        yield
    finally:
        with _listing:
            for secret in own:
                _passing.remove(secret)
            _list_keys()


def _list_keys() -> None:
    """Placeholders such as "ollama" or "not-needed" are ordinary words, which must survive in messages."""
    global _keys
    real = (key for key in {*_lasting, *_passing} if len(key) >= (8 if re.search(r"\d", key) else 16))
    _keys = tuple(sorted(real, key=len, reverse=True))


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


def without_secrets(source: str) -> str:
    """Masks more than `clean` does, for a user's code that a model is shown. It may hide a harmless text too."""

    def masked(found: re.Match[str]) -> str:
        start, end = found.span(next(name for name in "abcde" if found[name]))
        if found.string.startswith(MASK, start):
            return found[0]
        return found.string[found.start() : start] + MASK + found.string[end : found.end()]

    return _IN_SOURCE.sub(masked, without_assigned_keys(clean(source)))


def without_unfinished_key(text: str) -> str:
    """Holds back an assigned value at the end of text that is still growing, since it may become a key."""
    for found in _ASSIGNED.finditer(text, text.rfind("\n") + 1):
        if found.end() == len(text):
            return text[: found.start(found.lastgroup or 0)]
    return text


def redact(text: str, keys: Iterable[str] | None = None) -> str:
    for key in _keys if keys is None else keys:
        text = text.replace(key, MASK)
    return text


def clean(text: str, keys: Iterable[str] | None = None) -> str:
    """Text that is safe to keep: no keys, and no lone surrogates, which no file or socket takes."""
    return redact(text if text.isascii() else text.encode(errors="replace").decode(), keys)


def clean_program(code: str) -> str:
    """It leaves what is only guessed to be a secret, since a masked word would change the result."""
    return clean(code, [key for key in _keys if key in _lasting])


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
