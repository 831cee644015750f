"""What one agent remembers of one conversation."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from agent_magics.core.content import as_blocks
from agent_magics.core.ids import digest
from agent_magics.core.json_text import as_data
from agent_magics.core.messages import Message
from agent_magics.core.parts import Picture, Text


@dataclass(frozen=True)
class HistoryItem:
    """A message as one agent holds it."""

    message: Message
    role: str
    """"assistant" for its own messages and all tool calls, "tool" for results, else "user". A program may give any."""
    in_group: bool = False
    given: str = ""
    """The item's JSON as user code gave it, if user code wrote or edited the item."""

    @classmethod
    def of(cls, message: Message, *, own: bool, in_group: bool = False) -> HistoryItem:
        role = "tool" if message.source == "tool" else "assistant" if own or message.tool_calls else "user"
        return cls(message, role, in_group)

    @classmethod
    def written(cls, role: str, text: str | None, name: str = "", key: str | None = None) -> HistoryItem:
        """An item that the engine writes for a single request, and that nobody said."""
        message = Message(name, source="given", parts=() if text is None else (Text(text, key),))
        fields = {"role": role, "content": message.content} | ({"name": name} if name else {})
        return cls(message, role, given=json.dumps(fields, ensure_ascii=False, separators=(",", ":")))

    @functools.cached_property
    def json(self) -> str:
        """The item in the chat format of OpenAI's API. The cache's key holds this text."""
        if self.given:
            return self.given
        message = self.message
        fields: dict[str, Any] = {"content": message.content, "role": self.role}
        if message.tool_calls:
            fields["tool_calls"] = [
                {"id": call.id, "function": {"arguments": call.arguments, "name": call.name}, "type": "function"}
                for call in message.tool_calls
            ]
        if message.tool_results:
            fields["tool_responses"] = [
                {"tool_call_id": result.call_id, "role": "tool", "content": result.content}
                for result in message.tool_results
            ]
        if self.in_group or not message.tool_calls:
            fields["name"] = message.name
        return json.dumps(fields | picture_fields(message), ensure_ascii=False, separators=(",", ":"))

    @functools.cached_property
    def key(self) -> str:
        """The item's part of an effect's key: `json`, with facts in place of the package's wording."""
        message = self.message
        texts = [part for part in message.parts if isinstance(part, Text)]
        if all(text.key is None for text in texts) and (self.given or not (message.code or message.tool_results)):
            return self.json
        if message.code:
            content = code_key(message.code.exit_code, message.code.output)
        elif texts:
            content = "".join(text.text if text.key is None else text.key for text in texts)
        else:
            content = "\n\n".join(result.key or as_data(result.content) for result in message.tool_results)
        return with_content(json.loads(self.json), content)

    def as_dict(self) -> dict[str, Any]:
        """The item as users' code sees it. If it has a picture, the content is a list of blocks."""
        fields: dict[str, Any] = json.loads(self.json)
        if self.in_group:  # never None, since users' functions search the text of every message, tool calls too
            fields["content"] = fields["content"] or ""
        if self.message.pictures:
            fields.pop("pictures", None)
            if not self.message.tool_results:
                fields["content"] = as_blocks(
                    tuple(one for one in self.message.parts if isinstance(one, Text | Picture))
                )
        return fields


def code_key(exit_code: int, output: str) -> str:
    """The key for the report of a run of code. A failure's output is left out, since the sandbox words part of it."""
    return f"exit {exit_code}" if exit_code else f"output {digest(''.join(output.split()))}"


def with_content(fields: dict[str, Any], content: str) -> str:
    kept = {name: value for name, value in fields.items() if name != "tool_responses"}
    return json.dumps(kept | {"content": content}, ensure_ascii=False, separators=(",", ":"))


def picture_fields(message: Message) -> dict[str, Any]:
    """What stands for a message's pictures in a history item's JSON."""
    return {"pictures": [picture.fingerprint for picture in message.pictures]} if message.pictures else {}


class View(Protocol):
    """A history in another form, which users' code may change at any time."""

    def edited(self) -> list[HistoryItem] | None:
        """All the items if the view was edited since the last call, else None."""

    def show(self, start: int, items: Sequence[HistoryItem]) -> None:
        """Replaces the view's items from index `start` on."""


class History:
    def __init__(self, items: Iterable[HistoryItem] = (), *, is_rewritten: bool = False) -> None:
        self._items = list(items)
        self.view: View | None = None
        self._edited_from: int | None = 0 if is_rewritten else None
        self._copied: int | None = None if is_rewritten else len(self._items)
        """The initial number of items, or None once those have been edited or cleared."""

    @property
    def items(self) -> Sequence[HistoryItem]:
        if self.view and (edited := self.view.edited()) is not None:
            self._rewrite(edited)
        return self._items

    def append(self, item: HistoryItem) -> None:
        if self.view:
            self.view.show(len(self.items), [item])
        self._items.append(item)

    def replace(self, items: Iterable[HistoryItem]) -> None:
        start = self._rewrite(list(items), self.items)
        if self.view:
            self.view.show(start, self._items[start:])

    def clear(self) -> None:
        self.replace(())
        self._copied = None

    def _rewrite(self, new: list[HistoryItem], old: Sequence[HistoryItem] | None = None) -> int:
        """Replaces the items, and returns the index of the first one that changed."""
        old = self._items if old is None else old
        differences = (place for place, (one, other) in enumerate(zip(old, new, strict=False)) if one is not other)
        start = next(differences, min(len(old), len(new)))
        self._items = new
        self._edited_from = start if self._edited_from is None else min(start, self._edited_from)
        if self._copied is not None and start < self._copied:
            self._copied = None
        return start

    def take_edit(self) -> tuple[int, tuple[HistoryItem, ...]] | None:
        """The first changed index and the items from there, or None if only `append` ran since the last call."""
        items = self.items
        start, self._edited_from = self._edited_from, None
        return None if start is None else (start, tuple(items[start:]))

    def merge(self, copy: History) -> None:
        """Merges a copy back in: appends its new items or, if it was cleared or edited, takes all of its items."""
        items = copy.items
        if copy._copied is None:
            self.view = None  # detach it, so a list of old messages that a user holds stays unchanged
            self.replace(items)
            return
        for item in items[copy._copied :]:
            self.append(item)
