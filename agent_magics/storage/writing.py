"""Turns chats into records: all at once for a recording, or step by step for the journal."""

from __future__ import annotations

import datetime
import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from agent_magics.core import limits
from agent_magics.core.chat_log import CallRecord, ChatLog, HistoryEdit, Step
from agent_magics.core.history import HistoryItem
from agent_magics.core.ids import new_id
from agent_magics.core.messages import Message
from agent_magics.storage import FORMAT, layout
from agent_magics.storage.content_writer import ContentWriter, Stored
from agent_magics.storage.packing import pack


def checksum(recording: Mapping[str, Any]) -> str:
    content = {key: value for key, value in recording.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def dump(logs: Sequence[ChatLog], day: str | None = None, earlier: Stored | None = None) -> dict[str, Any]:
    """The logs as a recording. It refers to what `earlier` holds or, without that, stands alone."""
    writer = Writer(earlier or Stored(), limits.EMBEDDED_BYTES_PER_RESULT)
    for log in logs:
        writer.write(log)
    strings = pack(writer.records)
    recording = {**writer.header(day), "records": writer.records, "strings": strings}
    return {**recording, "checksum": checksum(recording)}


class Writer:
    """Turns logs into records, incrementally. A record written twice does no harm, so an interrupt is always safe."""

    def __init__(self, earlier: Stored, most_value_chars: float) -> None:
        self.id = new_id()
        self._earlier, self._contents = earlier, ContentWriter(self.id, earlier, most_value_chars)
        self.records = self._contents.records
        self._steps_written: dict[str, int] = {}
        self._ended: set[str] = set()

    def header(self, day: str | None = None) -> dict[str, Any]:
        return {"format": FORMAT, "id": self.id, "day": day or datetime.date.today().isoformat()}

    def write(self, log: ChatLog) -> None:
        """Adds the records of whatever is new in the log."""
        is_reopened = log.id in self._ended and not log.has_ended
        if log.id not in self._steps_written or (is_reopened and not log.is_finished):
            self.records.append(self._start(log))
            self._steps_written.setdefault(log.id, 0)
        if is_reopened:
            self._ended.discard(log.id)
        for place in range(self._steps_written[log.id], len(log.steps)):
            record = self._step(log.steps[place])
            record["chat"], record["at"] = log.id, place
            self.records.append(record)
            self._steps_written[log.id] = place + 1
        if log.has_ended and log.id not in self._ended:
            self.records.append(self._end(log))
            self._ended.add(log.id)

    def rewind(self, log: ChatLog, place: int) -> None:
        """Marks the steps from `place` on as changed, so that they are written again."""
        self._steps_written[log.id] = place

    def _start(self, log: ChatLog) -> dict[str, Any]:
        memories = {owner: self._history(log, owner, items) for owner, items in log.memories.items() if items}
        return {**layout.START.write(self._contents, log), "memories": memories}

    def _end(self, log: ChatLog) -> dict[str, Any]:
        history = self._history(log, log.setup.sender if log.setup else "", log.history) if log.history else None
        return {**layout.END.write(self._contents, log), "history": history}

    def _step(self, step: Step) -> dict[str, Any]:
        match step:
            case Message():
                return {"type": "said", "message": layout.MESSAGE_ID.write(self._contents, step)}
            case CallRecord():
                record: dict[str, Any] = layout.CALL_RECORD.write(self._contents, step)
                record["outcome"] = step.outcome and layout.OUTCOMES[step.kind].write(self._contents, step.outcome)
                return record
            case HistoryEdit():
                for item in step.items:
                    self._contents.is_at_hand(item.message.id)
                return {"type": "edit", "owner": step.owner, "keep": step.keep, "items": self._items(step.items)}
            case ChatLog():
                self.write(step)
                return {"type": "nested", "inner": step.id}

    def _history(self, log: ChatLog, owner: str, items: Sequence[HistoryItem]) -> str:
        return self._contents.history((log.title, owner), self._items(items), items)

    def _items(self, items: Sequence[HistoryItem]) -> str:
        for item in items:
            if item.message.id not in self._earlier.recording_of:
                layout.MESSAGE_ID.write(self._contents, item.message)
        rows = [(item.message.id, item.role, int(item.in_group), item.given) for item in items]
        return json.dumps(rows, ensure_ascii=False, separators=(",", ":"))
