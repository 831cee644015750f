"""The one prompt shape that every provider takes.

At most one system message, first. Then user and assistant in turn, from user to user or tool. No empty text
and no `name`. Each tool call is followed by exactly one result.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from agent_magics.json_text import decode_arguments
from agent_magics.messages import Preview, message_of
from agent_magics.models import coaching
from agent_magics.models.providers import Provider

Turn: TypeAlias = dict[str, Any]
Style: TypeAlias = Literal["pair", "named", "folded"]

BEGIN, GO_ON, NOTED = "(the conversation begins)", "(no new message; please continue)", "(results received)"
_HISTORY_HEADING = "The conversation so far is between the history tags, with each speaker's name first."


@dataclass(frozen=True)
class Request:
    system: str
    turns: Sequence[Turn]
    speaker: str | None = None
    """Whose prompt this is. None for an onlooker, such as a summariser, to whom nothing is its own."""
    style: Style = "pair"
    """Whether the others' messages carry their names, and whether all are folded into one."""
    closing: str = ""
    briefing: str = ""
    """What the partner's sandbox holds."""
    previews: Callable[[], Sequence[Preview]] = tuple
    """The same with some of the data's values, for the embedded model. The cache's key leaves it out."""
    tools: Sequence[Mapping[str, Any]] = ()
    schema: Mapping[str, Any] | None = None
    choices: Sequence[str] = ()
    """The only sensible replies, to which a small model is held."""
    is_correction: bool = False
    """Whether it asks again for a reply that didn't fit the schema."""
    dropped: int = 0
    """How many of the oldest turns, after the first, to leave out."""


def fold(lines: Iterable[str]) -> str:
    return "\n".join([_HISTORY_HEADING, "<history>", *lines, "</history>"])


def kept_turns(request: Request) -> Sequence[Turn]:
    turns = request.turns
    if not request.dropped:
        return turns
    gone = turns[1 : request.dropped + 1]
    tasks = [turn for turn in gone if (message := message_of(turn)) and message.source == "opening"]
    return [turns[0], *tasks[-1:], *turns[request.dropped + 1 :]]


def drop_more(request: Request) -> int | None:
    """A new `dropped` that leaves about half as much text, or None if only the task and the last turn remain."""
    turns, first = request.turns, request.dropped + 1
    starts = [index for index in range(first + 1, len(turns)) if not _results(turns[index])]
    sizes = [len(turn.get("content") or "") + 20 for turn in turns]
    half, gone, previous = sum(sizes[first:]) / 2, 0, first
    for start in starts:
        gone, previous = gone + sum(sizes[previous:start]), start
        if gone >= half:
            break
    return previous - 1 if starts else None


def writes_code(request: Request, provider: Provider) -> bool:
    """Whether this is a small model under the built-in system message for solving tasks."""
    return provider.small and coaching.FINISH_RULE in request.system


def shape(request: Request, provider: Provider, guidance: str = "") -> list[Turn]:
    system, turns = request.system, kept_turns(request)
    is_coached = writes_code(request, provider)
    briefing, previews = ("", request.previews()) if provider.small else (request.briefing, ())
    prompt = _Prompt([coaching.system_message(system, bool(previews)) if is_coached else system, briefing, guidance])
    for role, text in coaching.first_look(previews, is_coached):
        prompt.say(role, text)
    native = bool(request.tools) and provider.tools == "native"
    named, onlooker = request.style != "pair", request.speaker is None
    index = 0
    while index < len(turns) and turns[index].get("role") == "system" and "name" not in turns[index]:
        prompt.system.append(turns[index].get("content") or "")
        index += 1
    if request.style == "folded":
        end = len(turns)
        while end > index and _is_tool_work(turns[end - 1]):
            end -= 1
        if end > index:
            prompt.say("user", fold(f"{_name(turn)}: {_as_text(turn)}" for turn in turns[index:end]))
        index = end
    while index < len(turns):
        turn = turns[index]
        index += 1
        text, own = turn.get("content") or "", turn.get("role") == "assistant" and not onlooker
        if "tool_calls" in turn or "tool_responses" in turn or "tool_call_id" in turn:
            own = own and _name(turn, request.speaker) == request.speaker
            if own and native and (used := prompt.add_tool_round(turn, turns[index : index + 64], provider)):
                index += used
                continue
            text = _as_text(turn)
        if own:
            prompt.say("assistant", text)
            continue
        if is_coached:
            text = coaching.with_advice(turn, text)
        if named:
            prompt.say("user", f"{_name(turn)}: {text}" if text.strip() and not _results(turn) else text)
        else:
            prompt.say("user", text if text and not text.isspace() else GO_ON)
    if provider.tools == "schema" and turns and turns[-1].get("role") == "tool" and not onlooker:
        prompt.say("user", coaching.MORE_TOOLS if request.tools else coaching.NO_MORE_TOOLS)
    prompt.say("user", request.closing)
    return prompt.finished()


