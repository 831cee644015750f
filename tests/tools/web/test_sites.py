"""Which addresses are private, and what a SITE covers. Nothing here opens a connection."""

import pytest

from agent_magics import UsageError
from agent_magics.core.links import addresses_in
from agent_magics.tools.web.sites import Site, is_private, may_connect

PRIVATE = """127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 100.100.100.200
168.63.129.16 224.0.0.1 255.255.255.255 198.18.0.1 ::1 :: fe80::1%eth0 fd00:ec2::254 fec0::1 ff02::1 ::ffff:127.0.0.1
::ffff:a00:1 64:ff9b::7f00:1 2002:a00:1:: ::127.0.0.1 2130706433 0x7f.1 127.1 0177.0.0.1"""


@pytest.mark.parametrize("address", PRIVATE.split())
def test_private_addresses(address):
    assert is_private(address)


@pytest.mark.parametrize("address", ["93.184.215.14", "172.32.0.1", "2606:4700::1", "::ffff:93.184.215.14"])
def test_public_addresses(address):
    assert not is_private(address)


@pytest.mark.parametrize(
    ("site", "address", "port", "is_allowed"),
    [
        ("10.0.0.5:8000", "10.0.0.5", 8000, True),
        ("10.0.0.5:8000", "10.0.0.5", 8001, False),
        ("10.0.0.5", "10.0.0.5", 443, True),
        ("10.0.0.5", "10.0.0.5", 8888, False),
        ("localhost:8000", "::1", 8000, True),
        ("[fd00::1]:80", "fd00::1", 80, True),
        ("example.org", "10.0.0.5", 443, False),
    ],
)
def test_a_private_address_must_be_a_site_itself(site, address, port, is_allowed):
    assert may_connect(address, port, [Site.of(site)]) == is_allowed


def test_a_site_is_its_host_with_or_without_www():
    hosts = ["example.org", "www.example.org", "x.example.org", "example.org.evil.test", "badexample.org"]
    assert [host for host in hosts if Site.of("https://Example.org/").has(host, 443)] == hosts[:2]


@pytest.mark.parametrize("text", ["example.org/docs", "*.example.org", "a b", "me@example.org", "example.org:x", "", 3])
def test_what_is_no_host_is_refused(text):
    with pytest.raises(UsageError, match="Give a host"):
        Site.of(text)


def test_addresses_in_text_end_before_punctuation():
    text = "See [it](https://a.test/Mars_(planet)), (http://b.test/x?y=1) or <https://c.test>. Or d.test/e."
    assert addresses_in(text) == ["https://a.test/Mars_(planet)", "http://b.test/x?y=1", "https://c.test"]
    assert addresses_in(text, is_typed=True)[-1] == "d.test/e"
