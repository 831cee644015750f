"""Recognises a message that ends a chat, and a chat that is going nowhere."""

from __future__ import annotations

import re
from typing import Any, Literal

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.turns.turn import ChatRules
from agent_magics.core.history import HistoryItem
from agent_magics.core.messages import Message, Source
from agent_magics.core.scripts import SPACED_LETTER, UNSPACED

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
