"""A turn: an agent's steps in order, until one gives a message."""

from __future__ import annotations

from collections.abc import Iterable

from agent_magics.engine.agent import Agent, BuiltIn, ReplyStep
from agent_magics.engine.coding import code_step
from agent_magics.engine.gate import gate_step
from agent_magics.engine.run import ChatOver, here, logging_to
from agent_magics.engine.speaking import model_step
from agent_magics.engine.stage import Turn, as_message, calls_in
from agent_magics.engine.workspace import open_workspace
from agent_magics.messages import ChatLog, Message
from agent_magics.redaction import clean
from agent_magics.sandbox.inputs import Inputs


def tool_step(turn: Turn) -> Message | None:
    if not (calls := calls_in(turn.received)):
        return None
    from agent_magics.engine.tools.running import run_calls

    return run_calls(turn.agent.name, turn.agent.function_map, calls)


_BUILT_IN: dict[BuiltIn, ReplyStep] = {"gate": gate_step, "tools": tool_step, "code": code_step, "model": model_step}


def take_turn(turn: Turn) -> Message:
    """Raises ChatOver if the agent says nothing."""
    agent = turn.agent
    here().run.glance()
    for step in ["model"] if turn.is_under_way else turn.steps or agent.own_steps():
        # Once the gate has let a stop message's code through, that is all there is left to do.
        if turn.is_last and step != "code":
            continue
        if message := (_BUILT_IN[step] if isinstance(step, str) else step)(turn):  # type: ignore[index]
            return message
    if agent.default_auto_reply is None:
        raise ChatOver("no_reply")
    return as_message(agent.name, agent.default_auto_reply, "auto")


def prepare(agent: Agent, *, goes_on: bool, is_fork: bool = False) -> None:
    """Brings what an agent takes from the notebook up to date, at the start of a chat."""
    if agent.fill_system_message and agent.state.is_template and not is_fork:
        agent.state.system_message = clean(agent.fill_system_message())
    open_workspace(agent, goes_on=goes_on, is_fork=is_fork)


def check_ready(agents: Iterable[Agent]) -> None:
    """Finds now the mistakes that would stop a later chat, before any model is paid."""
    for agent in agents:
        if agent.fill_system_message and agent.state.is_template:
            agent.fill_system_message()
        if agent.code:
            Inputs(agent.code.files, agent.code.share())


def reply_alone(turn: Turn, *, silent: bool) -> Message | None:
    """One turn outside any chat."""
    log = ChatLog(turn.agent.name, is_chat=False, silent=silent)
    rewind = outer.nested() if (outer := here().rewind) else None
    with logging_to(log, rewind) as place:
        prepare(turn.agent, goes_on=True)
        try:
            message = (rewind and rewind.resume(turn, lambda name: None)) or take_turn(turn)
        except ChatOver as over:
            log.stop_reason = over.reason
            return None
        place.say(message)
        log.summary, log.turns, log.stop_reason = message.content or "", 1, "max_turns"
        return message
