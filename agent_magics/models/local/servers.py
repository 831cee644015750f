"""Starts the embedded model's process on first use, and keeps it for the life of the kernel."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

from agent_magics.core.errors import ModelError, Stopped, UsageError, one_line
from agent_magics.core.events import Activity, Caller
from agent_magics.models.local.catalogue import DEFAULT, EMBEDDER, FALLBACK, checked_name, published

_OTHER_MODELS = "To use another model: %agent_config override=SPEC"
_SHORT_WAITS = {"GOMP_SPINCOUNT": "3000", "KMP_BLOCKTIME": "0"}
"""How long OpenMP's threads spin before they sleep. By default that is so long that they starve each other when
another program takes a core."""
_BOOT = (
    "import sys; sys.path.insert(0, sys.argv[1]); import agent_magics; sys.path.append(sys.path.pop(0));"
    "from agent_magics.models.local.host import main; main()"
)
"""Imports the kernel's copy of the package, since another that is installed may mean another file by `local`."""
_servers: dict[str, _Server] = {}
_starting = threading.Lock()


class Serving(NamedTuple):
    address: str
    key: str
    has_tools: bool
    fell_back_because: str


def running_server(name: str, activity: Activity, caller: Caller, *, embeds: bool = False) -> Serving:
    """The server for `local:NAME`. Raises Stopped if the person declines its download."""
    model = checked_name(name)
    if model == EMBEDDER and not embeds:
        raise UsageError("That model only serves search, and can't chat. Use it with %agent_config embedder=local.")
    if model not in _servers and not importlib.util.find_spec("xllamacpp"):
        raise UsageError(
            "The embedded model isn't installed. Install this package again with its `local` extra "
            '(in its folder: pip install ".[local]"), or name another with %agent_config model=SPEC.'
        )
    with _starting:
        if model not in _servers or _servers[model].process.poll() is not None:
            _servers[model] = _Server(model, embeds)
        server = _servers[model]
    if server.serving is None:
        status, server.activity = activity.status, activity
        try:
            server.wait_until_ready(caller)
        except BaseException:
            server.stop()  # Stop must end a download too
            raise
        activity.status, activity.progress = status, None
    assert server.serving
    if server.serving.fell_back_because:
        _servers.setdefault(FALLBACK, server)
    return server.serving


def is_at_hand(name: str) -> bool:
    """Whether `local:NAME` is installed and downloaded."""
    if (model := checked_name(name)) in _servers and _servers[model].serving:
        return True
    if not importlib.util.find_spec("xllamacpp"):
        return False
    from agent_magics.models.local.weights import on_disk

    return (wanted := published(model)) is None or bool(on_disk(wanted))


def fetch_ahead(name: str, activity: Activity, caller: Caller) -> None:
    """Downloads the model without keeping its server, so that another process can serve it."""
    running_server(name, activity, caller)
    _servers.pop(checked_name(name)).stop()


def fallback_note(name: str) -> str:
    """Why this kernel serves the fallback in place of `local:NAME`, if it does."""
    serving = _servers[name].serving if name == DEFAULT and name in _servers else None
    if not (serving and serving.fell_back_because):
        return ""
    return (
        f"{serving.fell_back_because}. So local:{FALLBACK} answers in place of local, and gets more things wrong. "
        "Restart the kernel to try again."
    )


def _uncancellable() -> Future[None]:
    """A future that can't be cancelled, since several chats may wait for it."""
    future: Future[None] = Future()
    future.set_running_or_notify_cancel()
    return future


class _Server:
    def __init__(self, model: str, embeds: bool) -> None:
        self.serving: Serving | None = None
        self.activity = Activity("", "")
        self._key = secrets.token_hex(16)
        self._news = _uncancellable()
        """Completes when a download is offered, or the server is ready or has failed."""
        self._offer = self._problem = ""
        self._deciding = threading.Lock()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOT, str(Path(__file__).parents[3])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=_SHORT_WAITS | os.environ,
            # An interrupt is for the chat, not for its model.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._tell({"model": model, "embeds": embeds, "key": self._key, "kernel": os.getpid()})
        threading.Thread(target=self._listen, daemon=True).start()

    def stop(self) -> None:
        self._problem = "The start of the embedded model was stopped. Run this again."
        self.process.kill()
        self.process.wait()

    def _tell(self, order: object) -> None:
        assert self.process.stdin
        with contextlib.suppress(OSError):  # a process that has ended is reported by _listen
            self.process.stdin.write(json.dumps(order).encode() + b"\n")
            self.process.stdin.flush()

    def wait_until_ready(self, caller: Caller) -> None:
        while True:
            news = self._news
            if self.serving:
                return
            with self._deciding:  # only one of the waiting chats asks the person
                offer, self._offer = self._offer, ""
                if offer:
                    self._consent(offer, caller)
                    self._tell("go on")
            caller.wait(news)

    def _consent(self, offer: str, caller: Caller) -> None:
        agrees = caller.confirm(f"{offer} Download it now?", "Download")
        if agrees is None:
            caller.notice(f"{offer} It starts now. {_OTHER_MODELS}")
        elif not agrees:
            caller.notice(f"The embedded model was not downloaded. Run this again to be asked again. {_OTHER_MODELS}")
            raise Stopped

    def _listen(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            match json.loads(line):
                case {"ready": ready}:
                    self.serving = Serving(key=self._key, **ready)
                    self._news.set_result(None)
                    return
                case {"offer": offer}:
                    self._offer = offer
                    news, self._news = self._news, _uncancellable()
                    news.set_result(None)
                case {"status": status, "progress": progress}:
                    self.activity.status, self.activity.progress = status, progress and tuple(progress)
                case {"error": problem}:
                    self._problem = problem
        exit_code = self.process.wait()
        self._log.seek(0)
        last_words = one_line(self._log.read().decode(errors="replace")[-300:])
        crash = f"The embedded model stopped with code {exit_code} ({last_words}). If memory is short, try local:small."
        self._news.set_exception(ModelError(self._problem or crash))
