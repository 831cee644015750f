"""Starts the embedded model's process on first use, and keeps it for the life of the kernel."""

from __future__ import annotations

import importlib.util
import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from agent_magics.errors import MissingFileError, ModelError, UsageError, one_line, suggestion
from agent_magics.events import Activity
from agent_magics.models.local.catalogue import MODELS

_servers: dict[str, _Server] = {}
_starting = threading.Lock()


def running_server(name: str, activity: Activity, wait: Callable[[Future[str]], str]) -> tuple[str, str]:
    """The base URL and key of the server for `local:NAME`."""
    model = _check(name)
    with _starting:
        if model not in _servers or _servers[model].process.poll() is not None:
            _servers[model] = _Server(model)
        server = _servers[model]
    if not server.address.done():
        status, server.activity = activity.status, activity
        try:
            wait(server.address)
        except BaseException:
            server.process.kill()  # Stop must end a download too
            server.process.wait()
            raise
        activity.status, activity.progress = status, None
    return server.address.result(), server.key


def _check(name: str) -> str:
    if name not in MODELS:
        if not name.lower().endswith(".gguf"):
            raise UsageError(
                f"There is no model local:{name}.{suggestion(name, MODELS)} "
                "Use local, local:small, local:tiny or local:FILE.gguf."
            )
        name = str(Path(name).expanduser().absolute())
        if not os.path.isfile(name):
            raise MissingFileError(f"There is no model file {name}. Check the name and the folder.")
    if name not in _servers and not importlib.util.find_spec("xllamacpp"):
        raise UsageError(
            "The embedded model isn't installed. Install this package again with its `local` extra "
            "(in its folder: pip install '.[local]'), or name another with %agent_config model=SPEC."
        )
    return name


class _Server:
    def __init__(self, model: str) -> None:
        self.key = secrets.token_hex(16)
        self.address: Future[str] = Future()
        self.address.set_running_or_notify_cancel()  # several chats may wait for it, so none may cancel it
        self.activity = Activity("", "")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        package_parent = str(Path(__file__).parents[3])
        boot = f"import sys; sys.path.append({package_parent!r}); from {__package__}.host import main; main()"
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", boot],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,  # an interrupt is for the chat, not for its model
        )
        assert self.process.stdin
        self.process.stdin.write(json.dumps({"model": model, "key": self.key}).encode() + b"\n")
        self.process.stdin.flush()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self.process.stdout
        problem = None
        for line in self.process.stdout:
            match json.loads(line):
                case {"address": address}:
                    self.address.set_result(address)
                    return
                case {"status": status, "progress": progress}:
                    self.activity.status, self.activity.progress = status, progress and tuple(progress)
                case {"error": problem}:
                    pass
        exit_code = self.process.wait()
        self._log.seek(0)
        last_words = one_line(self._log.read().decode(errors="replace")[-300:])
        crash = f"The embedded model stopped with code {exit_code} ({last_words}). If memory is short, try local:small."
        self.address.set_exception(ModelError(problem or crash))
