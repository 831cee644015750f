"""What a chat is asked to be: who talks, how it opens, and how long it may get."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from agent_magics.agents.agent import BaseAgent
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.messages import NOTHING_ATTACHED, Attached, Carried, Message
from agent_magics.runtime.context import RunContext
from agent_magics.storage.cache import CacheChoice


@dataclass(frozen=True)
class Summary:
    method: Literal["last", "reflect", "none"] | Callable[..., Any] = "last"
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Chat:
    sender: BaseAgent
    recipient: BaseAgent
    opening: Message | Literal["ask", "resume"]
    """The person may be asked for it. To resume is to let whoever was to speak go on."""
    most_messages: int | None = None
    user_set_length: bool = False
    """A length that the user chose is honoured even if the chat stalls, and `send` doesn't resume it."""
    length_is_cap: bool = False
    """Whether the length is only an upper limit, as `max_round` is, so that a stalled chat may end sooner."""
    clear_history: bool = True
    continues: ChatLog | None = None
    """An earlier chat, whose histories take the place of what the agents remember now."""
    silent: bool = False
    summary: Summary = field(default_factory=Summary)
    carryover: tuple[Carried, ...] = ()
    attached: Attached = NOTHING_ATTACHED
    is_send: bool = False
    cache: CacheChoice | None = None
    group_settings: Mapping[str, Any] = field(default_factory=dict)
    """Settings for a group that several chats share, each with its own order of speakers."""
    item: str = ""
    """The `--each` item, as a JSON object of columns."""
    label: str = ""
    """Its place among others, such as "Chat 2 of 3" or "Row 7"."""
    checks: Mapping[str, Callable[[RunContext, ChatLog], Mapping[str, Any]]] = field(default_factory=dict)
    """The checks, by name. Each gives scores for the chat once that has come to its end."""
    expected: tuple[tuple[str, str], ...] = ()
    """For each `--expect`, the reply's field, which may be empty, and the item's column."""

    @property
    def has_default_length(self) -> bool:
        """Whether it is a magic's chat with no `--max-turns`, whose limit is ours."""
        return self.most_messages is not None and not (self.user_set_length or self.is_send)
