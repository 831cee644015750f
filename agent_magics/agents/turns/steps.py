"""A turn: an agent's steps in order, until one gives a message."""

from __future__ import annotations

import contextlib

from agent_magics.agents.agent import BuiltInStep, ReplyStep
from agent_magics.agents.effects import guards
from agent_magics.agents.turns.code_step import code_step
from agent_magics.agents.turns.handoffs import HandedOff, activate_agent
from agent_magics.agents.turns.model_step import model_step
from agent_magics.agents.turns.stop_step import check_stop_and_ask
from agent_magics.agents.turns.tool_step import tool_step, tools_of
from agent_magics.agents.turns.turn import Turn
from agent_magics.core.messages import Message
from agent_magics.runtime.context import ChatOver

_BUILT_IN: dict[BuiltInStep, ReplyStep] = {
    "stop": check_stop_and_ask,
    "tools": tool_step,
    "code": code_step,
    "model": model_step,
}


def take_turn(turn: Turn) -> Message:
    """Raises ChatOver if the agent says nothing."""
    data: dict[str, object] = {}
    outer = turn.context
    outer.run.poll_screen()
    activate_agent(turn)
    try:
        with outer.traced("turn", turn.agent.name, data, turns=(*outer.turns, turn)) as turn.context:
            data["message"] = message = as_said(turn, run_steps(turn))
    finally:
        turn.context = outer
    return message


def as_said(turn: Turn, made: Message) -> Message:
    """The message after the hook for sending. Guards come last, and check whatever a user's function has written."""
    message = turn.agent.as_sent(turn.context, made, turn.partner) if turn.is_sent and turn.partner else made
    is_rewritten = message is not made or (
        message.reply and (message.content or "") not in (message.reply.content or "")
    )
    if is_rewritten or message.source in ("custom", "nested", "auto"):
        return guards.guarded_message(turn.context, turn.agent, turn.oversight, message)
    return message


def run_steps(turn: Turn) -> Message:
    while True:
        outer, delegated = turn.context, turn.oversight.of_tools
        is_same = delegated == outer.delegated
        try:
            with contextlib.nullcontext(outer) if is_same else outer.entered(delegated=delegated) as turn.context:
                return _first_message(turn)
        except HandedOff:
            activate_agent(turn)
        finally:
            turn.context = outer


def _first_message(turn: Turn) -> Message:
    if turn.with_hooks:
        turn.agent.begin_turn(turn.context, turn.remembered)
    turn.filter_history()
    # Input guards also run where no model will hear the message, as before its code is run.
    guards.as_heard(turn.context, turn.agent, turn.partner, turn.history.items, turn.oversight)
    for step in ["model"] if turn.is_under_way else turn.steps or turn.agent.own_steps():
        # Once the stop check has let a stop message's code through, that is all there is left to do.
        if turn.is_last and step != "code":
            continue
        if message := (_BUILT_IN[step] if isinstance(step, str) else step)(turn):  # type: ignore[index]
            return message
    fallback = turn.agent.fallback_reply()
    if fallback is None or (turn.rules.ends_in_silence and _is_silent(turn, fallback)):
        raise ChatOver("no_reply")
    return fallback


def _is_silent(turn: Turn, fallback: Message) -> bool:
    """Whether the agent has nothing to say. If it runs code or tools, its blank message means "go on"."""
    agent = turn.agent
    is_active = agent.code or agent.human_input_mode == "ALWAYS" or tools_of(turn)
    return not (is_active or fallback.content or fallback.pictures)
