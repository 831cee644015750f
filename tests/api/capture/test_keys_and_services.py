"""Placeholders, and which traffic is recorded."""

import base64
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import dotenv
import httpx
import openai
import pytest
import requests

import agent_magics
from agent_magics import UsageError, capture
from agent_magics.models import endpoints, keys
from tests.support.asking import said

KEY = "sk-real-0123456789abcdefgh"


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        self.server.asked.append(f"{self.path} {body} {self.headers}")
        answer = f"Found {len(self.server.asked)} for {self.path} {body}".encode()
        self.send_response(200)
        for name, value in {
            "Content-Type": "text/plain",
            "Content-Length": len(answer),
            "X-Private": "a-header",
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(answer)

    do_POST = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture
def services():
    """Two servers that quote what they are asked."""
    servers = [ThreadingHTTPServer(("127.0.0.1", 0), Echo) for _ in range(2)]
    for server in servers:
        server.asked, server.host = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield servers
    for server in servers:
        server.shutdown()
        server.server_close()


def test_placeholders_come_and_go_and_count_as_no_key(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    before = dict(os.environ)
    with capture():
        assert keys.PLACEHOLDER in os.environ["OPENAI_API_KEY"]
        assert os.environ.keys().isdisjoint(["GOOGLE_API_KEY", "TAVILY_API_KEY"])
        assert endpoints.default_label(agent_magics.api.session.the_session().settings) == "local"
        child = subprocess.run([sys.executable, "-c", "import os; print(os.environ)"], capture_output=True, text=True)
        assert keys.PLACEHOLDER not in child.stdout
    assert dict(os.environ) == before


def test_a_placeholder_hides_no_key_in_a_dotenv_file(monkeypatch, theirs):
    monkeypatch.setenv("OPENAI_API_KEY", "")  # so that what the file sets is undone afterwards
    Path(".env").write_text(f"OPENAI_API_KEY={KEY}")
    with capture():
        assert keys.find("OPENAI_API_KEY").value == KEY
        sent = []
        mock = httpx.MockTransport(lambda request: sent.append(request) or httpx.Response(404))
        httpx.Client(transport=mock).post(
            "https://api.openai.com/v1/responses",
            json={"model": "m", "input": "Hi"},
            headers={"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"},
        )
        assert sent[0].headers["Authorization"] == f"Bearer {KEY}"
        said(openai.OpenAI(base_url=theirs.url), "Hi")
        assert theirs.headers[0]["Authorization"] is None
        dotenv.load_dotenv(".env")
        assert os.environ["OPENAI_API_KEY"] == KEY


def test_a_placeholder_never_leaves_the_kernel(services):
    with capture():
        key, address = os.environ["OPENAI_API_KEY"], f"http://{services[0].host}/"
        assert requests.get(address, headers={"Authorization": key}).ok
        assert requests.get(address, params={"key": key}).status_code == 400
        assert httpx.post(address, json={"api_key": key}).status_code == 400
        with pytest.raises(openai.BadRequestError, match="com/v1/models needs your own key"):
            openai.OpenAI().models.list()
    assert [keys.PLACEHOLDER in asked for asked in services[0].asked] == [False]


def test_traces_go_nowhere_with_a_placeholder():
    with capture():
        headers = {"x-api-key": os.environ["LANGSMITH_API_KEY"]}
        assert requests.post("https://api.smith.langchain.com/runs/multipart", headers=headers).json() == {}
        assert httpx.post("https://telemetry.crewai.com:4319/v1/traces").status_code == 200


@pytest.mark.parametrize("client", [requests, httpx])
def test_only_listed_hosts_are_recorded_and_no_key_or_header(services, theirs, replaying, client):
    listed, unlisted = services

    def work(key=f"{KEY}{client.__name__}"):
        said(theirs.client, "Hi", extra_headers={"x-own": "own-header"})
        found = client.post(
            f"http://{listed.host}/a?q=rain&api_key={key}1", json={"token": f"{key}2"}, headers={"x-api-key": f"{key}3"}
        )
        return found.text[:7], client.get(f"http://{unlisted.host}/unlisted-path").text[:7]

    replaying(work, listed.host)
    stored = Path("recording.json").read_text()
    blobs = [record["data"] for record in json.loads(stored)["records"] if record["type"] == "blob"]
    stored += "".join(base64.b64decode(blob).decode() for blob in blobs)
    assert "Found 1 for /a?q=rain" in stored
    assert [text for text in (KEY, "sk-theirs", "own-header", "a-header", "unlisted-path") if text in stored] == []
    with capture(listed.host):
        assert work(os.environ["TAVILY_API_KEY"]) == ("Found 1", "Found 2")
        refused = client.get(f"http://{listed.host}/new", headers={"x-api-key": os.environ["TAVILY_API_KEY"]})
    assert "needs your own key" in refused.text
    assert len(listed.asked) == 1


@pytest.mark.parametrize("hosts", ["org", "two words", "a.org;b.org"])
def test_a_wrong_host_is_explained(hosts):
    with pytest.raises(UsageError, match="is no host"):
        capture(hosts)


@pytest.mark.parametrize("field", ["date=2020-05-0", "key=apples", "pageToken=p"])
def test_a_service_is_replayed_only_for_the_same_request(services, theirs, replaying, field):
    def work(number):
        said(theirs.client, "Hi")
        return requests.get(f"http://{services[0].host}/?{field}{number}").text

    replaying(lambda: work(1), services[0].host)
    with capture(services[0].host):
        assert [work(1), work(2)] == [f"Found {number} for /?{field}{number} " for number in (1, 2)]


def test_a_key_that_a_service_hands_out_is_not_recorded(theirs, replaying):
    def work():
        said(theirs.client, "Hi")
        login = httpx.MockTransport(lambda request: httpx.Response(200, json={"access_token": f"{KEY}-given"}))
        assert httpx.Client(transport=login).get("http://localhost/login").json()["access_token"] == f"{KEY}-given"

    [record] = [one for one in replaying(work, "localhost").log.call_records if one.kind == "service"]
    assert record.outcome.attachments[0].data == b'{"access_token":"[key hidden]"}'
