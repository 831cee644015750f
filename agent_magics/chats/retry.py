"""Takes back the message that the person is looking at, so that its model writes it again."""

from __future__ import annotations

from dataclasses import replace

from agent_magics.chats.chat import Chat
from agent_magics.chats.restore import order_after
from agent_magics.chats.turn_order import TurnOrder
from agent_magics.core.chat_log import CallRecord, ChatLog, Step
from agent_magics.core.events import MessageTakenBack
from agent_magics.core.messages import Message, Reply
from agent_magics.runtime.completed_calls import Regeneration
from agent_magics.runtime.context import RunContext


def take_back(context: RunContext, chat: Chat) -> TurnOrder:
    """Gives the order of speakers as it was before that message."""
    log = context.log
    assert log
    *earlier, place = (place for place, step in enumerate(log.steps) if isinstance(step, Message))
    start, message = earlier[-1] + 1 if earlier else 0, log.own_messages[-1]
    before = [_discarded(step) if getattr(step, "kind", "") == "reply" else step for step in log.steps[start:place]]
    since = [_discarded(step) for step in log.steps[place + 1 :] if isinstance(step, ChatLog) or _is_paid(step)]
    log.steps[start:] = [*before, *since]
    log.inherited = min(log.inherited, place)
    context.run.emit(MessageTakenBack(log, message, start))
    order = order_after(log, chat)
    order.expected_speaker = order.speaker_of(message)
    context.completed.regeneration = Regeneration(message.slot, skips_stop_check=True, regenerate=True)
    return order


def _discarded(step: Step) -> Step:
    return replace(step, kind="discarded") if isinstance(step, CallRecord) else step


def _is_paid(step: Step) -> bool:
    return isinstance(step, CallRecord) and isinstance(step.outcome, Reply)
