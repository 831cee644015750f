"""Runs one chat, or a sequence. The magics and AutoGen's methods all come here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agent_magics.api.calls import PLAIN_CALL, CallOptions, collecting
from agent_magics.api.results import ChatResult, ChatResults
from agent_magics.api.resume import has_unfinished
from agent_magics.api.session import current_replay, the_session
from agent_magics.chats import sequence
from agent_magics.chats.chat import Chat
from agent_magics.chats.conversation import Conversation
from agent_magics.chats.group_order import turn_order_for
from agent_magics.chats.sequence import QueuedChat


def run_chat(queued: QueuedChat, options: CallOptions = PLAIN_CALL) -> ChatResult:
    started: list[Conversation] = []
    results = ChatResults()

    def build() -> ChatResult | None:
        results[:] = ChatResults._of(started)
        return results[0] if results else None

    with collecting(options, build) as context:
        started.append(Conversation(queued.chat(context, None)))
        started[0].run(context)
    return results[0]


def run_sequence(
    queue: Sequence[QueuedChat], options: CallOptions = PLAIN_CALL, ids: Sequence[Any] | None = None
) -> ChatResults:
    started: dict[int, Conversation] = {}
    results = ChatResults()

    def build() -> ChatResults:
        for place, conversation in started.items():
            for result in ChatResults._of([conversation]):
                result.chat_id = ids[place] if ids else None
                results.append(result)
        return results

    with collecting(options, build) as context:
        sequence.run_sequence(context, queue, started.__setitem__)
    return results


def check_has_past(chat: Chat, options: CallOptions) -> None:
    """Raises unless the agents have something to add to, or it can be brought back from the journal or a replay."""
    replay = None if options.fresh else current_replay()
    if replay and replay.lacks_earlier and chat.opening != "resume":
        return
    if not (options.cell and not options.fresh and has_unfinished(the_session(), options.cell)):
        turn_order_for(chat).check_has_past()
