"""The reply cache: one SQLite file of JSON, shared by a user's kernels."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from agent_magics.core.messages import Reply, Usage
from agent_magics.core.parts import ToolCall
from agent_magics.core.settings import Settings, usual_cache_folder

FORMAT = 1
FILE_NAME = "replies.sqlite3"
MOST_BYTES = 200_000_000
_BUSY_SECONDS = 2
_WRITES_BETWEEN_TRIMS = 20


class Cached(NamedTuple):
    reply: Reply
    endpoint_index: int
    dropped: int
    sent: str = ""
    """A digest of the prompt as it was sent. It is empty in a reply that was stored without one."""


class CacheTrouble(Exception):
    """The cache can't be used. This is shown as a warning, and never ends the chat."""


def folder(settings: Settings) -> Path | None:
    return settings.folder("cache", usual_cache_folder)


@functools.cache
def cache_in(place: Path, process: int) -> ReplyCache:
    return ReplyCache(place / FILE_NAME)


class ReplyCache:
    def __init__(self, path: Path, most_bytes: int = MOST_BYTES) -> None:
        self.path, self._most_bytes = path, most_bytes
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._writes = 0

    @contextlib.contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                if self._connection is None or not self.path.exists():
                    self._connection = self._connect()
                yield self._connection
            except (sqlite3.Error, OSError) as error:
                self._connection = None
                why = error.strerror if isinstance(error, OSError) else error
                raise CacheTrouble(
                    f"The reply cache can't be used ({why}), so the chat goes on without it. "
                    f"Delete {self.path}, or choose another folder with %agent_config cache=FOLDER."
                ) from None

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.path.exists():  # closing a descriptor of an open database would drop its locks
            self.path.touch(mode=0o600)
        connection = sqlite3.connect(self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            raise sqlite3.DatabaseError("a newer agent_magics wrote it")
        connection.execute("PRAGMA synchronous = NORMAL")
        if version == 0:
            connection.execute("CREATE TABLE IF NOT EXISTS replies (key TEXT UNIQUE NOT NULL, reply TEXT NOT NULL)")
            connection.execute(f"PRAGMA user_version = {FORMAT}")
        # A write-ahead log needs shared memory, which computers that share a home folder don't have.
        with contextlib.suppress(sqlite3.OperationalError):  # a file in that mode can't leave it while others use it
            connection.execute("PRAGMA journal_mode = DELETE")
        return connection

    def get(self, key: str) -> Cached | None:
        with self._database() as database:
            row = database.execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchone()
        return _from_text(row and row[0])

    def put(self, key: str, cached: Cached) -> None:
        with self._database() as database:
            database.execute("REPLACE INTO replies VALUES (?, ?)", (key, _to_text(cached)))
            if self._writes % _WRITES_BETWEEN_TRIMS == 0:
                self._trim(database)
            self._writes += 1

    def _trim(self, database: sqlite3.Connection) -> None:
        size = "SELECT (page_count - freelist_count) * page_size FROM {0}page_count, {0}freelist_count, {0}page_size"
        oldest_tenth = "SELECT rowid FROM replies ORDER BY rowid LIMIT (SELECT count(*) / 10 + 1 FROM replies)"
        while database.execute(size.format("pragma_")).fetchone()[0] > self._most_bytes:
            if not database.execute(f"DELETE FROM replies WHERE rowid IN ({oldest_tenth})").rowcount:
                break


class KeyValueStore(Protocol):
    def get(self, key: str, /) -> Any: ...

    def set(self, key: str, value: Any, /) -> None: ...


class CacheChoice(NamedTuple):
    """The cache of one chat or call, in place of what its agents' configs say."""

    seed: Any
    place: Path | KeyValueStore | None = None
    """The cache's folder or store. None means the usual folder."""


class _InStore(NamedTuple):
    store: KeyValueStore

    def get(self, key: str) -> Cached | None:
        return _from_text(self.store.get(key))

    def put(self, key: str, cached: Cached) -> None:
        self.store.set(key, _to_text(cached))


class GuardedCache(NamedTuple):
    """A cache whose errors become notices instead of exceptions."""

    cache: ReplyCache | _InStore
    notice: Callable[[str], None]

    def get(self, key: str) -> Cached | None:
        try:
            return self.cache.get(key)
        except CacheTrouble as trouble:
            self.notice(str(trouble))
            return None

    def put(self, key: str, cached: Cached) -> None:
        try:
            self.cache.put(key, cached)
        except CacheTrouble as trouble:
            self.notice(str(trouble))


def open_cache(
    settings: Settings, notice: Callable[[str], None], place: Path | KeyValueStore | None = None
) -> GuardedCache | None:
    """Opens the reply cache. None under `cache=off`, whatever the place."""
    if not (usual := folder(settings)):
        return None
    place = usual if place is None else place
    return GuardedCache(cache_in(place, os.getpid()) if isinstance(place, Path) else _InStore(place), notice)


def _to_text(cached: Cached) -> str:
    reply, usage = cached.reply, cached.reply.usage
    stored = {
        "content": reply.content,
        "tool_calls": [[call.id, call.name, call.arguments] for call in reply.tool_calls],
        "reasoning": reply.reasoning,
        "truncated": reply.truncated,
        "echo": reply.provider_fields,
        "usage": [usage.model, usage.prompt_tokens, usage.completion_tokens, usage.cost],
        "endpoint": cached.endpoint_index,
        "dropped": cached.dropped,
        "sent": cached.sent,
    }
    return json.dumps(stored)


def _from_text(text: Any) -> Cached | None:
    """None for a missing entry, and for a damaged one, which the live reply will replace."""
    try:
        stored = json.loads(text)
        model, prompt_tokens, completion_tokens, cost = stored["usage"]
        usage = Usage(model, prompt_tokens, completion_tokens, cost, "cached")
        calls = tuple(ToolCall(*call) for call in stored["tool_calls"])
        reply = Reply(stored["content"], usage, calls, stored["reasoning"], stored["truncated"], stored["echo"])
        return Cached(reply, stored["endpoint"], stored["dropped"], stored.get("sent", ""))
    except (ValueError, TypeError, KeyError):
        return None
