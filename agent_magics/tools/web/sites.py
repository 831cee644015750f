"""The SITEs of `--web`, and which network addresses are private."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from agent_magics.core.errors import UsageError

_USUAL_PORTS = (80, 443)
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_AZURE_HOST = ipaddress.ip_address("168.63.129.16")  # it looks public, but only a virtual machine's own host has it


class Site(NamedTuple):
    host: str
    port: int | None = None

    @classmethod
    def of(cls, text: object) -> Site:
        """An address with a scheme will do too, but not one with a path, which would promise a narrower limit."""
        try:
            parts = urlsplit(text if "://" in text else f"//{text}") if isinstance(text, str) else urlsplit("")
            host, port = (parts.hostname or "").rstrip(".").encode("idna").decode(), parts.port
        except ValueError:
            host = ""
        if not re.fullmatch(r"[\w.-]+|[0-9a-f:.]+", host) or parts.path.strip("/") or parts.query or parts.username:
            raise UsageError(f"--web can't be {text!r:.60}. Give a host, such as en.wikipedia.org or localhost:8000.")
        return cls(host, port)

    def has(self, host: str, port: int) -> bool:
        """With or without "www.", but no other subdomain, since those often belong to other people."""
        is_same = host.rstrip(".").removeprefix("www.") == self.host.removeprefix("www.")
        return is_same and port in ((self.port,) if self.port else _USUAL_PORTS)

    def __str__(self) -> str:
        return (f"[{self.host}]" if ":" in self.host else self.host) + (f":{self.port}" if self.port else "")


def is_private(address: str) -> bool:
    """Whether an IP address is any but a public one. So is a text that isn't plainly an address, such as 0x7f.1."""
    try:
        number = ipaddress.ip_address(address.partition("%")[0])
    except ValueError:
        return True
    if isinstance(number, ipaddress.IPv6Address):
        inner = (
            ipaddress.IPv4Address(number.packed[-4:]) if number in _NAT64 else number.ipv4_mapped or number.sixtofour
        )
        if inner:
            return is_private(str(inner))
        if number.is_site_local or number.is_reserved:
            return True
    return not number.is_global or number.is_multicast or number == _AZURE_HOST


def may_connect(address: str, port: int, sites: Sequence[Site]) -> bool:
    """A private address must be a SITE itself. A name that only leads there doesn't count, but for localhost."""
    names = [address, *["localhost"] * (address in ("127.0.0.1", "::1"))]
    return not is_private(address) or any(site.has(name, port) for site in sites for name in names)
