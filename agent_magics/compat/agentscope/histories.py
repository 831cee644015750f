"""Turns what an AgentScope agent remembers into the engine's history, also in the middle of a reply."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from agent_magics.agents.code_options import CodeOptions
from agent_magics.api.message_dicts import as_item
from agent_magics.compat.agentscope.formatter import plain_turns
from agent_magics.compat.agentscope.message import Block, Msg, call_block, msgs_of, tool_call_of
from agent_magics.core.history import History, HistoryItem
from agent_magics.core.messages import Message
from agent_magics.core.parts import ToolCall
from agent_magics.core.redaction import clean


def _items_of(msg: Msg, own_name: str) -> list[HistoryItem]:
    is_own = msg.name == own_name and msg.role == "assistant"
    heard = {"role": "assistant" if is_own else "user", "name": clean(msg.name)}
    return [as_item(turn) for turn in plain_turns(msg, heard)]


def history_of(msgs: Sequence[Msg], own_name: str) -> History:
    return History(item for msg in msgs for item in _items_of(msg, own_name))


@dataclass
class ReplyState:
    """What the steps and the tools of one reply share. Their arguments are AgentScope's, and have no room for it."""

    agent: object
    structured_model: Any = None
    code: CodeOptions | None = None
    _originals: dict[str, tuple[object, Message]] = field(default_factory=dict)
    """The engine's own messages of the steps so far, by the ids of their copies in the memory.

    They stand for those copies until these are edited. So a provider gets its opaque fields back, and a replay and
    the cache meet the same requests as when the engine takes all steps in one turn.
    """

    def as_msg(self, message: Message) -> Msg:
        """For a model's message, or for one that holds a single tool's result."""
        msg = next(msgs_of(message))
        self._originals[msg.id] = copy.deepcopy(msg.content), message
        return msg

    def call(self, block: Block) -> ToolCall:
        """As the model wrote it, since a block can't hold garbled arguments."""
        calls = (call for _, message in self._originals.values() for call in message.tool_calls)
        return next((call for call in calls if call_block(call) == block), None) or tool_call_of(block)

    def history(self, msgs: Sequence[Msg], own_name: str, *, in_group: bool) -> History:
        items: list[HistoryItem] = []
        for msg in msgs:
            content, message = self._originals.get(msg.id, (None, None))
            if message is None or content != msg.content:
                items += _items_of(msg, own_name)
                continue
            if message.tool_results and items and items[-1].message.source == "tool":  # one message for a round
                parts = (*items.pop().message.parts, *message.parts)
                message = replace(message, content=None, tool_results=(), parts=parts)
            items.append(HistoryItem.of(message, own=True, in_group=in_group))
        return History(items)


under_way: ContextVar[ReplyState | None] = ContextVar("agentscope_reply", default=None)
