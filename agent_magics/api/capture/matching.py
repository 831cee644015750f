"""Compares a captured request with a recorded one, and fits the recorded reply to it."""

from __future__ import annotations

import contextlib
import datetime
import json
from dataclasses import replace
from typing import Any

from pydantic_core import to_json

from agent_magics.api.capture import volatile
from agent_magics.core.ids import digest, new_id
from agent_magics.core.messages import Reply
from agent_magics.core.parts import ToolCall
from agent_magics.core.redaction import clean
from agent_magics.models.serving.incoming import Incoming

_BETWEEN_TURNS = ",\n"


class SentRequest:
    def __init__(self, incoming: Incoming) -> None:
        self._incoming = incoming
        self.turns = [clean(to_json(turn).decode()) for turn in incoming.messages]
        """Each message as JSON, on one line."""

    @property
    def prompt(self) -> str:
        return f"[{_BETWEEN_TURNS.join(self.turns)}]"

    @property
    def definition(self) -> dict[str, str]:
        """All that a replay compares beside the messages, under the names by which it reports a change."""
        incoming = self._incoming
        extras = {**incoming.uncarried, "stream": incoming.is_streamed} if incoming.uncarried else {}
        compared = {"tools": incoming.tools, "schema": incoming.schema, "settings": incoming.parameters | extras}
        return {"model": incoming.model} | {name: _digest_of(value) for name, value in compared.items()}

    def edited_time(self, recorded: Reply) -> tuple[str, str] | None:
        """A time that a person has changed since the recording: what it was, and what it is."""
        with contextlib.suppress(ValueError):
            recorded_at = datetime.datetime.fromisoformat(str(settings_of(recorded).get("sent")))
            edited = volatile.edited_times(self._changes_from(recorded), recorded_at.astimezone(recorded_at.tzinfo))
            return next(iter(edited), None)
        return None

    def fitted(self, recorded: Reply) -> Reply:
        """The reply with this request's fresh values, since a model copies ids from its prompt."""
        reply = replace(recorded, usage=replace(recorded.usage, origin="replayed"), id=new_id())
        if not (changed := self._changes_from(recorded)):
            return reply

        def renewed(text: Any) -> Any:
            return json.loads(volatile.with_changes(json.dumps(text, ensure_ascii=False), changed))

        calls = tuple(ToolCall(call.id, call.name, renewed(call.arguments)) for call in reply.tool_calls)
        return replace(
            reply, content=renewed(reply.content), tool_calls=calls, provider_fields=renewed(reply.provider_fields)
        )

    def _changes_from(self, recorded: Reply) -> dict[volatile.Value, volatile.Value]:
        if not (recorded.prompt and recorded.prompt.is_whole):
            return {}
        return volatile.changes(recorded.prompt.text()[1:-1].split(_BETWEEN_TURNS), self.turns)


def _digest_of(value: Any) -> str:
    return digest(volatile.masked([json.dumps(value, sort_keys=True)])[0], 8) if value else ""


def settings_of(reply: Reply) -> dict[str, Any]:
    """What was stored about a reply's request. A recording is untrusted, so this may be empty."""
    with contextlib.suppress(ValueError, LookupError, TypeError):
        return dict(json.loads(reply.request.text() if reply.request and reply.request.is_whole else "")["settings"])
    return {}
