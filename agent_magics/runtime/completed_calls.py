"""The finished work of an unfinished turn, which is handed out when that turn is taken again."""

from __future__ import annotations

from dataclasses import dataclass, field

from agent_magics.core.chat_log import CallKind, CallRecord, ChatLog


@dataclass(frozen=True)
class Regeneration:
    """How the first new step after the restored ones differs from an ordinary one."""

    speaker: str | None = None
    skips_stop_check: bool = False
    regenerate: bool = False
    """Whether the message is drawn again, past the cache."""
    edited_code: str = ""
    """If the person had edited the code that runs again, their version."""
    is_summary: bool = False
    """Whether the chat itself is finished, and only its summary is drawn again."""


@dataclass
class CompletedCalls:
    call_records: list[CallRecord] = field(default_factory=list)
    chats: list[ChatLog] = field(default_factory=list)
    """The chats that the turn had started."""
    regeneration: Regeneration = field(default_factory=Regeneration)

    def take_call_record(self, kind: CallKind, agent: str, query: str) -> CallRecord | None:
        for place, call_record in enumerate(self.call_records):
            if (call_record.kind, call_record.agent) == (kind, agent) and call_record.query.text() == query:
                return self.call_records.pop(place)
        return None

    def take_chat(self, new: ChatLog) -> ChatLog | None:
        """A fork's chats have no fingerprint, since one of them is changed on purpose."""
        fitting = (log for log in self.chats if log.title == new.title and log.fingerprint in ("", new.fingerprint))
        if found := next(fitting, None):
            self.chats.remove(found)
        return found

    def take_regeneration(self) -> Regeneration:
        regeneration, self.regeneration = self.regeneration, Regeneration()
        return regeneration
