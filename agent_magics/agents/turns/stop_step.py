"""The first step of a turn: should the chat stop here, and does the person have a say?"""

from __future__ import annotations

from dataclasses import replace

from agent_magics.agents.effects.code import Approval, danger
from agent_magics.agents.effects.person import ask_person
from agent_magics.agents.group import group_of
from agent_magics.agents.turns.code_step import pending_code
from agent_magics.agents.turns.stopping import stop_kind
from agent_magics.agents.turns.turn import Turn
from agent_magics.core.chat_log import Answer
from agent_magics.core.events import EXIT, YOU, Question
from agent_magics.core.messages import Message
from agent_magics.core.parts import ToolResult
from agent_magics.runtime.context import ChatOver


def check_stop_and_ask(turn: Turn) -> Message | None:
    context, agent, partner, history = turn.context, turn.agent, turn.partner, turn.history.items
    counts, limit = turn.slot.state.auto_replies, agent.reply_limit(partner, turn.rules.turn_limit)
    stop = stop_kind(agent, history[-1], turn.rules, is_first=len(turn.remembered.items) == 1) if history else None
    mode = agent.human_input_mode
    at_limit = partner is not None and counts[partner] >= limit
    must_ask = not turn.skips_stop_check and (mode == "ALWAYS" or (mode == "TERMINATE" and bool(stop or at_limit)))
    with_code = pending_code(agent, partner, history)[1] if stop or must_ask else None
    has_code = with_code is not None
    finishes = bool(stop) and not (stop == "words" and has_code)

    if must_ask:
        answer = _ask(turn, finishes, with_code)
        if answer is None:
            raise ChatOver("stop_message" if finishes else "no_human")
        if answer.is_message:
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
    answer = _ask(turn, finishes=False, with_code=None)
    if answer is None:
        raise ChatOver("no_human")
    return _typed(turn, answer, as_result=True) if answer.is_message else None


def _question(turn: Turn, finishes: bool, with_code: Message | None) -> Question:
    name, log, items = turn.agent.name, turn.context.log, turn.history.items
    prompt = "Reply" if name == YOU else f"Reply as {name}"
    if turn.partner:
        prompt += " to the group" if group_of(turn.partner) else f" to {turn.audience or turn.partner.name}"
    about = with_code or (items[-1].message if items else None)
    is_latest = log and log.is_chat and about and [about.id] == [message.id for message in log.own_messages[-1:]]
    can_retry = bool(is_latest and about and about.source == "model" and not (about.aside or turn.rules.in_parallel))
    question = Question(name, prompt, about=about, can_retry=can_retry)
    if finishes or turn.received_calls:
        return replace(question, empty_means="Finish" if finishes else "Run tool")
    if with_code:
        return replace(question, empty_means="Run code", warning=danger(turn.context), can_edit_code=True)
    return question


def _ask(turn: Turn, finishes: bool, with_code: Message | None) -> Answer | None:
    context, question = turn.context, _question(turn, finishes, with_code)
    answer = ask_person(context, turn.agent, question, turn.history.items, turn.partner)
    if answer:
        by_person: Approval = "resumed" if answer.is_resumed else "warned" if question.warning else "person"
        turn.approval, turn.edited_code = by_person if answer.by == "person" else answer.by, answer.code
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
    ).with_added(*answer.attached)
