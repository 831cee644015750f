"""Reads format 1: `upgrade` turns it into today's records, and `complete` infers what it didn't hold."""

from __future__ import annotations

import datetime
import json
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from pydantic_core import SchemaValidator

from agent_magics.core.chat_log import TRANSCRIPT, CallRecord, ChatLog, ChatSetup
from agent_magics.core.history import HistoryItem
from agent_magics.core.ids import digest, new_id
from agent_magics.storage import checks
from agent_magics.storage.migrations.format1 import layout

Row: TypeAlias = dict[str, Any]
_VALIDATOR = SchemaValidator(layout.SCHEMA)
_USUAL_ROUNDS = 10
_GIVEN = {"recipient": "", "metadata": "{}", "code": None, "reply": None, "origin": "live", "aside": False}


def upgrade(recording: Any) -> Row:
    """Raises ValueError or IndexError. The records keep format 1's own fields too, which the reader ignores."""
    old = _VALIDATOR.validate_python(recording, strict=True)
    return {"format": 1, "id": new_id(), "day": old["day"], "records": _Records(old).records}


def complete(logs: Sequence[ChatLog]) -> None:
    """Gives one file's chats their setups, memories and ids. Every copy of one run gets the same id."""
    seen = Counter[str]()
    for log in logs:
        for chat in log.with_nested():
            if chat.is_chat and (setup := _setup(chat)):
                chat.setup, chat.memories = setup, _memories(chat, setup)
        run = digest(repr([log.title, log.started, log.seconds, [(one.content, one.origin) for one in log.messages]]))
        seen[run] += 1
        log.id = digest(f"{run} {seen[run]}")


class _Records:
    def __init__(self, old: Row) -> None:
        self.records: list[Row] = []
        self._started = datetime.datetime.fromisoformat(f"{max(old['day'], '1971')}T12:00").timestamp()
        self._texts: list[str] = []
        for row in old["texts"]:
            if row["keep"] and row["base"] is None:
                raise ValueError("a text keeps more than its base has")
            self._texts.append(self._add("text", row, base=_id_at(self._texts, row["base"])))
        self._blobs = [self._add("blob", {"data": data}) for data in old["blobs"]]
        self._replies = [self._reply(row) for row in old["replies"]]
        self._code_runs = [self._code_run(row) for row in old["code_runs"]]
        self._calls = [self._call_record(row) for row in old["steps"]]
        for row in old["chats"]:
            self._chat(row)

    def _add(self, tag: str, row: Row, **changes: Any) -> str:
        self.records.append({**row, **changes, "type": tag, "id": (thing := new_id())})
        return thing

    def _reply(self, row: Row) -> str:
        calls, prompt = _call_parts(row), _id_at(self._texts, row["prompt"])
        return self._add("reply", row, tool_calls=calls, provider_fields=row["echo"], prompt=prompt, request=None)

    def _code_run(self, row: Row) -> str:
        files = [{**file, "type": "file", "blob": _id_at(self._blobs, file["data"])} for file in row["files"]]
        return self._add("code_run", row, files=files, origin="live")

    def _call_record(self, row: Row) -> Row:
        kind, outcome = row["kind"], row["outcome"]
        if isinstance(outcome, str):
            outcome = {"type": "answer", "text": outcome, "by": "chance" if kind == "pick" else "person"}
        else:
            outcome = (self._code_runs if kind == "code" else self._replies)[outcome]
        unknown = {"query_end": "", "started": 0, "seconds": 0}
        return {**row, **unknown, "type": "exchange", "query": self._texts[row["question"]], "outcome": outcome}

    def _message(self, row: Row) -> str:
        defaults = {"type": "tool_result", "is_error": False, "attachments": [], "handoff": None}
        results = [result | defaults for result in row["tool_results"]]
        parts = [*_call_parts(row), *results]
        repeats_results = results and row["content"] == "\n\n".join(result["content"] for result in results)
        if row["content"] is not None and not repeats_results:
            parts.insert(0, {"type": "text", "text": row["content"]})
        code, reply = _id_at(self._code_runs, row["code"]), _id_at(self._replies, row["reply"])
        return self._add("message", row, parts=parts, code=code, reply=reply, ends_chat=False, seconds=0)

    def _chat(self, row: Row) -> str:
        chat = new_id()
        unknown: Row = {"setup": None, "memories": {}, "fingerprint": "", "fork_of": None, "inherited": 0}
        self._add("start", row | unknown, chat=chat, started=self._started)
        for place, step in enumerate(self._steps(row)):
            self.records.append(step | {"chat": chat, "at": place})
        items = [self._history_item(entry) for entry in checks.json_value(row["history"], list)]
        history = self._add("text", {"base": None, "keep": 0, "add": json.dumps(items)})
        self._add("end", row, chat=chat, history=history, scores="{}")
        return chat

    def _steps(self, row: Row) -> Iterator[Row]:
        """Interleaves messages and call records, which format 1 lists apart, with nested chats' records mixed in."""
        theirs = {place for item in row["trail"] for place in item.get("steps", ())}
        waiting = deque(place for place in row["steps"] if place not in theirs)
        place_of = {outcome: place for place in waiting if isinstance(outcome := self._calls[place]["outcome"], str)}
        for item in row["trail"]:
            if "trail" in item:
                step, latest = {"type": "nested", "inner": self._chat(item)}, min(item["steps"], default=-1)
            else:
                outcome = _id_at(self._replies, item["reply"]) or _id_at(self._code_runs, item["code"])
                step, latest = {"type": "said", "message": self._message(item)}, place_of.get(outcome or "", -1)
            while waiting and waiting[0] <= latest:
                yield self._calls[waiting.popleft()]
            yield step
        yield from (self._calls[place] for place in waiting)

    def _history_item(self, entry: Any) -> tuple[str, str, int, str]:
        """An item from an entry of the stored `history`. The entry is kept verbatim for `chat_history`."""
        fields = entry if isinstance(entry, dict) else {}
        text, role = fields.get("content"), str(fields.get("role", "user"))
        calls, results = _tool_use(fields)
        row = {
            **_GIVEN,
            "name": str(fields.get("name") or ""),
            "content": text if isinstance(text, str) else None,
            "source": "tool" if role == "tool" else "given",
            "tool_calls": calls,
            "tool_results": results,
        }
        return self._message(row), role, 0, json.dumps(entry, ensure_ascii=False, separators=(",", ":"))


