"""The first step of a turn: should the chat stop here, and does the person have a say?"""

from __future__ import annotations

from agent_magics.chat_log import Answer
from agent_magics.engine.doors.executor import danger
from agent_magics.engine.doors.person import ask_person
from agent_magics.engine.runtime.context import ChatOver
from agent_magics.engine.turns.code_step import pending_code
from agent_magics.engine.turns.stopping import stop_kind
from agent_magics.engine.turns.turn import Turn
from agent_magics.events import EXIT, YOU, Question
from agent_magics.messages import Message
from agent_magics.parts import ToolResult


def check_stop_and_ask(turn: Turn) -> Message | None:
    context, agent, partner, history = turn.context, turn.agent, turn.partner, turn.history.items
    counts, limit = agent.state.auto_replies, agent.reply_limit(partner, turn.rules.turn_limit)
    stop = stop_kind(agent, history[-1], turn.rules, is_first=len(history) == 1) if history else None
    mode = agent.human_input_mode
    at_limit = partner is not None and counts[partner] >= limit
    must_ask = not turn.skips_stop_check and (mode == "ALWAYS" or (mode == "TERMINATE" and bool(stop or at_limit)))
    has_code = bool(stop or must_ask) and bool(pending_code(context, agent, partner, history)[0])
    finishes = bool(stop) and not (stop == "words" and has_code)

    if must_ask:
        answer = _ask(turn, finishes, has_code)
        if answer is None:
            raise ChatOver("stop_message" if finishes else "no_human")
        if answer.text.strip():
            counts[partner] = 0
            return _typed(turn, answer)
    if finishes and not turn.skips_stop_check:
        if context.log and context.log.is_chat and not context.log.items:
            context.run.notice("The chat had ended on a stop message. To go on, give it a new message.")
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
    context, name = turn.context, turn.agent.name
    prompt = ("Reply" if name == YOU else f"Reply as {name}") + (f" to {turn.partner.name}" if turn.partner else "")
    if finishes:
        question = Question(name, prompt, "Finish")
    elif turn.received_calls:
        question = Question(name, prompt, "Run tool")
    else:
        question = Question(name, prompt, "Run code", warning=danger(context)) if has_code else Question(name, prompt)
    kept_before = len(context.kept.exchanges)
    answer = ask_person(context, turn.agent, question, turn.history.items, turn.partner)
    if answer:
        # An answer that was kept from an earlier run may have been given where the code was isolated.
        has_read_warning = question.warning and answer.by == "person" and len(context.kept.exchanges) == kept_before
        turn.approval = "warned" if has_read_warning else answer.by
        if answer.text.strip() == EXIT:
            raise ChatOver("human_exit")
    return answer


def _typed(turn: Turn, answer: Answer, as_result: bool = False) -> Message:
    refusal = f"USER INTERRUPTED: {answer.text}" if as_result else "USER INTERRUPTED"
    results = tuple(ToolResult(call.id, call.name, refusal, is_error=True) for call in turn.received_calls)
    return Message(
        turn.agent.name,
        refusal if as_result else answer.text,
        "tool" if as_result else "human",
        tool_results=results,
        origin="replayed" if answer.by == "recorded" else "live",
    )
