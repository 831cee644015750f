"""A chat's opening as classic AutoGen makes it: with carryover, or from a message function."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agent_magics.api.message_dicts import as_message, text_of
from agent_magics.chats.chat import Chat
from agent_magics.chats.sequence import Summaries
from agent_magics.core.errors import UsageError
from agent_magics.core.messages import Carried
from agent_magics.runtime.context import RunContext

MakeChat = Callable[[RunContext, Summaries | None], Chat]


def carryover_lines(carryover: Any) -> list[str]:
    if not isinstance(carryover, str | list | tuple | None):
        raise UsageError(f"carryover must be text or a list of texts, not {carryover!r:.60}.")
    return [text_of(item) for item in ([carryover] if isinstance(carryover, str) else carryover or [])]


def with_carryover(chat: Chat, own: Sequence[str]) -> MakeChat:
    def make(context: RunContext, summaries: Summaries | None) -> Chat:
        sourced = [*(("Carryover", text) for text in own), *(summaries or ())]
        return replace(chat, carryover=tuple(Carried(source, text_of(value)) for source, value in sourced))

    return make


def with_message_function(
    chat: Chat, function: Callable[..., Any], given: Mapping[str, Any], carryover: Sequence[str]
) -> MakeChat:
    """Makes the opening by calling the function with the sender, the recipient and a dict, when it is needed."""

    def make(context: RunContext, summaries: Summaries | None) -> Chat:
        passed = dict(given)
        if summaries is not None:
            passed["carryover"] = [*carryover, *(summary for _, summary in summaries)]
        made = context.call(function, chat.sender, chat.recipient, passed)
        if made is None:
            name = getattr(function, "__name__", "")
            raise UsageError(f"The message function {name} returned nothing. Return the text.")
        return replace(chat, opening=as_message(chat.sender.name, made, "opening"))

    return make
