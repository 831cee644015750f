"""Finds the secrets among a server's settings, and has them masked from then on."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

from agent_magics.core.redaction import protect

_SECRET = re.compile(r"key|token|secret|passw|credential|cookie|auth(?!or(?!iz))|(?<![a-z])(pat|pass|pwd|sig)$", re.I)
_PUBLIC = re.compile(r"(^|[_-])(user|name|id|email|region|host|project|lang|model|dir|folder|file|path)$", re.I)
_LIKE_A_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w.+/=~:-]{16,}", re.ASCII)
_SCHEME = re.compile(r"^(bearer|basic|token)\s+", re.I)
# Matches name-value pairs inside a text: --token=x, a database's connection string, or headers written as JSON.
_INNER = re.compile(r"""(?<![\w-])([\w-]+)["']? ?[=:] ?(?=["']?((?:(?i:bearer|basic|token) )?[^\s;,"'&]+))""")
ADDRESS = re.compile(r"(?<![\w+.-])[a-z][\w+.-]*://\S+", re.I)


def mask(name: str, value: str) -> bool:
    """Masks a variable's or header's value if its name or its form suggests a secret. Returns whether it did."""
    looks_secret = _LIKE_A_TOKEN.fullmatch(_SCHEME.sub("", value.strip())) and not _PUBLIC.search(name)
    return any([_mask_inner(value), bool(_SECRET.search(name) or looks_secret) and _mask_whole(value)])


def mask_arguments(words: Sequence[str]) -> None:
    """Masks secrets in a command line by name only, as after --token, since a versioned package looks like a token."""
    for before, word in zip(["", *words], words, strict=False):
        _mask_inner(word)
        if re.fullmatch(r"-[\w-]+", before) and _SECRET.search(before) and not word.startswith("-"):
            _mask_whole(word)


def _mask_whole(value: str) -> bool:
    """Masks a value, unless it is a path or address, which a model needs, or a variable yet to be filled in."""
    is_path = os.path.exists(value) or os.path.isdir(value.split(os.pathsep)[0])
    if is_path or not value or ADDRESS.match(value) or re.search(r"\$\{.*\}|(^| )\$[A-Z_][A-Z0-9_]*$", value):
        return False
    for secret in (value, _SCHEME.sub("", value.strip())):
        protect(secret)
        protect(json.dumps(secret)[1:-1])  # also its JSON-escaped form
    return True


def _mask_inner(text: str) -> bool:
    named = [_mask_whole(value) for name, value in _INNER.findall(text) if _SECRET.search(name)]
    return any([*named, *map(_mask_address, ADDRESS.findall(text))])


def _mask_address(address: str) -> bool:
    try:
        parts = urlsplit(address)
    except ValueError:
        return bool(protect(address))
    fields = [field.partition("=") for field in parts.query.split("&")]
    found = [parts.password or "", *(value for name, _, value in fields if _SECRET.search(name))]
    pieces = (parts.username or "", *parts.path.split("/"))
    found += [piece for piece in pieces if re.fullmatch(r"(?=.*\d)[\w=-]{24,}", piece)]
    masked = [_mask_whole(spelling) for secret in found for spelling in (secret, unquote(secret))]
    return any(masked)
