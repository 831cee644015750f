"""Turns chats into records: all at once for a recording, or step by step for the journal."""

from __future__ import annotations

import datetime
import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agent_magics.core import limits
from agent_magics.core.chat_log import CallRecord, ChatLog, HistoryEdit, Step
from agent_magics.core.ids import new_id
from agent_magics.core.json_text import users_json
from agent_magics.core.messages import Message
from agent_magics.storage import FORMAT
from agent_magics.storage.content_writer import ContentWriter, Stored, stored_number
from agent_magics.storage.packing import pack

if TYPE_CHECKING:
    from agent_magics.storage import layout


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
        self.records: list[layout.Record] = []
        self._contents = ContentWriter(self.id, self.records, earlier, most_value_chars)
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
            self.records.append(self._step(log.steps[place], {"chat": log.id, "at": place}))
            self._steps_written[log.id] = place + 1
        if log.has_ended and log.id not in self._ended:
            self.records.append(self._end(log))
            self._ended.add(log.id)

    def rewind(self, log: ChatLog, place: int) -> None:
        """Marks the steps from `place` on as changed, so that they are written again."""
        self._steps_written[log.id] = place

    def _start(self, log: ChatLog) -> layout.Start:
        memories = {owner: self._contents.history(log, owner, items) for owner, items in log.memories.items() if items}
        setup: Any = log.setup and vars(log.setup) | {"members": [*log.setup.members], "checks": [*log.setup.checks]}
        start: layout.Start = {
            "type": "start",
            "chat": log.id,
            "title": log.title,
            "is_chat": log.is_chat,
            "silent": log.silent,
            "setup": setup,
            "memories": memories,
            "fingerprint": log.fingerprint,
            "item": log.item,
            "label": log.label,
            "continues": log.continues,
            "is_attached": log.is_attached,
            "fork_of": {"chat": log.fork_of[0], "message": log.fork_of[1]} if log.fork_of else None,
            "inherited": log.inherited,
            "started": stored_number(log.started, 3),
            "cell": {"id": log.cell.id, "text": log.cell.text},
        }
        if (trial := log.trial).labels or trial.table:
            start["trial"] = {
                "labels": users_json(trial.labels),
                "models": users_json(trial.models),
                "table": self._contents.text(trial.table.stored) if trial.table else None,
                "row": trial.row,
            }
        return start

    def _end(self, log: ChatLog) -> layout.End:
        return {
            "type": "end",
            "chat": log.id,
            "stop_reason": log.stop_reason,
            "detail": log.detail,
            "history": self._contents.history(log, log.setup.sender if log.setup else "", log.history)
            if log.history
            else None,
            "human_input": list(log.human_input),
            "summary": users_json(log.summary),
            "scores": users_json(log.scores),
            "turns": log.turns,
            "seconds": stored_number(log.seconds, 3),
        }

    def _step(self, step: Step, place: layout.Step) -> layout.Record:
        match step:
            case Message():
                return {"type": "said", **place, "message": self._contents.message(step)}
            case HistoryEdit():
                for item in step.items:
                    self._contents.is_at_hand(item.message.id)
                return {
                    "type": "edit",
                    **place,
                    "owner": step.owner,
                    "keep": step.keep,
                    "items": self._contents.items(step.items),
                }
            case ChatLog():
                self.write(step)
                return {"type": "nested", **place, "inner": step.id}
            case CallRecord():
                return {
                    "type": "exchange",
                    "chat": place["chat"],
                    "at": place["at"],
                    "kind": step.kind,
                    "agent": step.agent,
                    "query": self._contents.text(step.key),
                    "query_end": step.key_end,
                    "outcome": self._contents.outcome(step.outcome),
                    "started": stored_number(step.started, 3),
                    "seconds": stored_number(step.seconds, 3),
                    "options": step.definition,
                }
