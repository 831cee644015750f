"""A small web site about a made-up town, with a search of its own. It answers only this computer."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

ADDRESS = "http://127.0.0.1:8642"
PAGES = {
    "/museum": (
        "The clock museum",
        "Three floors of clocks, in the old customs house. A ticket costs 7 euros. The collection began with a "
        "watchmaker's estate, and has grown through gifts from the town's families. The ground floor shows tower "
        "clocks with their weights and ropes. Upstairs are pocket watches, ships' chronometers and a workshop in "
        "which volunteers repair the exhibits. At noon all of the clocks strike together, so come a little early. "
        "Bags must be left in the lockers by the door, and photographs are allowed without a flash.",
    ),
    "/boat": (
        "The canal boat",
        "A tour of the town from the water. A ticket costs 12 euros. The boat leaves from the steps behind the fish "
        "market, and passes under nine bridges on its way to the old shipyard. The guide tells how the canals were "
        "dug, and why the warehouses lean towards the water. The roof slides shut when it rains, and there are "
        "blankets on board for cold days. Dogs may come along if they stay on the floor. In a hard winter the canals "
        "freeze, and the tours stop until the ice has gone.",
    ),
    "/garden": (
        "The herb garden",
        "A quiet place behind the monastery. It is free to enter, and closes at sunset.",
    ),
}


def words(text):
    return set(re.findall(r"\w{4,}", text.lower()))


def search(query):
    """The pages whose title shares a word with the query, in the format of the search engine SearXNG."""
    return [
        {"url": ADDRESS + path, "title": title, "content": text.partition(".")[0]}
        for path, (title, text) in PAGES.items()
        if words(query) & words(title)
    ]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        if address.path == "/search":
            self.answer("application/json", json.dumps({"results": search(parse_qs(address.query).get("q", [""])[0])}))
        elif address.path in PAGES:
            self.answer("text/html", "<h1>{}</h1><p>{}</p>".format(*PAGES[address.path]))
        else:
            self.send_error(404)

    def answer(self, kind, text):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


def start():
    try:
        server = ThreadingHTTPServer(("127.0.0.1", urlsplit(ADDRESS).port), Handler)
    except OSError:
        return f"{ADDRESS} is taken, probably by an earlier run of this cell."
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"The site is at {ADDRESS}."
