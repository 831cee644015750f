"""Translates classic AutoGen's description of a chat, or of a queue of them, for the engine."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from agent_magics.api.awaiting import in_turn
from agent_magics.api.results import ChatResult, ChatResults, collecting
from agent_magics.api.session import ignore, notify
from agent_magics.engine.agent import Agent
from agent_magics.engine.conversation import Chat, Conversation
from agent_magics.engine.run import here
from agent_magics.engine.sequence import Link, run_sequence
from agent_magics.engine.stage import as_message
from agent_magics.engine.summary import Summary
from agent_magics.errors import UsageError

Described = Mapping[str, Any]
EXCLUDED = "finished_chat_indexes_to_exclude_from_carryover"
_OWN_KEYS = {"sender", "recipient", "message", "clear_history", "silent", "max_turns", "cache"}
_OWN_KEYS |= {"summary_method", "summary_args"}
_ALSO_UNDERSTOOD = {"carryover", "summary_prompt", "chat_id", "prerequisites", EXCLUDED}
_SUMMARY_METHODS: dict[Any, Any] = {"last_msg": "last", "reflection_with_llm": "reflect", None: "none"}


def carryover_lines(carryover: Any) -> list[str]:
    if not isinstance(carryover, str | list | tuple | None):
        raise UsageError(f"carryover must be text or a list of texts, not {carryover!r:.60}.")
    items = [carryover] if isinstance(carryover, str) else carryover or []
    return [str(item["content"] if isinstance(item, Mapping) and "content" in item else item) for item in items]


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


def _length(described: Described) -> int | None:
    """In messages."""
    turns = described.get("max_turns")
    if turns is not None and (not isinstance(turns, int) or turns < 1):
        raise UsageError(f"max_turns must be a whole number from 1 up, not {turns!r:.40}.")
    group = described["recipient"].group or described["sender"].group
    if group:
        return int(group.max_round) + bool(described["sender"].group)
    return None if turns is None else 2 * turns


def link_for(described: Described, **overrides: Any) -> Link:
    """Checks all that can be checked now. The opening message is made when the chat's turn comes."""
    for role in ("sender", "recipient"):
        if not isinstance(described.get(role), Agent):
            raise UsageError(f"A chat's {role} must be an agent, not {described.get(role)!r:.60}.")
    sender, recipient, message = described["sender"], described["recipient"], described.get("message")
    ignore("initiate_chat", {"cache": described.get("cache")})
    if not callable(message) and (unused := sorted(described.keys() - _OWN_KEYS - _ALSO_UNDERSTOOD)):
        notify(f"initiate_chat: {', '.join(unused)} has no effect, since only a message function is given it.")
    length, own_carryover = _length(described), carryover_lines(described.get("carryover"))
    chat = Chat(
        sender,
        recipient,
        "ask" if message is None or callable(message) else as_message(sender.name, message, "opening"),
        length,
        user_set_length=length is not None,
        length_is_cap=bool(sender.group or recipient.group),
        clear_history=described.get("clear_history", True),
        silent=bool(described.get("silent") or getattr(sender, "silent", False)),
        summary=_summary(described),
    )
    chat = replace(chat, **overrides)

    def with_summaries(summaries: list[Any] | None) -> Chat:
        if not callable(message):
            return replace(chat, carryover="\n".join([*own_carryover, *carryover_lines(summaries)]))
        context = {key: value for key, value in described.items() if key not in _OWN_KEYS}
        if summaries is not None:
            context["carryover"] = [*own_carryover, *summaries]
        made = here().run.call(message, sender, recipient, context)
        if made is None:
            raise UsageError(
                f"The message function {getattr(message, '__name__', '')} returned nothing. Return the text."
            )
        return replace(chat, opening=as_message(sender.name, made, "opening"))

    return Link(with_summaries, left_out=described.get(EXCLUDED) or ())


def initiate_chat(described: Described) -> ChatResult:
    link = link_for(described)
    with collecting() as collected:
        collected.add(conversation := Conversation(link.chat(None)))
        conversation.run()
    return collected.results[0]


def initiate_chats(chat_queue: Sequence[Described]) -> ChatResults:
    """Runs chats in order, each with the summaries of those before it."""
    links = [link_for(described) for described in chat_queue]
    with collecting(many=True) as collected:
        run_sequence(links, collected.add)
    return collected.results


async def a_initiate_chats(chat_queue: Sequence[Described]) -> dict[Any, ChatResult]:
    """By `chat_id`. A chat waits for its `prerequisites` and gets their summaries; without ids, for all before it."""
    return await in_turn(functools.partial(_initiate_by_id, chat_queue))


def _initiate_by_id(chat_queue: Sequence[Described]) -> dict[Any, ChatResult]:
    ids = [described.get("chat_id", place) for place, described in enumerate(chat_queue)]
    links = [link_for(described) for described in chat_queue]
    if any("chat_id" in described for described in chat_queue):
        needs = [described.get("prerequisites") or () for described in chat_queue]
        if len(set(ids)) < len(ids) or any(needed not in ids for wanted in needs for needed in wanted):
            raise UsageError(f"Each chat_id must be different, and each prerequisite one of them: {ids}.")
        links = [
            replace(link, after=[ids.index(needed) for needed in wanted])
            for link, wanted in zip(links, needs, strict=True)
        ]
    with collecting(many=True) as collected:
        run_sequence(links, collected.add)
    for result in collected.results:
        assert result.conversation
        result.chat_id = ids[result.conversation.place]
    return {result.chat_id: result for result in collected.results}


def send(sender: Agent, recipient: Agent, message: Any, request_reply: bool | None, silent: bool) -> None:
    described = {"sender": sender, "recipient": recipient, "message": message, "clear_history": False, "silent": silent}
    chat = link_for(described, is_send=True).chat(None)
    resumes = sender in recipient.state.answers_unasked or (
        recipient.group and (request_reply or recipient.group.state)
    )
    if request_reply is False or not resumes:
        chat = replace(chat, most_messages=2 if request_reply else 1)
    with collecting() as collected:
        collected.add(conversation := Conversation(chat))
        conversation.run()
