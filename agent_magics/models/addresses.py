"""Servers' addresses, read as each provider's own tools read them."""

from __future__ import annotations

import contextlib
import ipaddress
import re
from urllib.parse import urlsplit

from agent_magics.core.errors import UsageError
from agent_magics.models.config_files import file_of, from_file
from agent_magics.models.providers import Provider

_OLLAMA_PORT = 11434


def base_url(address: str, provider: Provider, *, from_variable: bool = False) -> str:
    """Normalises an address to a base URL, which stays marked with the file that the address came from."""
    file = file_of(address)
    address = re.sub(r"/chat/completions$|(?<=/v1)/(responses|messages)$", "", address.strip().strip("\"'").rstrip("/"))
    if provider.name == "ollama":
        address = _ollama_address(address)
    try:
        parts = urlsplit(address)
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address:
        raise UsageError(f"{address!r:.100} isn't a server's address. Write it like https://HOST/v1.")
    is_root = from_variable and provider.variable_is_root and not re.search(r"/v\d", parts.path)
    return from_file(address + provider.path if is_root or not parts.path else address, file)


def _ollama_address(address: str) -> str:
    """Makes a URL of OLLAMA_HOST. That is also the server's listen address, so its host may be empty or 0.0.0.0."""
    scheme, has_scheme, rest = address.rpartition("://")
    if address == "ollama.com":
        return "https://ollama.com"
    place, slash, path = rest.partition("/")
    found = re.fullmatch(r"(\[.*\]|[^:]*)(:\d*)?", place)
    host, port = (found[1], (found[2] or "").rstrip(":")) if found else (place, "")
    with contextlib.suppress(ValueError):
        number = ipaddress.ip_address(host.strip("[]") or "0.0.0.0")
        if number.is_unspecified:
            number = ipaddress.ip_address("127.0.0.1" if number.version == 4 else "::1")
        host = str(number) if number.version == 4 else f"[{number}]"
    return f"{scheme or 'http'}://{host}{port or ('' if has_scheme else f':{_OLLAMA_PORT}')}{slash}{path}"


def is_loopback(address: str) -> bool:
    host = urlsplit(address).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def without_password(address: str) -> str:
    return re.sub(r"//[^/]*@|\?.*", lambda part: "//" if part[0].endswith("@") else "", address)
