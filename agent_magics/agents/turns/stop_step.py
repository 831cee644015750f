"""The first step of a turn: should the chat stop here, and does the person have a say?"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any, Literal

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.effects.code import Approval, danger
from agent_magics.agents.effects.person import ask_person
from agent_magics.agents.group import group_of
from agent_magics.agents.turns.code_step import pending_code
from agent_magics.agents.turns.turn import ChatRules, Turn
from agent_magics.core.chat_log import Answer
from agent_magics.core.events import EXIT, YOU, Question
from agent_magics.core.history import HistoryItem
from agent_magics.core.messages import Message, Source
from agent_magics.core.parts import DECLINED, ToolResult
from agent_magics.core.scripts import SPACED_LETTER, UNSPACED
from agent_magics.runtime.context import ChatOver

STALLED_TURNS = 3
_ENDS_WITH_TERMINATE = re.compile(rf"(?<!{SPACED_LETTER})(?<!{SPACED_LETTER}_)TERMINATE[\W_]*\Z")
_NEGATED = re.compile(r"(\bnot|n't|\bnever|不[要能可会]?|[别別勿])[ *_`\"'“「]*\Z", re.I)
# In any language, a word that is being talked about is quoted, follows a colon, or is the last word of a sentence.
_MENTIONED = re.compile(
    rf"(?:[:：\"“„«「『'‘`]\s*TERMINATE|(?:\w,? \w+ |[{UNSPACED}]{{4}} ?)[*_]*TERMINATE[*_]*[.?。？])[\W_]*\Z"
)
_INSTRUCTED = re.compile(
    r"\b(say|reply|respond|answer|with|write|type|print|output|word|add|send)[ :*_`\"'“‘]*\Z", re.I
)
_APOSTROPHES = str.maketrans("’‘ʼ`´′", "''''''")
_COURTESIES = frozenset(
    """a again all an and any anytime are as assist at be best bye can care cheers could course day else farewell
    for glad good goodbye great happy have help helped helpful here i i'm if is it it's kind later likewise lovely
    much my nice no of ok okay pleasure problem see so take thank thanks the to too very was welcome well wonderful
    you you're your""".split()  # noqa: SIM905
)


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
    results = tuple(ToolResult(call.id, call.name, refusal, True, note=DECLINED) for call in turn.received_calls)
    return Message(
        turn.agent.name,
        refusal if as_result else answer.text,
        "tool" if as_result else "human",
        tool_results=results,
        origin="replayed" if answer.by == "recorded" else "live",
    ).with_added(*answer.attached)


def _plain(text: str) -> str:
    return " ".join(text.translate(_APOSTROPHES).casefold().split())


def says_terminate(text: str, source: Source, is_first: bool) -> bool:
    if text.strip() == "TERMINATE":
        return True
    tail = text.rstrip()[-300:]
    found = _ENDS_WITH_TERMINATE.search(tail)
    if not found or source in ("code", "tool"):
        return False
    before = tail[: found.start()].translate(_APOSTROPHES)
    if source == "opening":  # a task that ends in the word is telling the model what to say
        is_own_sentence = not is_first and before.rstrip(" \n*_").endswith((".", "!", "。", "！"))
        return is_own_sentence or not re.search(r"[^\W_]", before)
    is_mention = (source in ("human", "given") and _MENTIONED.search(tail)) or (
        source != "model" and _INSTRUCTED.search(before)
    )
    return not (_NEGATED.search(before) or is_mention)


def stop_kind(
    agent: BaseAgent, item: HistoryItem, rules: ChatRules, is_first: bool
) -> Literal["predicate", "words", None]:
    """A user's predicate stops everything; after our own stop words, the message's code still runs."""
    text, source = item.message.content or "", item.message.source
    if agent.stop_predicate:
        if agent.stop_predicate(item):
            return "predicate"
    elif says_terminate(text, source, is_first):
        return "words"
    phrases = rules.stop_phrases
    if phrases and source not in ("opening", "given") and any(_plain(phrase) in _plain(text) for phrase in phrases):
        return "words"
    return None


class StallWatch:
    """Counts messages in a row that are blank, repeat their speaker's last, or only exchange courtesies."""

    def __init__(self, members: int) -> None:
        self._patience = STALLED_TURNS * members
        self._latest: dict[str, Any] = {}
        self._stale = 0
        self.has_asked_model = False
        """Whether a model wrote any of the stale messages, so that more of them would cost calls."""

    def sees_stall(self, message: Message, with_person: bool) -> bool:
        text = _plain(message.content or "")
        gist = text, [(call.name, call.arguments) for call in message.tool_calls]
        is_empty_talk = len(text) < 200 and _COURTESIES.issuperset(re.findall(r"[\w']+", text))
        is_stale = gist == self._latest.get(message.name) or (is_empty_talk and not message.tool_calls)
        self._latest[message.name] = gist
        self._stale = self._stale + 1 if is_stale and not with_person else 0
        self.has_asked_model = self._stale > 0 and (self.has_asked_model or message.source == "model")
        return self._stale >= self._patience
