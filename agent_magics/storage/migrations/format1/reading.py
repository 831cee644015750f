"""Turns a format 1 recording into today's chats, losing nothing."""

from __future__ import annotations

import base64
import datetime
import json
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any, cast

from pydantic import TypeAdapter

from agent_magics.core import limits
from agent_magics.core.chat_log import TRANSCRIPT, Answer, CallRecord, ChatLog, ChatSetup, Outcome
from agent_magics.core.history import HistoryItem
from agent_magics.core.ids import digest
from agent_magics.core.messages import CodeRun, Message, Reply, Usage
from agent_magics.core.parts import File, ToolCall, ToolResult
from agent_magics.core.text_deltas import TextDelta
from agent_magics.storage import checks
from agent_magics.storage.migrations.format1 import layout

_LAYOUT = TypeAdapter(layout.Recording)
_USUAL_ROUNDS = 10


def read_format_1(content: Any, seen: Counter[str]) -> tuple[str, list[ChatLog]]:
    """The day and the chats. Raises ValueError or IndexError.

    Format 1 has no ids. Each chat gets one from its content, so that every copy of one run has the same id.
    `seen` counts the chats of the same file that are alike.
    """
    recording = _LAYOUT.validate_python(content, strict=True)
    reader = _Reader(recording)
    logs = [reader.chat(row, None) for row in recording["chats"]]
    for log in logs:
        run = digest(repr([log.title, log.started, log.seconds, [(one.content, one.origin) for one in log.messages]]))
        seen[run] += 1
        log.id = digest(f"{run} {seen[run]}")
    return recording["day"], logs


def _calls(rows: list[layout.ToolCall]) -> tuple[ToolCall, ...]:
    return tuple(ToolCall(**row) for row in rows)


class _Reader:
    def __init__(self, recording: layout.Recording) -> None:
        self._started = datetime.datetime.fromisoformat(f"{max(recording['day'], '1971')[:10]}T12:00").timestamp()
        self._texts: list[TextDelta] = []
        for row in recording["texts"]:
            base = None if row["base"] is None else self._texts[row["base"]]
            if row["keep"] and not base:
                raise ValueError("a text keeps more than its base has")
            self._texts.append(checks.fitting(TextDelta(base, row["keep"], row["add"])))
        self._blobs = [base64.b64decode(blob, validate=True) for blob in recording["blobs"]]
        self._replies = [self._reply(row) for row in recording["replies"]]
        self._code_runs = [self._code_run(row) for row in recording["code_runs"]]
        self._call_records = [self._call_record(row) for row in recording["steps"]]

    def _reply(self, row: layout.Reply) -> Reply:
        limits.check_message(row["content"] or "")
        return Reply(
            row["content"],
            Usage(row["model"], row["prompt_tokens"], row["completion_tokens"], row["cost"], row["origin"]),
            _calls(row["tool_calls"]),
            row["reasoning"],
            row["truncated"],
            checks.provider_fields(row["echo"]),
            prompt=None if row["prompt"] is None else self._texts[row["prompt"]],
        )

    def _code_run(self, row: layout.CodeRun) -> CodeRun:
        checks.json_value(row["values"], dict)
        files = [
            File(file["name"], file["size"], None if file["data"] is None else self._blobs[file["data"]])
            for file in row["files"]
        ]
        outputs, hints = tuple(row["outputs"]), tuple(row["hints"])
        return CodeRun(row["exit_code"], outputs, checks.made_files(files), hints, row["isolated"], row["values"])

    def _call_record(self, row: layout.Step) -> CallRecord:
        kind, stored = row["kind"], row["outcome"]
        if isinstance(stored, str) != (kind in ("answer", "pick")):
            raise ValueError(f"a step of kind {kind} has the wrong outcome")
        outcome: Outcome
        if isinstance(stored, str):
            outcome = Answer(stored, "chance" if kind == "pick" else "person")
        else:
            outcome = self._code_runs[stored] if kind == "code" else self._replies[stored]
        return CallRecord(kind, row["agent"], self._texts[row["question"]], outcome)

    def _message(self, row: layout.Message, depth: int) -> Message:
        return Message(
            row["name"],
            row["content"],
            row["source"],
            row["recipient"],
            checks.json_value(row["metadata"], dict),
            _calls(row["tool_calls"]),
            tuple(ToolResult(**result) for result in row["tool_results"]),
            None if row["code"] is None else self._code_runs[row["code"]],
            row["origin"],
            row["aside"],
            depth,
            None if row["reply"] is None else self._replies[row["reply"]],
        )

    def chat(self, row: layout.Chat, parent: ChatLog | None) -> ChatLog:
        checks.json_value(row["item"] or "{}", dict)
        log = ChatLog(
            row["title"],
            row["is_chat"],
            row["silent"],
            parent,
            item=row["item"],
            started=self._started,
            has_ended=True,
            stop_reason=row["stop_reason"],
            detail=row["detail"],
            history=[_history_item(entry) for entry in checks.json_value(row["history"], list)],
            human_input=row["human_input"],
            summary=checks.json_value(row["summary"], object),
            turns=row["turns"],
            seconds=row["seconds"],
        )
        if log.depth > limits.NESTING_DEPTH:
            raise ValueError("its chats are nested too deeply")
        self._add_steps(log, row)
        if log.is_chat and (setup := _setup(log)):
            log.setup, log.memories = setup, _memories(log, setup)
        return log

    def _add_steps(self, log: ChatLog, row: layout.Chat) -> None:
        """Interleaves messages and call records, which format 1 lists apart, with nested chats' records mixed in."""
        nested = [cast("layout.Chat", item) for item in row["trail"] if "trail" in item]
        theirs = {place for chat in nested for place in chat["steps"]}
        waiting = deque(place for place in row["steps"] if place not in theirs)
        place_of = {id(self._call_records[place].outcome): place for place in waiting}
        for item in row["trail"]:
            step: ChatLog | Message
            if "trail" in item:
                step, latest = self.chat(inner := cast("layout.Chat", item), log), min(inner["steps"], default=-1)
            else:
                step = self._message(item, log.depth)
                latest = place_of.get(id(step.reply or step.code), -1)
            while waiting and waiting[0] <= latest:
                log.steps.append(self._call_records[waiting.popleft()])
            log.steps.append(step)
        log.steps += [self._call_records[place] for place in waiting]


def _history_item(entry: Any) -> HistoryItem:
    """A history item from a row of the stored `history`. The row is kept verbatim for `chat_history`."""
    fields = entry if isinstance(entry, dict) else {}
    try:
        rows = fields.get("tool_calls") or ()
        calls = tuple(ToolCall(row["id"], row["function"]["name"], row["function"]["arguments"]) for row in rows)
        rows = fields.get("tool_responses") or ()
        results = tuple(ToolResult(row["tool_call_id"], "", row["content"]) for row in rows)
    except (LookupError, TypeError, AttributeError):  # a program may have put anything into a history
        calls, results = (), ()
    text, role = fields.get("content"), str(fields.get("role", "user"))
    message = Message(
        str(fields.get("name") or ""),
        text if isinstance(text, str) else None,
        "tool" if role == "tool" else "given",
        tool_calls=calls,
        tool_results=results,
    )
    return HistoryItem(message, role, given=json.dumps(entry, ensure_ascii=False, separators=(",", ":")))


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
