"""Real servers that a test starts on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import psutil
import pytest


def installed(name, command):
    found = shutil.which(name)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Needs {name} on PATH: {command}")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def answers(address):
    try:
        with urllib.request.urlopen(address):
            return True
    except OSError:
        return False


@contextlib.contextmanager
def serving(command, health_address, environment=None):
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not answers(health_address):
                assert process.poll() is None
                time.sleep(0.1)
            yield
        finally:
            with contextlib.suppress(psutil.Error):
                for child in psutil.Process(process.pid).children(recursive=True):
                    child.kill()
            process.kill()


def has_ended(process_id):
    """Within half a minute."""
    deadline = time.monotonic() + 30
    with contextlib.suppress(psutil.NoSuchProcess):
        while psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
    return True


SHOP = f"'{sys.executable}' '{Path(__file__).with_name('mcp_server.py')}'"
"""The command of an MCP server."""
