"""Chats from files and from the journal."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import Any

from agent_magics.api.picture_tags import PictureTags
from agent_magics.api.results import ChatResult, ChatResults
from agent_magics.api.resume import journal_of
from agent_magics.api.session import notify, the_session
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import UsageError


def load(path: str | os.PathLike[str]) -> ChatResults:
    """The chats in a file, with a result for each chat and each lone reply.

    Args:
        path: A saved notebook or a `.json` recording.

    Example:
        >>> [chat] = load("chat.json")
    """
    from agent_magics.storage.reading import read

    results = [ChatResult(log, day=recording.day) for recording in read(path) for log in recording.logs]
    earlier: dict[str, ChatResult] = {}
    for result in results:
        PictureTags(the_session()).loaded(result.log)
        if result.log.fork_of and (original := earlier.get(result.log.fork_of[0])):
            original.forks.append(result)
        earlier.setdefault(result.log.id, result)
    return ChatResults(result for result in results if not result.log.is_attached)


def recent(n: int = 10) -> ChatResults:
    """The newest chats in this machine's journal, the newest first. Those of a kernel that died are among them.

    Args:
        n: How many at most.

    Example:
        >>> recent(1)[0].save("rescued.html")
    """
    if not hasattr(n, "__index__") or n < 0:
        raise UsageError(f"recent takes a number of chats, such as recent(10), not {n!r:.40}.")
    session = the_session()
    found = {log.id: log for logs in session.unfinished.values() for log in reversed(logs)}
    if not (journal := journal_of(session)):
        notify("The journal is off, so it has no chats. To turn it on: %agent_config journal=on")
    try:
        for entry in journal.entries() if journal else ():
            if len(found) >= n:
                break
            for log in reversed(journal.chats_in(entry, notify) if journal else ()):
                found.setdefault(log.id, log)
    except OSError as error:
        raise UsageError(f"Can't read the journal at {error.filename}: {error.strerror}.") from None
    return ChatResults(ChatResult(log, day=log.day) for log in list(found.values())[:n])


def chat_to_continue(source: Any, names: Collection[str] | None) -> ChatLog:
    """The newest chat in a result, a list of results or a file, among those that had these agents."""
    results = load(source) if isinstance(source, str | os.PathLike) else source
    results = [results] if isinstance(results, ChatResult) else results
    if not isinstance(results, list) or not all(isinstance(result, ChatResult) for result in results):
        raise UsageError(f"A chat goes on from a result or a recording's file, not from a {type(source).__name__}.")
    logs: list[ChatLog] = [result.log for result in results if result.log.setup and result.log.own_messages]
    if not logs:
        raise UsageError("There is no chat in that to go on from. Name the result of a chat, or a saved one.")
    fitting = [log for log in logs if log.setup and (names is None or set(log.setup.members) == set(names))]
    return max(reversed(fitting or logs), key=lambda log: log.started)
