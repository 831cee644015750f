"""Writes the texts, blobs, replies, code runs and messages that steps refer to, each only once."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from agent_magics.core.history import HistoryItem
from agent_magics.core.redaction import holds_key_in_base64
from agent_magics.core.text_deltas import TextDelta, TextSeries


@dataclass
class Stored:
    """What earlier recordings in the same place hold. A later one refers to that, and doesn't repeat it."""

    recording_of: dict[str, str] = field(default_factory=dict)
    """The id of the recording that holds each text or message, by that text's or message's id."""
    histories: TextSeries = field(default_factory=TextSeries)

    def forget(self, recordings: Sequence[str]) -> None:
        gone = set(recordings)
        self.recording_of = {thing: where for thing, where in self.recording_of.items() if where not in gone}


class ContentWriter:
    def __init__(self, recording: str, earlier: Stored, most_value_chars: float) -> None:
        self.records: list[dict[str, Any]] = []
        self.written: set[str] = set()
        """The ids of the records so far, and of the recordings that they need."""
        self._recording, self._earlier, self._most_value_chars = recording, earlier, most_value_chars

    def add(self, record: dict[str, Any]) -> str:
        thing: str = record["id"]
        self.records.append(record)
        self.written.add(thing)
        if record["type"] in ("text", "message"):
            self._earlier.recording_of.setdefault(thing, self._recording)
        return thing

    def is_at_hand(self, thing: str) -> bool:
        """Whether this recording or an earlier one holds the id. An earlier one is recorded as a dependency."""
        if thing in self.written:
            return True
        recording = self._earlier.recording_of.get(thing)
        if recording and recording not in self.written:
            self.records.append({"type": "needs", "recording": recording})
            self.written.add(recording)
        return recording is not None

    def text(self, delta: TextDelta) -> str:
        return delta.id if delta.id in self.written else self.add(self._text_record(delta))

    def _text_record(self, delta: TextDelta) -> dict[str, Any]:
        base, keep, pieces = delta.base, delta.keep, [delta.add]
        # Inline only the used part of a base that is stored nowhere, since the rest may be from a discarded turn.
        while base and keep and (keep <= base.keep or not self.is_at_hand(base.id)):
            if keep > base.keep:
                pieces.append(base.add[: keep - base.keep])
                keep = base.keep
            base = base.base
        base_id = base.id if base and keep else None
        return {"type": "text", "id": delta.id, "base": base_id, "keep": keep, "add": "".join(pieces[::-1])}

    def history(self, series: Hashable, text: str, items: Sequence[HistoryItem]) -> str:
        """Stores `text`, which lists the items, as a change to the series' previous history."""
        delta = self._earlier.histories.add(series, text, items[0].message.id)
        if delta.id not in self.written:
            record = self._text_record(delta)
            for item in reversed(items):  # the base already depends on the older messages
                self.is_at_hand(item.message.id)
                if item.message.id not in record["add"]:
                    break
            self.add(record)
        return delta.id

    def blob(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        if digest in self.written:
            return digest
        return self.add({"type": "blob", "id": digest, "data": base64.b64encode(data).decode()})

    def values(self, values: str) -> str:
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
