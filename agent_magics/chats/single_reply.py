"""One turn outside any chat."""

from __future__ import annotations

from dataclasses import replace

from agent_magics.agents.effects.approval import check_names_at_start
from agent_magics.agents.turns.steps import take_turn
from agent_magics.agents.turns.turn import Turn, own_aside
from agent_magics.chats.preparation import bring_up_to_date, note_repository, open_workspaces
from agent_magics.chats.restore import count_repeats, keep, settle_chats
from agent_magics.chats.unfinished import as_written, digest, earlier_log
from agent_magics.core.chat_log import CallRecord, ChatLog
from agent_magics.core.events import StepFinished
from agent_magics.core.messages import Message
from agent_magics.runtime.completed_calls import Regeneration
from agent_magics.runtime.context import ChatOver


def reply_alone(turn: Turn, *, silent: bool, depends_on: object = None) -> Message | None:
    """An earlier run's reply is restored if the agent, the history and `depends_on` are the same."""
    outer, log = turn.context, ChatLog(turn.agent.name, is_chat=False, silent=silent)
    inputs = bring_up_to_date(outer, turn.rules.participants, {})
    check_names_at_start(outer, turn.rules.participants)
    if outer.log or outer.branch.find_unfinished:
        heard = [item.key for item in turn.history.items]
        log.fingerprint = digest([as_written(outer, turn.agent, inputs), heard, depends_on])
        log = earlier_log(outer, log, turn.rules.participants) or log
    note_repository(outer, turn.rules.participants, log)
    with outer.logging_to(log) as context:
        open_workspaces(context, inputs, log, goes_on=True)
        regeneration = context.branch.regenerations.get(log.id, Regeneration())
        turn = replace(
            turn, context=context, skips_stop_check=regeneration.skips_stop_check, regenerate=regeneration.regenerate
        )
        try:
            if not (message := _restored(turn, log)):
                turn.say(message := turn.finished(take_turn(turn)))
        except ChatOver as over:
            log.stop_reason, log.detail = over.reason, over.detail
            if over.detail:  # a single reply has no footer to say why
                context.run.notice(over.detail)
            return None
        log.summary, log.turns, log.stop_reason = message.content or "", 1, "max_turns"
        return message


def _restored(turn: Turn, log: ChatLog) -> Message | None:
    """The reply, if an earlier run had finished it. If not, the turn is brought to where that run left it."""
    context = turn.context
    count_repeats(context, log)
    for step in log.steps:
        if isinstance(step, CallRecord | ChatLog):
            keep(context, step)
        elif isinstance(step, Message):
            settle_chats(context)
            context.completed.records.clear()
            context.run.emit(StepFinished(log, step))
            if not step.aside:
                return step
            turn.history.append(own_aside(step, turn.rules))
    return None
