"""Prints its address, then answers every request with 30 words until its input closes. usage: server.py DELAY"""

import sys

from tests.support.server import Server

with Server() as server:
    server.keeps_requests = False
    server.otherwise = lambda body: {"text": f"Reply {server.count}." + " word" * 28, "delay": float(sys.argv[1])}
    print(server.url, flush=True)
    sys.stdin.read()
