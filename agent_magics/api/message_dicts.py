"""Classic AutoGen's messages, which are dicts, as views of the engine's histories."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.core.content import read_content, read_tool_content
from agent_magics.core.errors import UsageError
from agent_magics.core.history import History, HistoryItem, picture_fields
from agent_magics.core.json_text import as_json, users_json
from agent_magics.core.messages import Message, Source
from agent_magics.core.parts import Picture, Text, ToolCall, ToolResult

Messages = list[dict[str, Any]]


class MessageDict(dict[str, Any]):
    """A dict that knows its item, so that a copy of it still tells code's output from code, for example."""

    __slots__ = ("item",)

    def __init__(self, item: HistoryItem) -> None:
        super().__init__(item.as_dict())
        self.item = item

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __copy__(self) -> MessageDict:
        return self._like(self)

    copy = __copy__

    def __deepcopy__(self, memo: dict[int, Any]) -> MessageDict:
        return self._like(copy.deepcopy(dict(self), memo))

    def _like(self, fields: Mapping[str, Any]) -> MessageDict:
        twin = dict.__new__(MessageDict)
        twin.update(fields)
        twin.item = self.item
        return twin


class _DictView:
    """A real list of real dicts, which users may change in any way. Changes are found by comparing."""

    def __init__(self, dicts: Messages) -> None:
        self.dicts = dicts
        self._items: list[HistoryItem] = []
        self._as_seen: Messages = []

    def show(self, start: int, items: Sequence[HistoryItem]) -> None:
        self.dicts[start:] = map(MessageDict, items)
        self._as_seen[start:] = [item.as_dict() for item in items]
        self._items[start:] = items

    def edited(self) -> list[HistoryItem] | None:
        if self.dicts == self._as_seen:
            return None
        _check_is_list(self.dicts)
        known = list(zip(self._as_seen, self._items, strict=True))
        self._items = [
            known[place][1] if place < len(known) and known[place][0] == entry else as_item(entry)
            for place, entry in enumerate(self.dicts)
        ]
        self._as_seen = [copy.deepcopy(dict(entry)) for entry in self.dicts]
        return list(self._items)


def dicts_of(history: History) -> Messages:
    """Changes to the list, and to the dicts in it, reach the history."""
    if not isinstance(history.view, _DictView):
        items, history.view = history.items, _DictView([])
        history.view.show(0, items)
    return history.view.dicts


if TYPE_CHECKING:
    _CountsAsDict = object
else:
    _CountsAsDict = dict  # for programs that check; nothing is stored in it


class HistoriesByPartner(MutableMapping[BaseAgent, Messages], _CountsAsDict):
    def __init__(self, agent: BaseAgent) -> None:
        self._agent = agent

    def __getitem__(self, partner: BaseAgent) -> Messages:
        return dicts_of(self._agent.state.histories[partner])

    def __setitem__(self, partner: BaseAgent, messages: Messages) -> None:
        _check_is_list(messages)
        history = self._agent.state.histories[partner]
        history.view = None  # a list that the user holds stays as it is
        history.clear()
        history.view = _DictView(messages if isinstance(messages, list) else list(messages))

    def __delitem__(self, partner: BaseAgent) -> None:
        del self._agent.state.histories[partner]

    def __contains__(self, partner: object) -> bool:
        return partner in self._agent.state.histories

    def get(self, partner: BaseAgent, default: Any = None) -> Any:
        history = self._agent.state.histories.get(partner)
        return dicts_of(history) if history else default

    def pop(self, partner: BaseAgent, *default: Any) -> Any:
        popped = self._agent.state.histories.pop(partner, *default)
        return dicts_of(popped) if isinstance(popped, History) else popped

    def copy(self) -> dict[BaseAgent, Messages]:
        return dict(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> dict[BaseAgent, Messages]:
        return {partner: copy.deepcopy(messages, memo) for partner, messages in self.items()}

    def __iter__(self) -> Iterator[BaseAgent]:
        return iter(list(self._agent.state.histories))

    def __len__(self) -> int:
        return len(self._agent.state.histories)

    def __repr__(self) -> str:
        return repr(dict(self))


def _check_is_list(messages: Any) -> None:
    if isinstance(messages, str | Mapping) or not all(isinstance(entry, Mapping) for entry in messages):
        raise UsageError('messages must be a list of dicts, like [{"role": "user", "content": "Hello"}].')


def as_items(messages: Any) -> list[HistoryItem]:
    """History items for a program's dicts, which may lack a role, and have their text in a list of parts."""
    _check_is_list(messages)
    return [
        as_item(entry) if isinstance(entry, MessageDict) else as_item({"role": "user", **entry}, is_flattened=True)
        for entry in messages
    ]


def as_item(entry: Mapping[str, Any], *, is_flattened: bool = False) -> HistoryItem:
    """A flattened item is known by its text, in whatever form that was given. One with pictures always is."""
    known = entry.item if isinstance(entry, MessageDict) else None
    if known and known.as_dict() == entry:
        return known
    message = _as_message(str(entry.get("name") or (known.message.name if known else "")), entry, "given")
    if known:  # an edit changes what was said, and not where it came from
        said = message.parts
        others = [part for part in known.message.parts if not isinstance(part, Text | Picture | ToolCall | ToolResult)]
        blank = {"content": None, "tool_calls": (), "tool_results": ()}
        message = known.message.with_new_id(name=message.name, parts=(*others, *said), **blank)
    flat = {"content": message.content, **picture_fields(message)} if is_flattened or message.pictures else {}
    return HistoryItem(message, str(entry.get("role", "user")), given=users_json({**entry, **flat}))


def as_message(name: str, given: Any, source: Source) -> Message:
    """Users give a message as text, or as a dict."""
    if not isinstance(given, Mapping):
        return Message(name, source=source, parts=read_content(given))
    if "content" not in given and not given.get("tool_calls"):
        raise UsageError('A message given as a dict needs "content" or "tool_calls".')
    return _as_message(str(given.get("name") or name), given, "tool" if given.get("role") == "tool" else source)


def _as_message(name: str, entry: Mapping[str, Any], source: Source) -> Message:
    try:
        calls = tuple(
            ToolCall(str(call.get("id", "")), call["function"]["name"], _arguments(call["function"].get("arguments")))
            for call in entry.get("tool_calls") or ()
        )
        results = tuple(
            ToolResult.of(str(result.get("tool_call_id")), "", read_tool_content(result.get("content")))
            for result in entry.get("tool_responses") or ([entry] if "tool_call_id" in entry else ())
        )
    except (LookupError, TypeError, AttributeError):
        raise UsageError(
            'A tool call is a dict like {"id": ID, "function": {"name": NAME, "arguments": JSON}}.'
        ) from None
    content = (read_tool_content if results or entry.get("role") == "tool" else read_content)(entry.get("content"))
    if "tool_call_id" in entry:  # its pictures are the result's
        content = tuple(part for part in content if isinstance(part, Text))
    return Message(name, source=source, parts=content, tool_calls=calls, tool_results=results)


def _arguments(given: Any) -> str:
    return given if isinstance(given, str) else as_json(given) if given else ""


def as_reply(message: Message) -> str | dict[str, Any] | None:
    """The message as `generate_reply` gives it: text, or a dict."""
    if not (message.tool_calls or message.tool_results or message.pictures):
        return message.content
    return {key: value for key, value in MessageDict(HistoryItem.of(message, own=True)).items() if key != "name"}


def text_of(entry: Any) -> str:
    """The text of a carryover's item, which may be a message."""
    return str(entry["content"] if isinstance(entry, Mapping) and "content" in entry else entry)
