"""The first step of a turn: should the chat stop here, and does the person have a say?"""

from __future__ import annotations

from agent_magics.engine.coding import pending_code
from agent_magics.engine.doors.executor import danger
from agent_magics.engine.doors.person import Answer, ask_person
from agent_magics.engine.run import ChatOver, here
from agent_magics.engine.stage import Turn, calls_in
from agent_magics.engine.stopping import stop_kind
from agent_magics.events import EXIT, YOU, Question
from agent_magics.messages import Message, ToolResult


def gate_step(turn: Turn) -> Message | None:
    agent, partner = turn.agent, turn.partner
    counts, limit = agent.state.auto_replies, agent.reply_limit(partner, turn.stage.turn_limit)
    stop = stop_kind(agent, turn.received, turn.stage, is_first=len(turn.history) == 1) if turn.history else None
    mode = agent.human_input_mode
    at_limit = partner is not None and counts[partner] >= limit
    must_ask = not turn.skips_gate and (mode == "ALWAYS" or (mode == "TERMINATE" and bool(stop or at_limit)))
    has_code = bool(stop or must_ask) and bool(pending_code(agent, partner, turn.history)[0])
    finishes = bool(stop) and not (stop == "words" and has_code)

    if must_ask:
        answer = _ask(turn, finishes, has_code)
        if answer is None:
            raise ChatOver("stop_message" if finishes else "no_human")
        if answer.text.strip():
            counts[partner] = 0
            return _typed(turn, answer)
    if finishes and not turn.skips_gate:
        if (log := here().log) and log.is_chat and not log.trail:
            here().run.notice("The chat had ended on a stop message. To go on, give it a new message.")
        raise ChatOver("stop_message")
    if at_limit and mode == "NEVER":
        raise ChatOver("reply_limit")
    turn.is_last = bool(stop) and has_code
    counts[partner] += 1
    return None


def approve_own_tools(turn: Turn) -> Message | None:
    """What the person said instead, if they were asked and didn't approve."""
    if turn.agent.human_input_mode != "ALWAYS":
        return None
    answer = _ask(turn, finishes=False, has_code=False)
    if answer is None:
        raise ChatOver("no_human")
    return _typed(turn, answer, as_result=True) if answer.text.strip() else None


def _ask(turn: Turn, finishes: bool, has_code: bool) -> Answer | None:
    name = turn.agent.name
    prompt = ("Reply" if name == YOU else f"Reply as {name}") + (f" to {turn.partner.name}" if turn.partner else "")
    if finishes:
        question = Question(name, prompt, "Finish")
    elif turn.received.get("tool_calls"):
        question = Question(name, prompt, "Run tool")
    else:
        question = Question(name, prompt, "Run code", warning=danger()) if has_code else Question(name, prompt)
    answer = ask_person(turn.agent, question, turn.history)
    if answer:
        turn.approval = "warned" if question.warning and answer.by == "person" else answer.by
        if turn.agent is turn.stage.opener and (log := here().log):
            log.human_input.append(answer.text)
        if answer.text.strip() == EXIT:
            raise ChatOver("human_exit")
    return answer


def _typed(turn: Turn, answer: Answer, as_result: bool = False) -> Message:
    refusal = f"USER INTERRUPTED: {answer.text}" if as_result else "USER INTERRUPTED"
    results = tuple(ToolResult(call.id, call.name, refusal) for call in calls_in(turn.received))
    return Message(
        turn.agent.name,
        refusal if as_result else answer.text,
        "tool" if as_result else "human",
        tool_results=results,
        origin="replayed" if answer.by == "recorded" else "live",
    )
