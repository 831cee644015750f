"""Classic AutoGen's ways to go on with a chat from outside it: `send`, and a group's `resume`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.group import Manager, group_of
from agent_magics.agents.turns.stop_step import stop_kind
from agent_magics.api.calls import opened
from agent_magics.api.chats import run_chat
from agent_magics.api.described_chats import chat_from, queued
from agent_magics.api.message_dicts import Messages, as_items
from agent_magics.api.session import notify
from agent_magics.chats.chat import Chat
from agent_magics.chats.group_order import GroupOrder, turn_order_for
from agent_magics.core.errors import UsageError
from agent_magics.core.history import HistoryItem
from agent_magics.core.messages import Message
from agent_magics.runtime.context import current_context

_ADMIN = "Admin"  # classic AutoGen's name for a person who is no member


def send(sender: BaseAgent, recipient: BaseAgent, message: Any, request_reply: bool | None, silent: bool) -> None:
    described = {"sender": sender, "recipient": recipient, "message": message, "clear_history": False, "silent": silent}
    group = group_of(recipient)
    is_awaited = sender in recipient.state.answers_unasked
    is_answered = is_awaited if request_reply is None else request_reply
    if group:
        resumes = request_reply is not False and (is_answered or group.state.transcript.items)
    else:
        resumes = is_answered and is_awaited and recipient in sender.state.answers_unasked
    chat, is_between_two = chat_from(described), not (group or group_of(sender))
    if (
        silent
        and is_between_two
        and isinstance(chat.opening, Message)
        and not (is_answered or current_context() or sender.oversight.guards)
    ):
        _add_to_histories(chat, chat.opening)
    else:
        run_chat(queued(described, is_send=True, **{} if resumes else {"most_messages": 2 if is_answered else 1}))


def _add_to_histories(chat: Chat, message: Message) -> None:
    """Lessons build a long past in this way, and a chat for each message would store all those before it again."""
    with opened() as context:
        message = chat.sender.as_sent(context, message, chat.recipient)
    turn_order_for(chat).post(chat.sender, replace(message, recipient=chat.recipient.name))


def give_past(manager: Manager, past: Sequence[Message]) -> GroupOrder:
    """In place of all that the group and its members remember of each other."""
    order = GroupOrder(Chat(manager.group.agents[0], manager, "resume"), manager)
    order.clear()
    order.set_histories(
        {
            owner: [HistoryItem.of(one, own=one.name == owner, in_group=one.name != owner) for one in past]
            for owner in order.histories()
        }
    )
    return order


def resume(
    manager: Manager, guest: BaseAgent, messages: Messages, mend: str | Callable[[str], str] | None, silent: bool
) -> tuple[BaseAgent, dict[str, Any]]:
    """The guest speaks for whoever is no member. A manager that sent itself a message would be the one to answer it."""
    if not (isinstance(messages, list) and as_items(messages)):
        raise UsageError("There are no messages to resume from. Pass an earlier chat's groupchat.messages.")
    named = [{**copy.deepcopy(dict(entry)), "name": entry.get("name") or manager.name} for entry in messages]
    speakers: dict[str, BaseAgent] = {_ADMIN: guest, manager.name: guest}
    speakers |= {member.name: member for member in manager.group.agents}
    if stranger := next((entry["name"] for entry in named if entry["name"] not in speakers), None):
        raise UsageError(f"A message is from {stranger!r:.60}, who isn't in the group. Add an agent of that name.")
    last = named[-1]
    if mend and isinstance(last.get("content"), str):
        last["content"] = last["content"].replace(mend, "") if isinstance(mend, str) else mend(last["content"])
    *past, final = as_items(named)
    order = give_past(manager, [item.message for item in past])
    if stop_kind(manager, final, order.rules, is_first=False):
        notify('The last message ends a chat. To go on from it, pass remove_termination_string="TERMINATE".')
    if not silent:
        notify(f"The group is ready to go on from message {len(named)}, which {last['name']} sends.")
    return speakers[last["name"]], last
