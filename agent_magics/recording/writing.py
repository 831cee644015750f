"""Turns chats into a recording."""

from __future__ import annotations

import base64
import datetime
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic_core import to_json

from agent_magics import limits
from agent_magics.messages import ChatLog, CodeRun, Message, Reply, Step, ToolCall
from agent_magics.recording import FORMAT
from agent_magics.redaction import redact
from agent_magics.splices import Splice

if TYPE_CHECKING:
    from agent_magics.recording import stored

Thing = TypeVar("Thing")
Row = TypeVar("Row")


def as_json(value: Any) -> str:
    """Users' own values are kept as JSON text, since a browser that saves the notebook rounds numbers."""
    return redact(to_json(value, fallback=str, bytes_mode="base64").decode())


def checksum(recording: Mapping[str, Any]) -> str:
    content = {key: value for key, value in recording.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def dump(logs: Sequence[ChatLog], day: str | None = None) -> dict[str, Any]:
    writer = _Writer()
    recording: stored.Recording = {
        "format": FORMAT,
        "day": day or datetime.date.today().isoformat(),
        "chats": [writer.chat(log) for log in logs],
        "steps": writer.steps.rows,
        "replies": writer.replies.rows,
        "code_runs": writer.code_runs.rows,
        "texts": writer.texts.rows,
        "blobs": writer.blobs.rows,
    }
    return {**recording, "checksum": checksum(recording)}


class _Table(Generic[Thing, Row]):
    """Stores each object once, however often it is referred to."""

    def __init__(self, store: Callable[[Thing], Row]) -> None:
        self._store = store
        self._places: dict[int, int] = {}
        self.rows: list[Row] = []

    def __contains__(self, thing: Thing) -> bool:
        return id(thing) in self._places

    def place(self, thing: Thing) -> int:
        if thing not in self:
            self.rows.append(self._store(thing))
            self._places[id(thing)] = len(self.rows) - 1
        return self._places[id(thing)]

    def place_if_any(self, thing: Thing | None) -> int | None:
        return None if thing is None else self.place(thing)


def _number(value: float) -> float:
    """JavaScript writes 1.0 as 1, which would change the checksum."""
    return int(value) if value == int(value) else value


def _calls(calls: Sequence[ToolCall]) -> list[stored.ToolCall]:
    return [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in calls]


class _Writer:
    def __init__(self) -> None:
        self.blobs: _Table[bytes, str] = _Table(lambda data: base64.b64encode(data).decode())
        self.texts = _Table(self._splice)
        self.replies = _Table(self._reply)
        self.code_runs = _Table(self._code_run)
        self.steps = _Table(self._step)

    def _splice(self, splice: Splice) -> stored.Text:
        return {"base": self.texts.place_if_any(splice.base), "keep": splice.keep, "add": splice.add}

    def _text(self, splice: Splice) -> int:
        chain = [splice]  # oldest first, and without recursion: a chain is as long as its chat
        while chain[-1].base and chain[-1].base not in self.texts:
            chain.append(chain[-1].base)
        return [self.texts.place(link) for link in reversed(chain)][-1]

    def _reply(self, reply: Reply) -> stored.Reply:
        usage = reply.usage
        return {
            "content": reply.content,
            "tool_calls": _calls(reply.tool_calls),
            "reasoning": reply.reasoning,
            "truncated": reply.truncated,
            "echo": reply.echo,
            "prompt": self._text(reply.prompt) if reply.prompt else None,
            "model": usage.model,
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.completion_tokens,
            "cost": None if usage.cost is None else _number(usage.cost),
            "origin": usage.origin,
        }

    def _code_run(self, run: CodeRun) -> stored.CodeRun:
        return {
            "exit_code": run.exit_code,
            "outputs": list(run.outputs),
            "files": [
                {"name": file.name, "size": file.size, "data": self.blobs.place_if_any(file.data)} for file in run.files
            ],
            "hints": list(run.hints),
            "isolated": run.isolated,
            "values": run.values if len(run.values) <= limits.EMBEDDED_BYTES_PER_RESULT else "{}",
        }

    def _step(self, step: Step) -> stored.Step:
        outcome: int | str
        if isinstance(step.outcome, Reply):
            outcome = self.replies.place(step.outcome)
        else:
            outcome = step.outcome if isinstance(step.outcome, str) else self.code_runs.place(step.outcome)
        return {"kind": step.kind, "agent": step.agent, "question": self._text(step.question), "outcome": outcome}

    def _message(self, message: Message) -> stored.Message:
        return {
            "name": message.name,
            "content": message.content,
            "source": message.source,
            "recipient": message.recipient,
            "metadata": as_json(message.metadata),
            "tool_calls": _calls(message.tool_calls),
            "tool_results": [
                {"call_id": result.call_id, "name": result.name, "content": result.content}
                for result in message.tool_results
            ],
            "code": self.code_runs.place_if_any(message.code),
            "reply": self.replies.place_if_any(message.reply),
            "origin": message.origin,
            "aside": message.aside,
        }

    def chat(self, log: ChatLog) -> stored.Chat:
        return {
            "title": log.title,
            "is_chat": log.is_chat,
            "silent": log.silent,
            "steps": [self.steps.place(step) for step in log.steps],
            "trail": [self.chat(item) if isinstance(item, ChatLog) else self._message(item) for item in log.trail],
            "history": as_json(log.history),
            "human_input": list(log.human_input),
            "summary": as_json(log.summary),
            "stop_reason": log.stop_reason,
            "detail": log.detail,
            "turns": log.turns,
            "seconds": _number(round(log.seconds, 3)),
            "item": log.item,
        }
