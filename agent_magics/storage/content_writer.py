"""Writes the texts, blobs, replies, code runs and messages that steps refer to, each only once."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from agent_magics.core.chat_log import Answer, ChatLog, Outcome
from agent_magics.core.history import HistoryItem
from agent_magics.core.json_text import users_json
from agent_magics.core.messages import CodeRun, Message, Reply, Verdict
from agent_magics.core.parts import File, Part, Picture, Reasoning, Text, ToolCall, ToolResult
from agent_magics.core.redaction import holds_key_in_base64
from agent_magics.core.text_deltas import TextDelta, TextSeries

if TYPE_CHECKING:
    from agent_magics.storage import layout


@dataclass
class Stored:
    """What earlier recordings in the same place hold. A later one refers to that, and doesn't repeat it."""

    recording_of: dict[str, str] = field(default_factory=dict)
    """The id of the recording that holds each text or message, by that text's or message's id."""
    histories: TextSeries = field(default_factory=TextSeries)

    def forget(self, recordings: Sequence[str]) -> None:
        gone = set(recordings)
        self.recording_of = {thing: where for thing, where in self.recording_of.items() if where not in gone}


def stored_number(value: float, digits: int | None = None) -> float:
    """A number to store. Whole floats become ints, since JavaScript rewrites 1.0 as 1 and would break the checksum."""
    value = value if digits is None else round(value, digits)
    return int(value) if value == int(value) else value


def _if_any(**fields: Any) -> Any:
    """Optional fields are left out where they are empty."""
    return {name: value for name, value in fields.items() if value}


def _verdict(verdict: Verdict) -> Any:
    return {"type": "verdict", **asdict(verdict), "guards": list(verdict.guards)}


