"""One turn outside any chat."""

from __future__ import annotations

from dataclasses import replace

from agent_magics.chat_log import ChatLog, Exchange
from agent_magics.engine.chats.preparation import bring_up_to_date, open_workspaces
from agent_magics.engine.chats.restore import keep, settle_chats
from agent_magics.engine.chats.unfinished import digest
from agent_magics.engine.doors.approval import check_names_at_start
from agent_magics.engine.runtime.context import ChatOver
from agent_magics.engine.runtime.kept import Redraw
from agent_magics.engine.turns.steps import take_turn
from agent_magics.engine.turns.turn import Turn, own_aside
from agent_magics.events import StepFinished
from agent_magics.messages import Message


def reply_alone(turn: Turn, *, silent: bool, depends_on: object = None) -> Message | None:
    """An earlier run's reply is kept if the system message, the history and `depends_on` are the same."""
    outer, name = turn.context, turn.agent.name
    log = ChatLog(name, is_chat=False, silent=silent)
    if outer.log:
        heard = [item.json for item in turn.history.items]
        log.fingerprint = digest([turn.agent.state.system_message, heard, *filter(None, [depends_on])])
        log = outer.kept.take_chat(log) or log
    with outer.logging_to(log) as context:
        check_names_at_start(context, turn.rules.cast)
        open_workspaces(context, bring_up_to_date(context, {turn.agent, *turn.rules.team}, {}), log, goes_on=True)
        redraw = context.branch.redraws.get(log.id, Redraw())
        turn = replace(turn, context=context, skips_stop_check=redraw.skips_stop_check, again=redraw.again)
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
    for step in log.steps:
        if isinstance(step, Exchange | ChatLog):
            keep(context, step)
        elif isinstance(step, Message):
            settle_chats(context)
            context.kept.exchanges.clear()
            context.run.emit(StepFinished(log, step))
            if not step.aside:
                return step
            turn.history.append(own_aside(step, turn.rules))
    return None