class _Prompt:
    def __init__(self, system: list[str]) -> None:
        self.system = system
        self._turns: list[Turn] = []
        self._last_role = ""

    def say(self, role: str, text: str) -> None:
        if not text or text.isspace():
            return
        if role == self._last_role:
            self._turns[-1]["content"] += f"\n\n{text}"
            return
        if role == "assistant" and not self._last_role:
            self.say("user", BEGIN)
        elif role == "user" and self._last_role == "tool":
            self.say("assistant", NOTED)
        self._turns.append({"role": role, "content": text})
        self._last_role = role

    def add_tool_round(self, turn: Turn, following: Sequence[Turn], provider: Provider) -> int:
        """Adds a call with its results and says how many turns those took: none if they don't pair up."""
        calls = turn.get("tool_calls") or []
        results: list[Turn] = []
        used = 0
        while used < len(following) and len(results) < len(calls) and (more := _results(following[used])):
            results += more
            used += 1
        ids = [call.get("id") for call in calls]
        answered = [result.get("tool_call_id") for result in results]
        if not calls or len(set(ids)) != len(ids) or sorted(map(str, ids)) != sorted(map(str, answered)):
            return 0
        message = message_of(turn)
        echo = json.loads(message.reply.echo) if message and message.reply and message.reply.echo else {}
        if echo.get("provider") != provider.name:
            echo = {"message": provider.message_defaults, "calls": {ids[0]: provider.call_defaults}}
        if not self._last_role:
            self.say("user", BEGIN)
        self.say("assistant", turn.get("content") or "")
        if self._last_role != "assistant":
            self._turns.append({"role": "assistant", "content": None})
        self._turns[-1] |= {**provider.message_defaults, **echo["message"]}
        self._turns[-1]["tool_calls"] = [
            {**echo["calls"].get(call.get("id"), {}), **_wire_call(call, provider)} for call in calls
        ]
        for result in results:
            content = str(result.get("content") or "")
            identifier = _wire_id(result.get("tool_call_id"), provider)
            self._turns.append(
                {"role": "tool", "tool_call_id": identifier, "content": content if content.strip() else "(empty)"}
            )
        self._last_role = "tool"
        for answer in following[:used]:
            if answer.get("role") != "tool":  # the person typed instead of running the tool
                self.say("user", answer.get("content") or "")
        return used

    def finished(self) -> list[Turn]:
        if self._last_role in ("", "assistant"):
            self.say("user", GO_ON if self._last_role else BEGIN)
        system = "\n\n".join(part for part in self.system if part.strip())
        return [{"role": "system", "content": system}, *self._turns] if system else self._turns


def _name(turn: Turn, otherwise: str | None = None) -> str:
    message = message_of(turn)
    return str(turn.get("name") or (message and message.name) or otherwise or turn.get("role", "user"))


def _results(turn: Turn) -> list[Turn]:
    return turn.get("tool_responses") or ([turn] if "tool_call_id" in turn else [])


def _is_tool_work(turn: Turn) -> bool:
    return bool(turn.get("tool_calls")) or turn.get("role") == "tool"


def _wire_id(identifier: Any, provider: Provider) -> str:
    if re.fullmatch(provider.call_id, str(identifier), re.ASCII):
        return str(identifier)
    return hashlib.sha256(str(identifier).encode()).hexdigest()[:9]


def _wire_call(call: Turn, provider: Provider) -> Turn:
    function = {"name": call["function"]["name"], "arguments": _arguments_json(call)}
    return {"id": _wire_id(call.get("id"), provider), "type": "function", "function": function}


def _arguments_json(call: Turn) -> str:
    """Servers that parse past calls refuse the whole prompt over one that the model garbled."""
    text: str = call["function"].get("arguments") or "{}"
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(json.loads(text), dict):
            return text
    try:
        return json.dumps(decode_arguments(text), ensure_ascii=False)
    except ValueError:
        return json.dumps({"malformed": text}, ensure_ascii=False)


def _as_text(turn: Turn) -> str:
    """Calls and results for a model that didn't make them, or has no native tools."""
    parts = [f"Tool result: {result.get('content')}" for result in _results(turn)]
    if not (parts and turn.get("role") == "tool"):
        parts.append(turn.get("content") or "")
    parts += [
        f'{{"tool": {json.dumps(call["function"]["name"])}, "arguments": {_arguments_json(call)}}}'
        for call in turn.get("tool_calls") or ()
    ]
    return "\n".join(part for part in parts if part)
