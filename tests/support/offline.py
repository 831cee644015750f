"""A cell that makes its kernel refuse every connection but those to loopback, and lists the attempts in `refused`."""

OFFLINE = """
import sys
refused = []
def _only_loopback(event, arguments):
    is_connection = event == "socket.connect" and isinstance(arguments[1], tuple)
    host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0] if is_connection else None
    if host not in (None, "127.0.0.1", b"127.0.0.1", "localhost", b"localhost", "::1"):
        refused.append(host)
        raise PermissionError(f"a test tried to reach {host}")
sys.addaudithook(_only_loopback)
"""
