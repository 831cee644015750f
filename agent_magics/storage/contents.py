"""The texts, replies, code runs and messages of some recordings, each made when first asked for by its id."""

from __future__ import annotations

import base64
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast, overload

from agent_magics.core import limits
from agent_magics.core.chat_log import Answer
from agent_magics.core.errors import RecordingError
from agent_magics.core.history import HistoryItem
from agent_magics.core.messages import Attached, Carried, CodeRun, Message, Reply, Shown, Usage, Verdict
from agent_magics.core.parts import File, Part, Passage, Picture, Reasoning, Text, ToolCall, ToolResult
from agent_magics.core.text_deltas import TextDelta
from agent_magics.storage import checks, layout

T = TypeVar("T")


def read_verdict(row: layout.Verdict) -> Verdict:
    return Verdict(tuple(row["guards"]), row["is_input"], row["action"], row["by"], row["text"])


def _verdicts(row: layout.Reply | layout.CodeRun | layout.Message) -> tuple[Verdict, ...]:
    return tuple(map(read_verdict, row.get("verdicts", ())))


class Contents:
    def __init__(self, records: Iterable[layout.Record]) -> None:
        self._records: dict[tuple[str, str], Any] = {}
        self._made: dict[tuple[str, str], Any] = {}
        for record in records:
            if "id" in record:
                key = record["type"], cast("layout.Text", record)["id"]
                if key not in self._records or (record["type"] == "text" and not record["keep"]):
                    self._records[key] = record

    def _once(self, kind: str, thing: str, make: Callable[[Any], T]) -> T:
        if (kind, thing) not in self._made:
            if (kind, thing) not in self._records:
                raise ValueError(f"it refers to a {kind} that it doesn't hold")
            self._made[kind, thing] = make(self._records[kind, thing])
        made: T = self._made[kind, thing]
        return made

    def text(self, thing: str) -> TextDelta:
        chain: dict[str, None] = {}  # without recursion, since a chain is as long as its chat
        link: str | None = thing
        while link and ("text", link) in self._records and ("text", link) not in self._made:
            if link in chain:
                raise ValueError("its texts form a circle")
            chain[link] = None
            link = self._records["text", link]["base"]
        for link in reversed(chain):
            self._once("text", link, self._text)
        return self._once("text", thing, self._text)

    def _text(self, row: layout.Text) -> TextDelta:
        return checks.fitting(
            TextDelta(self._made.get(("text", row["base"] or "")), row["keep"], row["add"], row["id"])
        )

    def _blob(self, thing: str) -> bytes:
        return self._once("blob", thing, lambda row: base64.b64decode(row["data"], validate=True))

    def part(self, row: Any) -> Any:
        part: Part
        match row["type"]:
            case "text":
                part = Text(row["text"], row.get("key"))
            case "reasoning":
                part = Reasoning(row["text"])
            case "picture":
                part = Picture(row["media_type"], self._blob(row["blob"]), row.get("fingerprint", ""))
            case "file":
                part = File(row["name"], row["size"], row["blob"] and self._blob(row["blob"]))
            case "tool_call":
                guards, blocked = tuple(row.get("guards", ())), row.get("blocked", "")
                part = ToolCall(row["id"], row["name"], row["arguments"], guards, blocked)
            case _:
                part = ToolResult(
                    row["call_id"],
                    row["name"],
                    row["content"],
                    row["is_error"],
                    tuple(map(self.part, row["attachments"])),
                    row["handoff"],
                    tuple(Passage(**one) for one in row.get("passages", ())),
                    row.get("note", ""),
                    row.get("has_effect", False),
                    tuple(row.get("inputs", ())),
                    row.get("key", ""),
                    row.get("arguments", ""),
                )
        return part

    def answer(self, row: layout.Answer) -> Answer:
        documents = tuple(Carried(**one) for one in row.get("documents", ()))
        attached = Attached(tuple(map(self.part, row.get("pictures", ()))), documents)
        return Answer(row["text"], row["by"], row.get("code", ""), attached)

    def reply(self, thing: str) -> Reply:
        return self._once("reply", thing, self._reply)

    def _reply(self, row: layout.Reply) -> Reply:
        limits.check_message(row["content"] or "")
        return Reply(
            row["content"],
            Usage(row["model"], row["prompt_tokens"], row["completion_tokens"], row["cost"], row["origin"]),
            tuple(map(self.part, row["tool_calls"])),
            row["reasoning"],
            row["truncated"],
            checks.provider_fields(row["provider_fields"]),
            prompt=self.text(row["prompt"]) if row["prompt"] else None,
            request=self.text(row["request"]) if row["request"] else None,
            id=row["id"],
            verdicts=_verdicts(row),
            notes=tuple(row.get("notes", ())),
        )

    def code_run(self, thing: str) -> CodeRun:
        return self._once("code_run", thing, self._code_run)

    def _code_run(self, row: layout.CodeRun) -> CodeRun:
        checks.json_value(row["values"], dict)
        checks.few_enough([self._blob(one["blob"]) for one in row.get("shown", ())])
        return CodeRun(
            row["exit_code"],
            tuple(row["outputs"]),
            checks.made_files([self.part(file) for file in row["files"]]),
            tuple(row["hints"]),
            row["isolated"],
            row["values"],
            row["origin"],
            row["id"],
            tuple(Shown(one["text"], one["media_type"], self._blob(one["blob"])) for one in row.get("shown", ())),
            row.get("edited", ""),
            _verdicts(row),
        )

    def message(self, thing: str, depth: int = 0) -> Message:
        message = self._once("message", thing, self._message)
        return replace(message, depth=depth) if depth else message

    def _message(self, row: layout.Message) -> Message:
        return Message(
            row["name"],
            source=row["source"],
            recipient=row["recipient"],
            metadata=checks.json_value(row["metadata"], dict),
            code=self.code_run(row["code"]) if row["code"] else None,
            origin=row["origin"],
            aside=row["aside"],
            reply=self.reply(row["reply"]) if row["reply"] else None,
            parts=tuple(map(self.part, row["parts"])),
            id=row["id"],
            seconds=row["seconds"],
            ends_chat=row["ends_chat"],
            carried=tuple(Carried(one["source"], one["text"]) for one in row.get("carried", ())),
            edit_of=row.get("edit_of"),
            verdicts=_verdicts(row),
            in_place_of=row.get("in_place_of", ""),
            is_partial=row.get("is_partial", False),
        )

    def items(self, text: str) -> list[HistoryItem]:
        """Parses a stored history, skipping items whose messages were in a recording that is gone."""
        items = []
        for row in checks.json_value(text, list):
            match row:
                case [str(message), str(role), int(in_group), str(given)]:
                    checks.json_value(given or "{}", object)
                    if ("message", message) in self._records:
                        items.append(HistoryItem(self.message(message), role, bool(in_group), given))
                case _:
                    raise ValueError("a history is malformed")
        return items


class StoredHistory(Sequence[HistoryItem]):
    """A history that is parsed on first use, since those of a long series of chats are quadratic in total size."""

    def __init__(self, contents: Contents, text: TextDelta) -> None:
        self._contents, self._text = contents, text

    @functools.cached_property
    def _items(self) -> list[HistoryItem]:
        try:
            return self._contents.items(self._text.text())
        except (ValueError, RecursionError) as error:
            raise RecordingError(f"The recording is damaged ({error}). Get the original, or record it again.") from None

    @overload
    def __getitem__(self, index: int) -> HistoryItem: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[HistoryItem]: ...
    def __getitem__(self, index: int | slice) -> HistoryItem | Sequence[HistoryItem]:
        return self._items[index]

    def __len__(self) -> int:
        return len(self._items)

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (self._items,)
