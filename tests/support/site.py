"""A small web site on loopback, which also answers searches as a SearXNG server does."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


def page(title, *paragraphs):
    body = "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)
    return f"<html><head><title>{title}</title></head><body><main><h1>{title}</h1>{body}</main></body></html>"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, parts = self.server, urlsplit(self.path)
        site.requests.append(self.path)
        site.headers.append(self.headers)
        found = site.pages.get(parts.path)
        if callable(found):
            found(self)
        elif found is not None:
            self.answer(200, found, "application/pdf" if parts.path.endswith(".pdf") else "text/html; charset=utf-8")
        elif parts.path == "/search":
            self.answer(200, json.dumps({"results": site.search(parse_qs(parts.query)["q"][0])}), "application/json")
        else:
            self.answer(404, "Not found")

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["content-length"]))
        self.do_GET()

    def answer(self, status, body="", kind="text/html", **headers):
        data = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


class Site(ThreadingHTTPServer):
    """`pages` maps a path to its text, its bytes, or a function that is given the request's handler."""

    def __init__(self, pages=()):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages, self.requests, self.headers = dict(pages), [], []
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"

    def search(self, query):
        """The pages with most of the query's words. A result gives a page's title and its first words."""
        wanted = {word[:5] for word in re.findall(r"\w{4,}", query.lower())}
        texts = {path: re.sub(r"<[^>]+>", " ", one) for path, one in self.pages.items() if "<h1>" in str(one)}
        hits = {path: len(wanted & {word[:5] for word in re.findall(r"\w+", texts[path].lower())}) for path in texts}
        return [
            {
                "url": self.url + path,
                "title": re.search("<h1>(.*?)</h1>", self.pages[path])[1],
                "content": re.search("<p>([^.<]*)", self.pages[path])[1],
            }
            for path in sorted(filter(hits.get, hits), key=hits.get, reverse=True)[:3]
        ]

    def handle_error(self, request, client_address):
        """A client may hang up on an endless page."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