class ContentWriter:
    def __init__(self, recording: str, records: list[layout.Record], earlier: Stored, most_value_chars: float) -> None:
        self._recording, self._records = recording, records
        self._earlier, self._most_value_chars = earlier, most_value_chars
        self._written: set[str] = set()

    def outcome(self, outcome: Outcome) -> Any:
        match outcome:
            case Reply():
                return self._reply(outcome)
            case CodeRun():
                return self._code_run(outcome)
            case Answer():
                pictures, documents = outcome.attached
                answer = {"type": "answer", "text": outcome.text, "by": outcome.by, "code": outcome.code}
                return answer | _if_any(pictures=[*map(self._part, pictures)], documents=[*map(asdict, documents)])
            case Verdict():
                return _verdict(outcome)
        return outcome and self._part(outcome)

    def _add(self, record: layout.Text | layout.Blob | layout.Reply | layout.CodeRun | layout.Message) -> str:
        self._records.append(record)
        self._written.add(record["id"])
        if record["type"] in ("text", "message"):
            self._earlier.recording_of.setdefault(record["id"], self._recording)
        return record["id"]

    def is_at_hand(self, thing: str) -> bool:
        """Whether this recording or an earlier one holds the id. An earlier one is recorded as a dependency."""
        if thing in self._written:
            return True
        recording = self._earlier.recording_of.get(thing)
        if recording and recording not in self._written:
            self._records.append({"type": "needs", "recording": recording})
            self._written.add(recording)
        return recording is not None

    def text(self, delta: TextDelta) -> str:
        return delta.id if delta.id in self._written else self._add(self._text_record(delta))

    def _text_record(self, delta: TextDelta) -> layout.Text:
        base, keep, pieces = delta.base, delta.keep, [delta.add]
        # Inline only the used part of a base that is stored nowhere, since the rest may be from a discarded turn.
        while base and keep and (keep <= base.keep or not self.is_at_hand(base.id)):
            if keep > base.keep:
                pieces.append(base.add[: keep - base.keep])
                keep = base.keep
            base = base.base
        base_id = base.id if base and keep else None
        return {"type": "text", "id": delta.id, "base": base_id, "keep": keep, "add": "".join(pieces[::-1])}

    def history(self, log: ChatLog, owner: str, items: Sequence[HistoryItem]) -> str:
        delta = self._earlier.histories.add((log.title, owner), self.items(items), items[0].message.id)
        if delta.id not in self._written:
            record = self._text_record(delta)
            for item in reversed(items):  # the base already depends on the older messages
                self.is_at_hand(item.message.id)
                if item.message.id not in record["add"]:
                    break
            self._add(record)
        return delta.id

    def items(self, items: Sequence[HistoryItem]) -> str:
        for item in items:
            if item.message.id not in self._earlier.recording_of:
                self.message(item.message)
        rows = [(item.message.id, item.role, int(item.in_group), item.given) for item in items]
        return json.dumps(rows, ensure_ascii=False, separators=(",", ":"))

    def _blob(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        if digest in self._written:
            return digest
        return self._add({"type": "blob", "id": digest, "data": base64.b64encode(data).decode()})

    def _part(self, part: Part) -> Any:
        match part:
            case Text():
                return {"type": "text", "text": part.text} | ({} if part.key is None else {"key": part.key})
            case Reasoning():
                return {"type": "reasoning", "text": part.text}
            case Picture():
                return {
                    "type": "picture",
                    "media_type": part.media_type,
                    "blob": self._blob(part.data),
                    "fingerprint": part.fingerprint,
                }
            case File():
                blob = None if part.data is None else self._blob(part.data)
                return {"type": "file", "name": part.name, "size": part.size, "blob": blob}
            case ToolCall():
                call = {"type": "tool_call", "id": part.id, "name": part.name, "arguments": part.arguments}
                return call | _if_any(guards=list(part.guards), blocked=part.blocked)
            case ToolResult():
                return {
                    "type": "tool_result",
                    "call_id": part.call_id,
                    "name": part.name,
                    "content": part.content,
                    "is_error": part.is_error,
                    "attachments": [self._part(inner) for inner in part.attachments],
                    "handoff": part.handoff,
                    **_if_any(passages=[*map(asdict, part.passages)], note=part.note),
                    **_if_any(
                        has_effect=part.has_effect, inputs=list(part.inputs), key=part.key, arguments=part.arguments
                    ),
                }

    def _reply(self, reply: Reply) -> str:
        if reply.id in self._written:
            return reply.id
        usage = reply.usage
        record: layout.Reply = {
            "type": "reply",
            "id": reply.id,
            "content": reply.content,
            "tool_calls": [self._part(call) for call in reply.tool_calls],
            "reasoning": reply.reasoning,
            "truncated": reply.truncated,
            "provider_fields": reply.provider_fields,
            "prompt": self.text(reply.prompt) if reply.prompt else None,
            "request": self.text(reply.request) if reply.request else None,
            "model": usage.model,
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.completion_tokens,
            "cost": None if usage.cost is None else stored_number(usage.cost),
            "origin": usage.origin,
        }
        return self._add(record | _if_any(verdicts=[*map(_verdict, reply.verdicts)], notes=list(reply.notes)))

    def _code_run(self, run: CodeRun) -> str:
        if run.id in self._written:
            return run.id
        record: layout.CodeRun = {
            "type": "code_run",
            "id": run.id,
            "exit_code": run.exit_code,
            "outputs": list(run.outputs),
            "files": [self._part(file) for file in run.files],
            "hints": list(run.hints),
            "isolated": run.isolated,
            "values": self._values(run.values),
            "origin": run.origin,
            "shown": [
                {"text": one.text, "media_type": one.media_type, "blob": self._blob(one.data)} for one in run.shown
            ],
            "edited": run.edited,
        }
        return self._add(record | _if_any(verdicts=[*map(_verdict, run.verdicts)]))

    def _values(self, values: str) -> str:
        """The `--get` values to store. An unstorable one becomes a refusal, so a replay can't use a stale value."""
        if len(values) <= self._most_value_chars and not holds_key_in_base64(values):
            return values
        stored, room = json.loads(values), self._most_value_chars
        for name, value in stored.items():
            if len(text := json.dumps(value)) > room or holds_key_in_base64(text):
                stored[name] = [
                    "refused",
                    "the recording doesn't hold it, as it was too large or held a key; add --fresh",
                ]
            else:
                room -= len(text)
        return json.dumps(stored)

    def message(self, message: Message) -> str:
        if message.id in self._written:
            return message.id
        record: layout.Message = {
            "type": "message",
            "id": message.id,
            "name": message.name,
            "source": message.source,
            "recipient": message.recipient,
            "parts": [self._part(part) for part in message.parts],
            "metadata": users_json(message.metadata) if message.metadata else "{}",
            "code": self._code_run(message.code) if message.code else None,
            "reply": self._reply(message.reply) if message.reply else None,
            "origin": message.origin,
            "aside": message.aside,
            "ends_chat": message.ends_chat,
            "seconds": stored_number(message.seconds, 4),
        }
        record |= _if_any(carried=[*map(asdict, message.carried)], in_place_of=message.in_place_of)
        record |= _if_any(verdicts=[*map(_verdict, message.verdicts)], is_partial=message.is_partial)
        if message.edit_of is not None:
            record["edit_of"] = message.edit_of
        return self._add(record)
