"""Classic AutoGen's `send`: one more message, which may set a chat going again."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.group import group_of
from agent_magics.api.calls import opened
from agent_magics.api.chats import run_chat
from agent_magics.api.described_chats import chat_from, queued
from agent_magics.chats.chat import Chat
from agent_magics.chats.group_order import turn_order_for
from agent_magics.core.messages import Message
from agent_magics.runtime.context import current_context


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
