"""Runs a chat, or a queue of them, that a dict of `initiate_chat`'s arguments describes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.group import group_of
from agent_magics.api.async_bridge import in_turn
from agent_magics.api.calls import CallOptions
from agent_magics.api.chats import run_chat, run_sequence
from agent_magics.api.llm_configs import choice_of
from agent_magics.api.message_dicts import as_message, text_of
from agent_magics.api.results import ChatResult, ChatResults
from agent_magics.api.session import ignore, notify
from agent_magics.api.stored_chats import chat_to_continue
from agent_magics.chats.chat import Chat, Summary
from agent_magics.chats.group_order import turn_order_for
from agent_magics.chats.sequence import QueuedChat, Summaries
from agent_magics.core.errors import UsageError
from agent_magics.core.messages import Carried
from agent_magics.runtime.context import RunContext
from agent_magics.tools.search import attachments

Described = Mapping[str, Any]
EXCLUDED = "finished_chat_indexes_to_exclude_from_carryover"
_OWN_KEYS = {"sender", "recipient", "message", "clear_history", "silent", "max_turns", "cache"}
_OWN_KEYS |= {"summary_method", "summary_args", "continue_from", "fresh"}
_ALSO_UNDERSTOOD = {"attach", "carryover", "summary_prompt", "chat_id", "prerequisites", EXCLUDED}
_SUMMARY_METHODS: dict[Any, Any] = {"last_msg": "last", "reflection_with_llm": "reflect", None: "none"}
MakeChat = Callable[[RunContext, Summaries | None], Chat]


def _summary(described: Described) -> Summary:
    method, arguments = described.get("summary_method", "last_msg"), dict(described.get("summary_args") or {})
    if not callable(method):
        if not isinstance(method, str | None) or method not in _SUMMARY_METHODS:
            raise UsageError(
                f'summary_method is "last_msg", "reflection_with_llm", None or a function, not {method!r:.60}.'
            )
        method = _SUMMARY_METHODS[method]
    if described.get("summary_prompt"):
        arguments.setdefault("summary_prompt", described["summary_prompt"])
        method = method if "summary_method" in described else "reflect"
    if method == "reflect":
        ignore("summary_args", sorted(arguments.keys() - {"summary_prompt", "summary_role"}))
    return Summary(method, arguments)


def chat_from(described: Described) -> Chat:
    for role in ("sender", "recipient"):
        if not isinstance(described.get(role), BaseAgent):
            raise UsageError(f"A chat's {role} must be an agent, not {described.get(role)!r:.60}.")
    sender, recipient, message = described["sender"], described["recipient"], described.get("message")
    turns, group = described.get("max_turns"), group_of(recipient) or group_of(sender)
    if turns is not None and (not isinstance(turns, int) or turns < 1):
        raise UsageError(f"max_turns must be a whole number from 1 up, not {turns!r:.40}.")
    length = int(group.max_round) + bool(group_of(sender)) if group else turns and 2 * turns
    chat = Chat(
        sender,
        recipient,
        "ask" if message is None or callable(message) else as_message(sender.name, message, "opening"),
        length,
        user_set_length=length is not None,
        length_is_cap=bool(group),
        clear_history=described.get("clear_history", True),
        silent=bool(described.get("silent") or getattr(sender, "silent", False)),
        summary=_summary(described),
        cache=choice_of(described.get("cache")),
    )
    if described.get("continue_from") is None:
        return chat
    earlier = chat_to_continue(described["continue_from"], turn_order_for(chat).setup().members)
    return replace(chat, continues=earlier, opening="resume" if message is None else chat.opening)


def queued(described: Described, **changes: Any) -> QueuedChat:
    """Checks all that can be checked now. The opening message is made when the chat's turn comes."""
    chat, message = replace(chat_from(described), **changes), described.get("message")
    carryover = carryover_lines(described.get("carryover"))
    if callable(message):
        given = {key: value for key, value in described.items() if key not in _OWN_KEYS}
        make = with_message_function(chat, message, given, carryover)
    else:
        if unused := sorted(described.keys() - _OWN_KEYS - _ALSO_UNDERSTOOD):
            notify(f"initiate_chat: {', '.join(unused)} has no effect, since only a message function is given it.")
        if described.get("attach"):
            chat = replace(chat, attached=attachments.from_paths(described["attach"], notify))
        make = with_carryover(chat, carryover)
    return QueuedChat(make, left_out=described.get(EXCLUDED) or ())


def initiate_chat(described: Described) -> ChatResult:
    return run_chat(queued(described), CallOptions(fresh=bool(described.get("fresh"))))


def initiate_chats(chat_queue: Sequence[Described]) -> ChatResults:
    """Runs chats in order. Each one's message gets the summaries of those before it.

    Args:
        chat_queue: A dict for each chat, with "sender", "recipient" and any arguments of `initiate_chat`.

    Example:
        >>> initiate_chats([{"sender": me, "recipient": poet, "message": "A haiku.", "max_turns": 1}])
    """
    return run_sequence([queued(described) for described in chat_queue])


async def a_initiate_chats(chat_queue: Sequence[Described]) -> dict[Any, ChatResult]:
    """Runs chats at once where they don't depend on each other, and gives their results by `chat_id`.

    Args:
        chat_queue: As for `initiate_chats`. A chat with a "chat_id" waits for its "prerequisites", and gets their
            summaries. Without ids, each waits for all before it.
    """
    return await in_turn(functools.partial(_initiate_by_id, chat_queue))


def _initiate_by_id(chat_queue: Sequence[Described]) -> dict[Any, ChatResult]:
    ids = [described.get("chat_id", place) for place, described in enumerate(chat_queue)]
    queue = [queued(described) for described in chat_queue]
    if any("chat_id" in described for described in chat_queue):
        needs = [described.get("prerequisites") or () for described in chat_queue]
        if len(set(ids)) < len(ids) or any(needed not in ids for wanted in needs for needed in wanted):
            raise UsageError(f"Each chat_id must be different, and each prerequisite one of them: {ids}.")
        queue = [
            replace(one, after=[ids.index(needed) for needed in wanted])
            for one, wanted in zip(queue, needs, strict=True)
        ]
    return {result.chat_id: result for result in run_sequence(queue, ids=ids)}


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
