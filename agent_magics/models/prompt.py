"""The one prompt shape that every provider takes.

At most one system message, first. Then user and assistant in turn, from user to user or tool. No empty text
and no `name`. Each tool call is followed by exactly one result.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from agent_magics.core.history import HistoryItem
from agent_magics.core.json_text import decode_arguments
from agent_magics.core.messages import Preview, carryover_text
from agent_magics.core.parts import Picture, ToolCall, ToolResult, pictures_in
from agent_magics.models import prompt_pictures, small_model_prompts
from agent_magics.models.prompt_pictures import marked_text, marks
from agent_magics.models.providers import Provider
from agent_magics.models.small_model_steps import NextStep, next_step

PromptMessage: TypeAlias = dict[str, Any]
Style: TypeAlias = Literal["pair", "named", "folded"]

BEGIN, GO_ON, NOTED = "(the conversation begins)", "(no new message; please continue)", "(results received)"
_HISTORY_HEADING = "The conversation so far is between the history tags, with each speaker's name first."


@dataclass(frozen=True)
class Request:
    system: str
    history: Sequence[HistoryItem]
    speaker: str | None = None
    """Whose prompt this is. None for an onlooker, such as a summariser, to whom nothing is its own."""
    style: Style = "pair"
    """Whether the others' messages carry their names, and whether all are folded into one."""
    closing: str = ""
    data_description: str = ""
    """What the partner's sandbox holds."""
    previews: Callable[[], Sequence[Preview]] = tuple
    """Gives previews of that data with some of its values, for the embedded model."""
    tools: Sequence[Mapping[str, Any]] = ()
    built_in_tools: Collection[str] = ()
    """The names of those that are the package's own, through which a small model is guided."""
    uncompacted: Sequence[HistoryItem] = ()
    """The whole history, if a summary stands for a part of it."""
    schema: Mapping[str, Any] | None = None
    choices: Sequence[str] = ()
    """The only sensible replies, to which a small model is held."""
    is_correction: bool = False
    """Whether it asks again for a reply that didn't fit the schema."""
    dropped: int = 0
    """How many of the oldest messages, after the first, to leave out."""
    may_drop: bool = True
    """False for another program's request, which is never thinned."""

    @functools.cached_property
    def pictures(self) -> dict[str, Picture]:
        """The prompt's pictures by digest, with the newest last."""
        newest_first = [picture for item in reversed(_kept(self)) for picture in reversed(item.message.pictures)]
        return dict(reversed({picture.digest: picture for picture in newest_first}.items()))

    @functools.cached_property
    def next_step(self) -> NextStep:
        names = {tool["function"]["name"] for tool in self.tools}
        return next_step(names, self.built_in_tools, self.system, self.history, self.uncompacted or self.history)


def fold(lines: Iterable[str]) -> str:
    return "\n".join([_HISTORY_HEADING, "<history>", *lines, "</history>"])


def _kept(request: Request) -> Sequence[HistoryItem]:
    history = request.history
    if not request.dropped:
        return history
    tasks = [item for item in history[1 : request.dropped + 1] if item.message.source == "opening"]
    return [history[0], *tasks[-1:], *history[request.dropped + 1 :]]


def drop_more(request: Request) -> int | None:
    """A new `dropped` that leaves about half as much text, or None if only the task and the last message remain."""
    messages, first = [item.message for item in request.history], request.dropped + 1
    starts = [index for index in range(first + 1, len(messages)) if not messages[index].tool_results]
    sizes = [len(message.content or "") + 20 for message in messages]
    half, gone, previous = sum(sizes[first:]) / 2, 0, first
    for start in starts:
        gone, previous = gone + sum(sizes[previous:start]), start
        if gone >= half:
            break
    return previous - 1 if starts and request.may_drop else None


def writes_code(request: Request, provider: Provider) -> bool:
    """Whether this is a small model under a built-in system message for solving tasks."""
    built_in = (small_model_prompts.FINISH_RULE, small_model_prompts.NOTEBOOK_HELPER)
    return provider.small and any(text in request.system for text in built_in)


def shape(request: Request, provider: Provider, guidance: str = "", *, sees: bool = True) -> list[PromptMessage]:
    system, items = request.system, _kept(request)
    is_small_coder = writes_code(request, provider)
    data_description, previews = ("", request.previews()) if provider.small else (request.data_description, ())
    prompt = _Prompt(
        [
            small_model_prompts.system_message(system, bool(previews)) if is_small_coder else system,
            data_description,
            guidance,
        ]
    )
    for role, text in small_model_prompts.first_look(previews, is_small_coder):
        prompt.say(role, text)
    index = 0
    while index < len(items) and items[index].role == "system" and not items[index].message.name:
        prompt.system.append(items[index].message.content or "")
        index += 1
    if request.style == "folded":
        end = len(items)
        while end > index and (items[end - 1].message.tool_calls or items[end - 1].role == "tool"):
            end -= 1
        if end > index:
            prompt.say("user", fold(f"{_name(item)}: {_as_text(item)}" for item in items[index:end]))
        index = end
    _add_history(prompt, items[index:], request, provider)
    if provider.tools == "schema" and request.speaker is not None:
        prompt.say("user", request.next_step.advice)
    prompt.say("user", request.closing)
    messages = prompt.finished()
    if request.tools and provider.message_defaults:
        messages = [{**provider.message_defaults, **one} if one["role"] == "assistant" else one for one in messages]
    if request.pictures:
        prompt_pictures.placed(messages, request.pictures, sees=sees)
    return messages


