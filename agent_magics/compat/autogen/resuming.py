"""Gives a group a past that it didn't take part in."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.group import Manager
from agent_magics.agents.turns.stopping import stop_kind
from agent_magics.api.message_dicts import Messages, as_items
from agent_magics.api.session import notify
from agent_magics.chats.chat import Chat
from agent_magics.chats.group_order import GroupOrder
from agent_magics.compat.autogen.agents import ConversableAgent
from agent_magics.core.errors import UsageError
from agent_magics.core.history import HistoryItem
from agent_magics.core.messages import Message

_ADMIN = "Admin"  # classic AutoGen's name for a person who is no member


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
    manager: Manager, messages: Messages, mend: str | Callable[[str], str] | None, silent: bool
) -> tuple[BaseAgent, dict[str, Any]]:
    if not (isinstance(messages, list) and as_items(messages)):
        raise UsageError("There are no messages to resume from. Pass an earlier chat's groupchat.messages.")
    named = [{**copy.deepcopy(dict(entry)), "name": entry.get("name") or manager.name} for entry in messages]
    # A manager that sent itself the last message would be the only one to answer it.
    guest = ConversableAgent(f"{manager.name}'s guest", human_input_mode="NEVER", llm_config=False)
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
