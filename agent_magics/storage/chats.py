"""Puts the chats of a recording together from its records."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, overload

from agent_magics.core import limits
from agent_magics.core.chat_log import MARKERS, CallRecord, ChatLog, HistoryEdit, Step
from agent_magics.core.errors import RecordingError
from agent_magics.core.history import HistoryItem
from agent_magics.core.messages import Message, without_stop_word
from agent_magics.core.text_deltas import TextDelta
from agent_magics.core.trials import ItemTable
from agent_magics.storage import checks, layout
from agent_magics.storage.codecs import Shape
from agent_magics.storage.contents import Contents


class ChatReader:
    """Takes validated records, of which a later start or step replaces an earlier one. Raises ValueError for damage."""

    def __init__(self, records: Sequence[dict[str, Any]], contents: Contents) -> None:
        self._contents = contents
        self._starts: dict[str, dict[str, Any]] = {}
        self._ends: dict[str, dict[str, Any]] = {}
        self._steps: dict[str, list[dict[str, Any]]] = {}
        self._inner = {record["inner"] for record in records if record["type"] == "nested"}
        self._tables: dict[TextDelta, ItemTable] = {}
        for record in records:
            if record["type"] == "start":
                self._starts[record["chat"]] = record
                self._ends.pop(record["chat"], None)
            elif record["type"] == "end":
                self._ends[record["chat"]] = record
            elif "at" in record:
                steps = self._steps.setdefault(record["chat"], [])
                while steps and steps[-1]["at"] >= record["at"]:  # Retry discarded these steps
                    steps.pop()
                steps.append(record)

    def chats(self) -> list[ChatLog]:
        return [self._chat(chat, None) for chat in list(self._starts) if chat not in self._inner]

    def _chat(self, chat: str, parent: ChatLog | None) -> ChatLog:
        if (start := self._starts.pop(chat, None)) is None:
            raise ValueError("a nested chat is missing, or is in two places")
        log = ChatLog(**layout.START.attributes(self._contents, start), parent=parent)
        if log.depth > limits.NESTING_DEPTH:
            raise ValueError("its chats are nested too deeply")
        if table := log.trial.table:  # the chats of a batch are known by their one table
            log.trial = replace(log.trial, table=self._tables.setdefault(table.stored, table))
        log.memories = {owner: self._history(text) or () for owner, text in start["memories"].items()}
        log.steps = [self._step(record, log) for record in self._steps.get(chat, ())]
        self._close(log, self._ends.get(chat))
        return log

    def _history(self, text: str | None) -> Sequence[HistoryItem] | None:
        """A stored history, or None if its start was in a recording that is gone."""
        if text is None:
            return ()
        delta = self._contents.text(text)
        return StoredHistory(self._contents, delta) if delta.is_whole else None

    def _step(self, record: dict[str, Any], log: ChatLog) -> Step:
        if record["type"] == "said":
            message: Message = layout.MESSAGE_ID.read(self._contents, record["message"])
            return replace(message, depth=log.depth) if log.depth else message
        if record["type"] == "edit":
            return HistoryEdit(record["owner"], record["keep"], _read_items(self._contents, record["items"]))
        if record["type"] == "nested":
            return self._chat(record["inner"], log)
        outcome = self._outcome(record["kind"], record["outcome"])
        return CallRecord(**layout.CALL_RECORD.attributes(self._contents, record), outcome=outcome)

    def _outcome(self, kind: str, stored: Any) -> Any:
        if stored is None and kind in MARKERS:
            return None
        codec = layout.OUTCOMES.get(kind)
        if isinstance(codec, Shape):
            fits = isinstance(stored, dict) and stored["type"] == codec.tag
        else:
            fits = isinstance(stored, str)
        if not (codec and fits):
            raise ValueError(f"a step of kind {kind} has the wrong outcome")
        return codec.read(self._contents, stored)

    def _close(self, log: ChatLog, end: dict[str, Any] | None) -> None:
        log.has_ended = True
        history = self._history(end["history"]) if end else None
        log.history = _openers_history(log) if history is None else history
        if end:
            vars(log).update(layout.END.attributes(self._contents, end))
            return
        said = [message for message in log.own_messages if not message.aside]  # no end record: the kernel died
        log.summary = without_stop_word(said[-1].content or "") if said else ""
        log.turns = math.ceil(len(said) / max(len(log.setup.members) if log.setup else 1, 1))
        log.seconds = sum(message.seconds for message in log.own_messages)
        log.human_input = log.answers_of(log.setup.sender) if log.setup else []


def _openers_history(log: ChatLog) -> list[HistoryItem]:
    """Reconstructs the opener's history, as far as the messages allow."""
    if not log.setup:
        return []
    opener, in_group = log.setup.sender, log.setup.kind != "pair"
    heard = [message for message in log.own_messages if message.slot == opener or not message.aside]
    own = [HistoryItem.of(one, own=one.slot == opener, in_group=in_group and one.slot != opener) for one in heard]
    return [*log.memories.get(opener, ()), *own]


def _read_items(contents: Contents, text: str) -> list[HistoryItem]:
    """Parses a stored history, skipping items whose messages were in a recording that is gone."""
    items = []
    for row in checks.json_value(text, list):
        match row:
            case [str(message), str(role), int(in_group), str(given)]:
                checks.json_value(given or "{}", object)
                if ("message", message) in contents.records:
                    items.append(HistoryItem(layout.MESSAGE_ID.read(contents, message), role, bool(in_group), given))
            case _:
                raise ValueError("a history is malformed")
    return items


class StoredHistory(Sequence[HistoryItem]):
    """A history that is parsed on first use, since those of a long series of chats are quadratic in total size."""

    def __init__(self, contents: Contents, text: TextDelta) -> None:
        self._contents, self._text = contents, text

    @functools.cached_property
    def _items(self) -> list[HistoryItem]:
        try:
            return _read_items(self._contents, self._text.text())
        except (ValueError, RecursionError) as error:
            raise RecordingError(f"The recording is damaged ({error}). Get the original, or record it again.") from None

    @overload
    def __getitem__(self, index: int) -> HistoryItem: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[HistoryItem]: ...
    def __getitem__(self, index: int | slice) -> HistoryItem | Sequence[HistoryItem]:
        return self._items[index]

    def __len__(self) -> int:
        return len(self._items)

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (self._items,)
