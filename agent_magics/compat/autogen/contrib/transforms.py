"""Message transforms, which shorten or change what an agent reads in a turn. Its history stays whole."""

from __future__ import annotations

import copy
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from agent_magics.api.message_dicts import Messages
from agent_magics.api.session import ignore, notify
from agent_magics.compat.autogen.agent_turns import ALL, AgentWithTurns
from agent_magics.compat.autogen.code_utils import content_str
from agent_magics.core.errors import UsageError
from agent_magics.core.scripts import UNSPACED
from agent_magics.models.config_list import filter_config

# Each model has a tokenizer of its own, and those are downloads. This is near to all of them.
_TOKEN = re.compile(rf" ?(?:[{UNSPACED}]|[^\W\d{UNSPACED}]{{1,8}}|\d{{1,3}}|\S)|\s+")


class MessageTransform(Protocol):
    def apply_transform(self, messages: Messages) -> Messages: ...

    def get_logs(self, pre_transform_messages: Messages, post_transform_messages: Messages) -> tuple[str, bool]: ...


class AgentCapability:
    def add_to_agent(self, agent: Any) -> None:
        raise NotImplementedError


class TransformMessages(AgentCapability):
    """Applies transforms in order. With `verbose`, a note says what each one changed."""

    def __init__(self, *, transforms: Sequence[MessageTransform] = (), verbose: bool = True) -> None:
        self._transforms, self._verbose = list(transforms), verbose

    def add_to_agent(self, agent: AgentWithTurns) -> None:
        agent.register_hook(ALL, self)

    def __call__(self, messages: Messages) -> Messages:
        start = int(bool(messages) and messages[0].get("role") == "system")
        kept = messages[start:]
        for transform in self._transforms:
            before, kept = kept, transform.apply_transform(copy.deepcopy(kept))
            if self._verbose and hasattr(transform, "get_logs"):
                text, has_changed = transform.get_logs(before, kept)
                if has_changed:
                    notify(text)
        return [*messages[:start], *kept]


class MessageHistoryLimiter:
    def __init__(self, max_messages: int | None = None, keep_first_message: bool = False) -> None:
        self._most, self._first = _limit("max_messages", max_messages, 1), int(keep_first_message)

    def apply_transform(self, messages: Messages) -> Messages:
        if len(messages) <= self._most:
            return messages
        newest = messages[len(messages) - self._most + self._first :]
        return [*messages[: self._first], *_from_whole_call(newest, messages[self._first :])]

    def get_logs(self, pre_transform_messages: Messages, post_transform_messages: Messages) -> tuple[str, bool]:
        before, after = len(pre_transform_messages), len(post_transform_messages)
        return f"Only {after} of {before} messages are read in this turn.", after < before


class _Selective:
    def __init__(self, filter_dict: Mapping[str, Any] | None, exclude_filter: bool) -> None:
        self._filter, self._exclude = filter_dict, exclude_filter

    def _applies_to(self, message: dict[str, Any]) -> bool:
        has_text = isinstance(message.get("content"), str | list)
        return has_text and bool(filter_config([message], self._filter, self._exclude))


class MessageTokenLimiter(_Selective):
    """Keeps the start of each message, and the newest messages. Tokens are estimated, the same for every model."""

    def __init__(
        self,
        max_tokens_per_message: int | None = None,
        max_tokens: int | None = None,
        min_tokens: int | None = None,
        model: str | None = None,
        filter_dict: Mapping[str, Any] | None = None,
        exclude_filter: bool = True,
    ) -> None:
        super().__init__(filter_dict, exclude_filter)
        ignore("MessageTokenLimiter", {"model": model})
        self._each, self._all = (
            _limit("max_tokens_per_message", max_tokens_per_message),
            _limit("max_tokens", max_tokens),
        )
        self._least = _limit("min_tokens", min_tokens or 0)
        if self._least > self._all:
            raise UsageError("min_tokens is above max_tokens. Lower it.")

    def apply_transform(self, messages: Messages) -> Messages:
        if _tokens_in(messages) < self._least:
            return messages
        kept, room = [], self._all
        for message in reversed(messages):
            if room <= 0:
                break
            if self._applies_to(message):
                message = _with_texts(message, lambda text: "".join(_TOKEN.findall(text)[: min(self._each, room)]))  # noqa: B023 - at once
            kept.append(message)
            room -= _tokens_in([message])
        return _from_whole_call(kept[::-1], messages)

    def get_logs(self, pre_transform_messages: Messages, post_transform_messages: Messages) -> tuple[str, bool]:
        before, after = _tokens_in(pre_transform_messages), _tokens_in(post_transform_messages)
        return f"Only about {after} of {before} tokens are read in this turn.", after < before


class TextMessageContentName(_Selective):
    """Writes each speaker's name into the text, at its start or its end."""

    def __init__(
        self,
        position: str = "start",
        format_string: str = "{name}:\n",
        deduplicate: bool = True,
        filter_dict: Mapping[str, Any] | None = None,
        exclude_filter: bool = True,
    ) -> None:
        if position not in ("start", "end") or "{name}" not in format_string:
            raise UsageError('position is "start" or "end", and format_string must hold {name}.')
        super().__init__(filter_dict, exclude_filter)
        self._at_start, self._format, self._once = position == "start", format_string, deduplicate

    def apply_transform(self, messages: Messages) -> Messages:
        return [self._named(one) if one.get("name") and self._applies_to(one) else one for one in messages]

    def _named(self, message: dict[str, Any]) -> dict[str, Any]:
        label = self._format.replace("{name}", message["name"])

        def labelled(text: str) -> str:
            if not text or (self._once and (text.startswith if self._at_start else text.endswith)(label)):
                return text
            return label + text if self._at_start else text + label

        return _with_texts(message, labelled)

    def get_logs(self, pre_transform_messages: Messages, post_transform_messages: Messages) -> tuple[str, bool]:
        return "Speakers' names are written into the messages.", pre_transform_messages != post_transform_messages


def _limit(name: str, value: int | None, least: int = 0) -> int:
    if not (value is None or (isinstance(value, int) and value >= least)):
        raise UsageError(f"{name} is None or a whole number from {least} up, not {value!r:.40}.")
    return sys.maxsize if value is None else value


def _from_whole_call(newest: Messages, messages: Messages) -> Messages:
    """No provider takes a tool's result without its call. The result that is being answered gets its call back."""
    start = next((place for place, one in enumerate(newest) if one.get("role") != "tool"), len(newest))
    if newest[start:] or not newest:
        return newest[start:]
    older = messages[: -len(newest)]
    call = max((place for place, one in enumerate(older) if one.get("role") != "tool"), default=0)
    return [*older[call:], *newest]


def _tokens_in(messages: Messages) -> int:
    return sum(len(_TOKEN.findall(content_str(message.get("content")))) for message in messages)


def _with_texts(message: dict[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    changed, content = copy.deepcopy(message), message["content"]
    if isinstance(content, str):
        changed["content"] = change(content)
    else:
        changed["content"] = [{**one, "text": change(one["text"])} if "text" in one else one for one in content]
    for result in changed.get("tool_responses", ()):  # these, and not the content, are what a model is sent
        result["content"] = change(content_str(result["content"]))
    return changed
