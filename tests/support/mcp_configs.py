"""Entries for the tests' own MCP servers."""

import contextlib
import json
import os
import shlex
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.support.programs import SHOP, free_port

TALK = "%%initiate_chat me bot --max-turns 1\nGo."


def write_servers(**servers):
    Path("servers.json").write_text(json.dumps({"mcpServers": servers}))
    return "servers.json"


def shop(**more):
    return {"command": sys.executable, "args": shlex.split(SHOP)[1:], **more}


def plain_server(*tools, pages=None, **more):
    script = Path(__file__).with_name("plain_mcp_server.py")
    return {"command": sys.executable, "args": [str(script), json.dumps(pages or {"first": {"tools": tools}})], **more}


def heard(method):
    """What the plain server has been sent."""
    return [one for one in map(json.loads, Path("heard.jsonl").read_text().splitlines()) if one.get("method") == method]


@contextlib.contextmanager
def shop_over_http(transport="streamable-http", port=None, **env):
    port = port or free_port()
    with subprocess.Popen([*shlex.split(SHOP), transport, str(port)], env=os.environ | env) as process:
        try:
            while not _listens(port):
                assert process.poll() is None
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}"
        finally:
            process.kill()


def _listens(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))
