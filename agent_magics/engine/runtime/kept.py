"""The finished work of an unfinished turn, which is handed out when that turn is taken again."""

from __future__ import annotations

from dataclasses import dataclass, field

from agent_magics.chat_log import ChatLog, Exchange, ExchangeKind


@dataclass(frozen=True)
class Redraw:
    """How the first new step after the restored ones differs from an ordinary one."""

    speaker: str | None = None
    skips_stop_check: bool = False
    again: bool = False
    """Whether the message is drawn again, past the cache."""
    edited_code: str = ""
    """If the person had edited the code that runs again, their version."""
    is_summary: bool = False
    """Whether the chat itself is finished, and only its summary is drawn again."""


@dataclass
class KeptWork:
    exchanges: list[Exchange] = field(default_factory=list)
    chats: list[ChatLog] = field(default_factory=list)
    """The chats that the turn had started."""
    redraw: Redraw = field(default_factory=Redraw)

    def take_exchange(self, kind: ExchangeKind, agent: str, query: str) -> Exchange | None:
        for place, exchange in enumerate(self.exchanges):
            if (exchange.kind, exchange.agent) == (kind, agent) and exchange.query.text() == query:
                return self.exchanges.pop(place)
        return None

    def take_chat(self, new: ChatLog) -> ChatLog | None:
        """A fork's chats have no fingerprint, since one of them is changed on purpose."""
        fitting = (log for log in self.chats if log.title == new.title and log.fingerprint in ("", new.fingerprint))
        if found := next(fitting, None):
            self.chats.remove(found)
        return found

    def take_redraw(self) -> Redraw:
        redraw, self.redraw = self.redraw, Redraw()
        return redraw