def _add_history(prompt: _Prompt, items: Sequence[HistoryItem], request: Request, provider: Provider) -> None:
    native, is_small_coder = bool(request.tools) and provider.tools == "native", writes_code(request, provider)
    named, onlooker = request.style != "pair", request.speaker is None
    index, has_drawn = 0, False
    while index < len(items):
        item = items[index]
        index += 1
        message = item.message
        text, own = marked_text(message), item.role == "assistant" and not onlooker
        if message.tool_calls or message.tool_results:
            own = own and message.name in ("", request.speaker)
            if own and native and (used := prompt.add_tool_round(item, items[index : index + 64], provider)):
                index += used
                continue
            text = _as_text(item)
        if own:
            prompt.say("assistant", text)
            if native and text.strip() and "reasoning_content" in provider.message_defaults:
                prompt.add_to_last(reasoning_content=message.reasoning)
            continue
        if message.is_about_notebook:  # a model answers best when the question comes last
            told = "\n\n".join(one.text for one in message.carried)
            text = f"{told}\n\nMy question: {text.removesuffix(carryover_text(message.carried))}"
        if is_small_coder:
            text = small_model_prompts.with_advice(message, text, request.system, has_drawn)
            has_drawn = bool(message.code.files) if message.code else has_drawn
        if named:
            prompt.say("user", f"{_name(item)}: {text}" if text.strip() and not message.tool_results else text)
        else:
            prompt.say("user", text if text and not text.isspace() else GO_ON)


class _Prompt:
    def __init__(self, system: list[str]) -> None:
        self.system = system
        self._messages: list[PromptMessage] = []
        self._last_role = ""

    def say(self, role: str, text: str) -> None:
        if not text or text.isspace():
            return
        if role == self._last_role:
            self._messages[-1]["content"] += f"\n\n{text}"
            return
        if role == "assistant" and not self._last_role:
            self.say("user", BEGIN)
        elif role == "user" and self._last_role == "tool":
            self.say("assistant", NOTED)
        self._messages.append({"role": role, "content": text})
        self._last_role = role

    def add_to_last(self, **fields: Any) -> None:
        self._messages[-1] |= fields

    def add_tool_round(self, item: HistoryItem, following: Sequence[HistoryItem], provider: Provider) -> int:
        """Adds a call with its results. Returns how many of `following` were used: 0 if they don't pair up."""
        message, calls = item.message, item.message.tool_calls
        results: list[ToolResult] = []
        used = 0
        while used < len(following) and len(results) < len(calls) and (more := following[used].message.tool_results):
            results += more
            used += 1
        ids = [call.id for call in calls]
        if not calls or len(set(ids)) != len(ids) or sorted(ids) != sorted(result.call_id for result in results):
            return 0
        opaque = json.loads(message.reply.provider_fields or "{}") if message.reply else {}
        if opaque.get("provider") != provider.dialect:
            opaque = {"message": provider.message_defaults, "calls": {ids[0]: provider.call_defaults}}
        if not self._last_role:
            self.say("user", BEGIN)
        self.say("assistant", message.content or "")
        if self._last_role != "assistant":
            self._messages.append({"role": "assistant", "content": None})
        self._messages[-1] |= {**provider.message_defaults, **opaque["message"]}
        self._messages[-1]["tool_calls"] = [
            {**opaque["calls"].get(call.id, {}), **_as_sent(call, provider)} for call in calls
        ]
        for result in results:
            content = result.content if result.content.strip() else "(see below)" if result.attachments else "(empty)"
            self._messages.append(
                {"role": "tool", "tool_call_id": _id_for(result.call_id, provider), "content": content}
            )
        self._last_role = "tool"
        for result in (result for result in results if pictures_in([result])):
            self.say("user", f"{result.name or 'The tool'} returned this: {marks([result])}")
        for answer in following[:used]:
            if answer.role != "tool":  # the person typed instead of running the tool
                self.say("user", marked_text(answer.message))
        return used

    def finished(self) -> list[PromptMessage]:
        if self._last_role in ("", "assistant"):
            self.say("user", GO_ON if self._last_role else BEGIN)
        system = "\n\n".join(part for part in self.system if part.strip())
        return [{"role": "system", "content": system}, *self._messages] if system else self._messages


def _name(item: HistoryItem) -> str:
    return item.message.name or item.role


def _id_for(identifier: str, provider: Provider) -> str:
    if re.fullmatch(provider.call_id, identifier, re.ASCII):
        return identifier
    return hashlib.sha256(identifier.encode()).hexdigest()[:9]


def _as_sent(call: ToolCall, provider: Provider) -> dict[str, Any]:
    function = {"name": call.name, "arguments": arguments_json(call)}
    return {"id": _id_for(call.id, provider), "type": "function", "function": function}


def arguments_json(call: ToolCall) -> str:
    """A call's arguments as a valid JSON object, since some servers refuse a prompt that has a malformed call."""
    text = call.arguments or "{}"
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(json.loads(text), dict):
            return text
    try:
        return json.dumps(decode_arguments(text), ensure_ascii=False)
    except ValueError:
        return json.dumps({"malformed": text}, ensure_ascii=False)


def _as_text(item: HistoryItem) -> str:
    """Tool calls and results as plain text, for a model that didn't make them or has no native tools."""
    message = item.message
    lines = [f"Tool result: {result.content}{marks([result])}" for result in message.tool_results]
    if not (lines and item.role == "tool"):
        lines.append(marked_text(message))
    lines += [
        f'{{"tool": {json.dumps(call.name)}, "arguments": {arguments_json(call)}}}' for call in message.tool_calls
    ]
    return "\n".join(line for line in lines if line)
