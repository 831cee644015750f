"""Stand-ins on loopback for the services that courses use. Each answer differs, as a real search's would."""

import base64
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

HOSTS = ("mermaid.ink", "api.tavily.com", "en.wikipedia.org")
_PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)

# Below capture's own hook, so that capture sees the real addresses.
REDIRECT = """
import requests.adapters, urllib.parse
def _send(adapter, request, _real=requests.adapters.HTTPAdapter.send, **options):
    if urllib.parse.urlsplit(request.url).hostname in {hosts!r}:
        request = request.copy()
        request.url = "{address}/" + request.url.partition("://")[2]
    return _real(adapter, request, **options)
requests.adapters.HTTPAdapter.send = _send
"""


def _wikipedia(query, text):
    if "srsearch" in query:
        return {"query": {"search": [{"title": "A page"}], "searchinfo": {}}}
    page = {"pageid": 1, "title": "A page", "fullurl": "https://en.wikipedia.org/wiki/A_page", "extract": text}
    return {"query": {"pages": {"1": page | {"revisions": [{"revid": 1, "parentid": 0}]}}}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        text = f"Finding number {uuid.uuid4().int % 10**6}."
        if self.path.startswith("/mermaid.ink"):
            media_type, body = "image/png", _PIXEL
        else:
            found = {"results": [{"title": "A page", "url": "https://example.org/a", "content": text, "score": 1}]}
            answer = found if "tavily" in self.path else _wikipedia(parse_qs(urlsplit(self.path).query), text)
            media_type, body = "application/json", json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *args):
        pass


def start():
    """Gives the cell that sends those services' requests here."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return REDIRECT.format(hosts=HOSTS, address=f"http://127.0.0.1:{server.server_port}")
