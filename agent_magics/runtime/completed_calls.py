"""The calls that an unfinished turn had completed. They are handed out when that turn is taken again."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

from agent_magics.core.chat_log import CallKind, CallRecord, ChatLog


@dataclass(frozen=True)
class Regeneration:
    """How the first new step after the restored ones differs from an ordinary one."""

    speaker: str | None = None
    skips_stop_check: bool = False
    regenerate: bool = False
    """Whether the message is regenerated, past the cache."""
    edited_code: str = ""
    """If the person had edited the code that runs again, their version."""
    is_summary: bool = False
    """Whether the chat itself is finished, and only its summary is regenerated."""


class HasKey(Protocol):
    @property
    def key(self) -> str: ...


@dataclass
class CompletedCalls:
    records: list[CallRecord] = field(default_factory=list)
    chats: list[ChatLog] = field(default_factory=list)
    """The chats that the turn had started."""
    regeneration: Regeneration = field(default_factory=Regeneration)

    def take(self, kind: CallKind, agent: str, effect: HasKey) -> CallRecord | None:
        for place, record in enumerate(self.records):
            if (record.kind, record.agent) == (kind, agent) and record.key.text() == effect.key:
                return self.records.pop(place)
        return None

    def take_chat(self, new: ChatLog) -> ChatLog | None:
        """The unfinished turn's log of this nested chat. A fork's logs have no fingerprint, and match by title."""
        fitting = (log for log in self.chats if log.title == new.title and log.fingerprint in ("", new.fingerprint))
        if found := next(fitting, None):
            self.chats.remove(found)
        return found

    def take_regeneration(self) -> Regeneration:
        regeneration, self.regeneration = self.regeneration, Regeneration()
        return regeneration
