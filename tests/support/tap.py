"""A proxy on loopback that keeps each request as the server behind it gets it."""

import contextlib
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def tapped(port):
    """Gives the proxy's address, and the list of each request's path, headers and body."""
    received = []

    class Tap(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.append((self.path, self.headers.items(), body))
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as server:
                server.request("POST", self.path, body, dict(self.headers))
                answer = server.getresponse()
                self.send_response(answer.status)
                self.send_header("Content-Type", answer.headers["Content-Type"])
                self.end_headers()
                self.wfile.write(answer.read())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Tap) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}", received
        proxy.shutdown()
