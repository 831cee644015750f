"""Recognises a message that ends a chat, and a chat that is going nowhere."""

from __future__ import annotations

import re
from typing import Any, Literal

from agent_magics.engine.agent import Agent
from agent_magics.engine.stage import Stage
from agent_magics.messages import Message, message_of

STALLED_TURNS = 3
_ENDS_WITH_TERMINATE = re.compile(r"(?<![^\W_])(?<![^\W_]_)TERMINATE[\W_]*\Z")
_NEGATED = re.compile(r"(\bnot|n't|\bnever)[ *_`\"']*\Z", re.I)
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


def says_terminate(text: str, by_model: bool) -> bool:
    """People and programs also mention the word, as in "When done, reply TERMINATE."."""
    tail = text.rstrip()[-300:]
    found = _ENDS_WITH_TERMINATE.search(tail)
    if not found:
        return False
    before = tail[: found.start()].translate(_APOSTROPHES)
    return not (_NEGATED.search(before) or (not by_model and _INSTRUCTED.search(before)))


def stop_kind(agent: Agent, entry: dict[str, Any], stage: Stage) -> Literal["predicate", "words", None]:
    """A user's predicate stops everything; after our own stop words, the message's code still runs."""
    text, message = entry.get("content") or "", message_of(entry)
    source = message.source if message else "opening"
    if agent.stop_predicate:
        if agent.stop_predicate(entry):
            return "predicate"
    elif (
        source not in ("code", "tool") and says_terminate(text, by_model=source == "model")
    ) or text.strip() == "TERMINATE":
        return "words"
    phrases = stage.stop_phrases
    if phrases and source != "opening" and any(_plain(phrase) in _plain(text) for phrase in phrases):
        return "words"
    return None


class StallWatch:
    """Counts messages in a row that are blank, repeat their speaker's last, or only exchange courtesies."""

    def __init__(self, members: int) -> None:
        self._patience = STALLED_TURNS * members
        self._latest: dict[str, Any] = {}
        self._stale = 0

    def sees_stall(self, message: Message, with_person: bool) -> bool:
        text = _plain(message.content or "")
        gist = text, [(call.name, call.arguments) for call in message.tool_calls]
        is_empty_talk = len(text) < 200 and _COURTESIES.issuperset(re.findall(r"[\w']+", text))
        is_stale = gist == self._latest.get(message.name) or (is_empty_talk and not message.tool_calls)
        self._latest[message.name] = gist
        self._stale = self._stale + 1 if is_stale and not with_person else 0
        return self._stale >= self._patience
