"""Reads an answer that another program gets from its model, without changing what it says."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from agent_magics.core.errors import ModelError
from agent_magics.core.messages import Reply
from agent_magics.models.endpoints import Endpoint
from agent_magics.models.event_stream import EventReader
from agent_magics.models.protocols import WireProtocol
from agent_magics.models.provider_errors import ProviderError
from agent_magics.models.reply_builder import ReplyBuilder

LEFT_EARLY = "its stream was not read to the end"


class AnswerReader:
    def __init__(self, wire: WireProtocol) -> None:
        self.builder = ReplyBuilder()
        self.response_id = ""
        self._wire, self._events = wire, EventReader()
        self._pieces: list[bytes] = []
        self._is_stream = self._has_more = False
        self._fault: ProviderError | None = None

    def feed(self, piece: bytes, *, is_stream: bool) -> None:
        self._pieces.append(piece)
        self._is_stream = is_stream
        if is_stream:
            self._read(lambda: self._events.events(piece))

    def _read(self, events: Any) -> None:
        try:
            for event in () if self._fault else events():
                self.response_id = str((event.get("response") or event).get("id") or self.response_id)
                self._has_more |= any(map(_says_more, event.get("choices") or ())) or "refusal" in event.get("type", "")
                self._wire.read(event, self.builder)
        except ProviderError as fault:
            self._fault = fault
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            self._fault = ProviderError.broken(error)

    @property
    def text(self) -> str:
        return b"".join(self._pieces).decode(errors="replace")

    @property
    def is_plain(self) -> bool:
        """Whether a `Reply` says all that the answer does."""
        return self.builder.has_plain_end and not self._has_more

    def reply(self, endpoint: Endpoint, *, is_abandoned: bool) -> Reply:
        """Raises ModelError if the answer is no reply. A stream that its reader left early counts as cut off."""
        if not self._is_stream:
            self._read(lambda: [json.loads(self.text)])
        if is_unfinished := not (self.builder.finish or self._events.is_done or self._fault):
            if not (is_abandoned and self.builder.size):
                raise ModelError(f"{endpoint.label} failed (the reply was cut off).")
            self.builder.finish = "incomplete"
        if self._fault:
            raise ModelError(f"{endpoint.label} failed ({self._fault.summary(endpoint)}).")
        return replace(self.builder.verbatim(endpoint), notes=(LEFT_EARLY,) if is_unfinished else ())


def _says_more(choice: dict[str, Any]) -> bool:
    message = choice.get("message") or choice.get("delta") or {}
    return any(map(message.get, ("refusal", "annotations", "audio", "images", "function_call")))
