"""Addresses, certificates and proxies."""

import select
import socket
import socketserver
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from agent_magics import ModelError, UsageError
from agent_magics.models import transport
from tests.support.chats import ask, endpoint_of
from tests.support.server import Server, error


@pytest.fixture(autouse=True)
def new_sessions(monkeypatch):
    """A session reads the environment when it is made."""
    for name in ("no_proxy", "NO_PROXY", "http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"):
        monkeypatch.delenv(name, raising=False)
    transport._session.cache_clear()
    yield
    transport._session.cache_clear()


@pytest.mark.parametrize(
    ("variable", "value", "address"),
    [
        ("OLLAMA_HOST", "0.0.0.0", "http://127.0.0.1:11434/v1"),
        ("OLLAMA_HOST", "0.0.0.0:8080", "http://127.0.0.1:8080/v1"),
        ("OLLAMA_HOST", "http://0.0.0.0:11434/", "http://127.0.0.1:11434/v1"),
        ("OLLAMA_HOST", ":11434", "http://127.0.0.1:11434/v1"),
        ("OLLAMA_HOST", "[::]", "http://[::1]:11434/v1"),
        ("OLLAMA_HOST", "[::]:9", "http://[::1]:9/v1"),
        ("OLLAMA_HOST", "::1", "http://[::1]:11434/v1"),
        ("OLLAMA_HOST", '"models.example"', "http://models.example:11434/v1"),
        ("OLLAMA_HOST", "https://models.example", "https://models.example/v1"),
        ("OLLAMA_HOST", "models.example/ollama", "http://models.example:11434/ollama/v1"),
        ("OLLAMA_HOST", "http://localhost:11434/v1", "http://localhost:11434/v1"),
        ("GROQ_BASE_URL", "https://api.groq.com", "https://api.groq.com/openai/v1"),
        ("GROQ_BASE_URL", "https://gateway.example/groq/", "https://gateway.example/groq/openai/v1"),
        ("GROQ_BASE_URL", "https://api.groq.com/openai/v1", "https://api.groq.com/openai/v1"),
        ("ANTHROPIC_BASE_URL", "https://gateway.example/claude", "https://gateway.example/claude/v1"),
    ],
)
def test_an_address_is_read_as_the_providers_own_tools_read_it(monkeypatch, variable, value, address):
    monkeypatch.setenv(variable, value)
    assert endpoint_of({"model": f"{variable.partition('_')[0].lower()}:m"}).base_url == address


@pytest.fixture
def secure(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    running = Server()
    running.socket = context.wrap_socket(running.socket, server_side=True)
    running.url = running.url.replace("http:", "https:")
    with running:
        yield running


def test_an_untrusted_certificate_is_named_and_the_fix_works(plain, secure, monkeypatch, tmp_path, capsys):
    with pytest.raises(ModelError, match=r"certificate isn't trusted.*set SSL_CERT_FILE"):
        ask(plain("a", llm_config=secure.config()))
    assert "Retrying" not in capsys.readouterr().err
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    transport._session.cache_clear()
    assert ask(plain("a", llm_config=secure.config())) == "reply 1"


@pytest.mark.parametrize("content", [None, "no certificate"])
def test_a_stale_certificate_file_is_named(plain, secure, monkeypatch, tmp_path, content):
    if content:
        (tmp_path / "old.pem").write_text(content)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "old.pem"))
    with pytest.raises(UsageError, match=r"SSL_CERT_FILE names .*old\.pem.*unset SSL_CERT_FILE"):
        ask(plain("a", llm_config=secure.config()))


def test_https_to_a_server_that_speaks_http(bot, server):
    with pytest.raises(ModelError, match="really speaks https"):
        ask(bot("a", {"base_url": server.url.replace("http:", "https:"), "timeout": 20}))


class WantsLogin(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_error(407)

    def log_message(self, *args):
        pass


def test_a_proxy_that_wants_a_login(plain, secure, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), WantsLogin) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("https_proxy", f"http://ann:hunter2@127.0.0.1:{proxy.server_port}")
        with pytest.raises(ModelError, match=r"proxy answered 407.*USER:PASSWORD") as failure:
            ask(plain("a", llm_config=secure.config()))
        proxy.shutdown()
    assert "hunter2" not in str(failure.value)


def test_a_proxy_that_is_gone(plain, secure, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(ModelError, match=r"proxy.*HTTPS_PROXY"):
            ask(plain("a", llm_config=secure.config()))


def test_a_407_on_a_plain_request(bot, server):
    server.say(error(407))
    with pytest.raises(ModelError, match="HTTP_PROXY"):
        ask(bot("a"))


class Socks(socketserver.StreamRequestHandler):
    """A SOCKS 5 proxy that notes the host that it is asked for, and connects every client to the test's server."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\x05\x00")
        self.server.hosts.append(self.rfile.read(self.rfile.read(5)[4]).decode())
        self.rfile.read(2)
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        with socket.create_connection(("127.0.0.1", self.server.target)) as target:
            other = {target: self.connection, self.connection: target}
            while (ready := select.select(list(other), [], [], 1)[0]) and (data := ready[0].recv(65536)):
                other[ready[0]].sendall(data)


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
def test_a_socks_proxy_carries_the_call_and_looks_the_host_up(bot, server, monkeypatch, scheme):
    with socketserver.TCPServer(("127.0.0.1", 0), Socks) as proxy:
        proxy.hosts, proxy.target = [], server.server_port
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("all_proxy", f"{scheme}://127.0.0.1:{proxy.server_address[1]}")
        assert ask(bot("a", {"base_url": "http://models.invalid/v1"})) == "reply 1"
    assert proxy.hosts == ["models.invalid"]


def test_an_http_proxy_gets_its_own_login_and_the_server_its_key(bot, server, monkeypatch):
    monkeypatch.setenv("http_proxy", f"ann:hunter2@127.0.0.1:{server.server_port}")
    assert ask(bot("a", {"base_url": "http://models.invalid/v1", "api_key": "the-key"})) == "reply 1"
    assert server.paths == ["http://models.invalid/v1/chat/completions"]
    assert server.headers[0]["Proxy-Authorization"] == "Basic YW5uOmh1bnRlcjI="
    assert server.headers[0]["Authorization"] == "Bearer the-key"


def test_no_proxy_exempts_a_host(plain, secure, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    monkeypatch.setenv("https_proxy", "ftp://127.0.0.1:1")
    with pytest.raises(UsageError, match="proxy in the environment can't be used"):
        ask(plain("a", llm_config=secure.config()))
    monkeypatch.setenv("no_proxy", "localhost, 127.0.0.1")
    assert ask(plain("a", llm_config=secure.config())) == "reply 1"


def test_a_login_in_the_address_is_sent_as_basic_authentication(bot, server):
    assert ask(bot("a", {"base_url": server.url.replace("//", "//ann:hunter%32@")})) == "reply 1"
    assert server.headers[0]["Authorization"] == "Basic YW5uOmh1bnRlcjI="


def test_a_cookie_is_not_sent_back(bot, server):
    server.say({**error(500), "headers": {"Set-Cookie": "visitor=1", "Retry-After": "0"}})
    ask(bot("a", {"base_url": server.url.replace("127.0.0.1", "localhost")}))
    assert [headers["Cookie"] for headers in server.headers] == [None, None]