def _id_at(ids: Sequence[str], index: int | None) -> str | None:
    return None if index is None else ids[index]


def _call_parts(row: Row) -> list[Row]:
    return [{**call, "type": "tool_call"} for call in row["tool_calls"]]


def _tool_use(entry: Row) -> tuple[list[Row], list[Row]]:
    """The calls and the results in an entry of a history, if they are well formed. A program may put anything there."""
    try:
        calls = [
            {"id": call["id"] or "", **{name: call["function"][name] or "" for name in ("name", "arguments")}}
            for call in entry.get("tool_calls") or ()
        ]
        results = [
            {"call_id": str(result["tool_call_id"] or ""), "name": "", "content": result["content"]}
            for result in entry.get("tool_responses") or ()
        ]
    except (LookupError, TypeError):
        return [], []
    is_text = all(isinstance(value, str) for row in (*calls, *results) for value in row.values())
    return (calls, results) if is_text else ([], [])


def _setup(log: ChatLog) -> ChatSetup | None:
    """Infers a chat's setup. Format 1 names agents only in the title, and shows the limit only if it was reached."""
    said = [message for message in log.own_messages if not message.aside]
    if not said:
        return None
    is_pair = said[0].recipient != "everyone"
    members = tuple(log.title.split(" → " if is_pair else ", "))
    if is_pair and len(members) != 2:
        members = said[0].name, said[0].recipient
    kinds = {call_record.kind for call_record in log.steps if isinstance(call_record, CallRecord)}
    opener = said[0].name if said[0].source == "opening" else members[0]
    is_hub, is_full = not is_pair and opener == "host" not in members, log.stop_reason == "max_turns"
    return ChatSetup(
        "pair" if is_pair else "hub" if is_hub else "group",
        members[0] if is_pair else opener,
        members[1] if is_pair else members[0] if is_hub else "chat_manager",
        members,
        most_messages=len(said) if is_full else max(len(said), _USUAL_ROUNDS * len(members)),
        user_set_length=is_full,
        speaker_method="auto" if "speaker" in kinds else "random" if "pick" in kinds else "round_robin",
        runs_code=not kinds.isdisjoint(("code", "answer")),  # a person may have declined it
        summary_method="reflect" if "summary" in kinds else "last",
    )


def _memories(log: ChatLog, setup: ChatSetup) -> dict[str, Sequence[HistoryItem]]:
    """What the opener's history holds from before this chat, as each of the agents would hold it."""
    own = [message for message in log.own_messages if message.name == setup.sender or not message.aside]
    earlier = log.history[: max(len(log.history) - len(own), 0)]
    in_group = setup.kind != "pair"
    memories: dict[str, Sequence[HistoryItem]] = {
        name: [HistoryItem.of(item.message, own=item.message.name == name, in_group=in_group) for item in earlier]
        for name in (*setup.members, *([TRANSCRIPT] if in_group else []))
    }
    return memories | {setup.sender: earlier}
