"""Classic AutoGen's `runtime_logging`: a listener that writes each model call, tool call and message to a file."""

from __future__ import annotations

import datetime
import json
import sqlite3
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agent_magics.api.listening import listen
from agent_magics.api.session import ignore, the_session
from agent_magics.compat.autogen.client import as_completion
from agent_magics.core.errors import UsageError
from agent_magics.core.events import Event

_TABLES = {
    "chat_completions": "id INTEGER PRIMARY KEY, invocation_id TEXT, session_id TEXT, source_name TEXT, request TEXT, "
    "response TEXT, is_cached INTEGER, cost REAL, start_time DATETIME, end_time DATETIME",
    "function_calls": "source_name TEXT, function_name TEXT, args TEXT, returns TEXT, timestamp DATETIME",
    "events": "id INTEGER PRIMARY KEY, event_name TEXT, source_name TEXT, json_state TEXT, timestamp DATETIME",
}


class _Database:
    def __init__(self, path: Path) -> None:
        self.connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        for table, columns in _TABLES.items():
            self.connection.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")

    def add(self, table: str, row: Mapping[str, Any]) -> None:
        values = [json.dumps(value) if isinstance(value, dict) else value for value in row.values()]
        self.connection.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", values)

    def close(self) -> None:
        self.connection.close()


class _JsonLines:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("a", encoding="utf-8", buffering=1)

    def add(self, table: str, row: Mapping[str, Any]) -> None:
        self._file.write(json.dumps({"table": table, **row}) + "\n")

    def close(self) -> None:
        self._file.close()


class _Logger:
    def __init__(self, sink: _Database | _JsonLines) -> None:
        self.sink, self.session_id = sink, str(uuid.uuid4())

    def __call__(self, event: Event) -> None:
        data, ended = event.data, _moment(event.time)
        if event.phase == "start" or event.error:
            return
        if event.kind == "model_call" and (reply := data.get("reply")):
            request = reply.whole_request() or {}
            row = {
                "invocation_id": event.id,
                "session_id": self.session_id,
                "source_name": event.name,
                "request": {**request.pop("settings", {}), **request},
                "response": as_completion(reply),
                "is_cached": int(reply.usage.origin != "live"),
                "cost": reply.usage.cost or 0.0,
                "start_time": _moment(event.time - (event.seconds or 0)),
                "end_time": ended,
            }
            self.sink.add("chat_completions", row)
        elif event.kind == "tool_call" and "result" in data:
            row = {"function_name": event.name, "args": data["call"].arguments, "returns": data["result"].content}
            self.sink.add("function_calls", {"source_name": data["agent"], **row, "timestamp": ended})
        elif event.kind == "turn" and (message := data.get("message")):
            row = {"event_name": "reply", "json_state": {"content": message.content, "source": message.source}}
            self.sink.add("events", {"source_name": event.name, **row, "timestamp": ended})


def start(logger: object = None, logger_type: str = "sqlite", config: Mapping[str, Any] | None = None) -> str:
    """Gives the id that marks this session's calls. A file that is there is added to."""
    if logger is not None:
        raise UsageError("A logger of your own isn't supported. Pass a function to agent_magics.listen instead.")
    if logger_type not in ("sqlite", "file"):
        raise UsageError(f'logger_type is "sqlite" or "file", not {logger_type!r:.40}.')
    rest = dict(config or {})
    is_database = logger_type == "sqlite"
    path = Path(
        rest.pop("dbname", "logs.db") if is_database else Path("autogen_logs", rest.pop("filename", "runtime.log"))
    )
    ignore("runtime_logging", rest)
    try:
        started = _Logger(_Database(path) if is_database else _JsonLines(path))
    except (OSError, sqlite3.Error) as error:
        raise UsageError(f"Can't log to {path} ({error}). Name another file.") from None
    stop()
    listen(started)
    return started.session_id


def stop() -> None:
    if logger := _current():
        the_session().listeners.remove(logger)
        logger.sink.close()


def logging_enabled() -> bool:
    return _current() is not None


def get_connection() -> sqlite3.Connection | None:
    logger = _current()
    return logger.sink.connection if logger and isinstance(logger.sink, _Database) else None


def _current() -> _Logger | None:
    return next((one for one in the_session().listeners if isinstance(one, _Logger)), None)


def _moment(time: float) -> str:
    return f"{datetime.datetime.fromtimestamp(time, datetime.UTC):%Y-%m-%d %H:%M:%S.%f}"
