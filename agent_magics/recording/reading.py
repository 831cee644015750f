"""Reads recordings from notebooks and `.json` files. They are untrusted data."""

from __future__ import annotations

import base64
import json
import os
import warnings
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from agent_magics import limits
from agent_magics.errors import RecordingError, one_line
from agent_magics.files import read_text
from agent_magics.messages import ChatLog, CodeRun, File, Message, Reply, Step, ToolCall, ToolResult, Usage
from agent_magics.recording import FORMAT, MIME_TYPE, stored
from agent_magics.recording.writing import checksum
from agent_magics.sandbox.workdir import is_inside_name
from agent_magics.splices import Splice

T = TypeVar("T")
_FORMAT_1 = TypeAdapter(stored.Recording)


class Recorded(NamedTuple):
    day: str
    logs: list[ChatLog]


def read(path: str | os.PathLike[str]) -> list[Recorded]:
    path = Path(path).expanduser()
    if path.is_file() and path.stat().st_size > limits.RECORDING_BYTES:
        raise RecordingError(f"{path} is over the limit of {limits.RECORDING_BYTES:,} bytes for a recording.")
    text = read_text(path, limits.RECORDING_BYTES, RecordingError)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise RecordingError(
            f"{path} is cut short, or isn't a notebook or a recording ({one_line(error, 80)}). Get a whole copy."
        ) from None
    if isinstance(content, dict) and "nbformat" in content:
        content = recordings_in(parse_notebook(text, path))
    return [parse(item, str(path)) for item in (content if isinstance(content, list) else [content])]


def parse_notebook(text: str, path: Path) -> Any:
    import nbformat

    try:
        with warnings.catch_warnings(action="ignore"):
            notebook = nbformat.convert(nbformat.reader.reads(text), 4)
        recordings_in(notebook)
    except Exception as error:
        raise RecordingError(f"{path} is a damaged notebook ({one_line(error, 80)}). Get a whole copy.") from None
    return notebook


def recordings_in(notebook: Any) -> list[Any]:
    outputs = (output for cell in notebook["cells"] for output in cell.get("outputs", ()))
    return [output["data"][MIME_TYPE] for output in outputs if MIME_TYPE in output.get("data", ())]


def parse(content: Any, origin: str) -> Recorded:
    version = content.get("format") if isinstance(content, dict) else None
    if type(version) is not int or version < 1:
        raise RecordingError(f"{origin} isn't a recording: it has no format number. Name a saved chat or notebook.")
    if version > FORMAT:
        raise RecordingError(
            f"{origin} has format {version}, and this agent_magics reads up to {FORMAT}. Upgrade agent_magics."
        )
    try:
        if content.get("checksum") != checksum(content):
            raise ValueError("its checksum doesn't match")
        recording = _FORMAT_1.validate_python(content, strict=True)
        return Recorded(recording["day"], _Reader(recording).logs)
    except ValidationError as error:
        problem = f"{'.'.join(map(str, error.errors()[0]['loc']))}: {error.errors()[0]['msg']}"
    except (ValueError, IndexError, RecursionError) as error:
        problem = str(error)
    raise RecordingError(
        f"{origin} holds a recording that is damaged or was edited ({one_line(problem, 120)}). "
        "Get the original, or record it again."
    )


def _json(text: str, kind: type[T]) -> T:
    value = json.loads(text)
    json.dumps(value, ensure_ascii=False).encode()  # refuses lone surrogates
    if not isinstance(value, kind):
        raise ValueError(f"a {kind.__name__} is expected")
    return value


def _calls(rows: list[stored.ToolCall]) -> tuple[ToolCall, ...]:
    return tuple(ToolCall(**row) for row in rows)


class _Reader:
    def __init__(self, recording: stored.Recording) -> None:
        self._texts: list[Splice] = []
        for row in recording["texts"]:
            base = None if row["base"] is None else self._texts[row["base"]]
            if row["keep"] > (base.keep + len(base.add) if base else 0):
                raise ValueError("a text keeps more than its base has")
            self._texts.append(Splice(base, row["keep"], row["add"]))
        self._blobs = [base64.b64decode(blob, validate=True) for blob in recording["blobs"]]
        self._replies = [self._reply(row) for row in recording["replies"]]
        self._code_runs = [self._code_run(row) for row in recording["code_runs"]]
        self._steps = [self._step(row) for row in recording["steps"]]
        self.logs = [self._chat(row, None) for row in recording["chats"]]

    def _reply(self, row: stored.Reply) -> Reply:
        limits.check_message(row["content"] or "")
        echo = _json(row["echo"] or '{"message": {}, "calls": {}}', dict)
        calls = echo.get("calls")
        parts = [echo.get("message"), *(calls.values() if isinstance(calls, dict) else [None])]
        if not all(isinstance(part, dict) and part.keys().isdisjoint(("role", "content")) for part in parts):
            raise ValueError("a reply's provider fields are malformed")
        usage = Usage(row["model"], row["prompt_tokens"], row["completion_tokens"], row["cost"], row["origin"])
        prompt = None if row["prompt"] is None else self._texts[row["prompt"]]
        return Reply(
            row["content"], usage, _calls(row["tool_calls"]), row["reasoning"], row["truncated"], row["echo"], prompt
        )

    def _code_run(self, row: stored.CodeRun) -> CodeRun:
        files = tuple(
            File(file["name"], file["size"], None if file["data"] is None else self._blobs[file["data"]])
            for file in row["files"]
        )
        for file in files:
            if not is_inside_name(file.name):
                raise ValueError(f"the file {file.name!r} would lie outside the work dir")
        if sum(len(file.data or b"") for file in files) > limits.EMBEDDED_BYTES_PER_RESULT:
            raise ValueError("a code result has more files than any is recorded with")
        _json(row["values"], dict)
        return CodeRun(
            row["exit_code"], tuple(row["outputs"]), files, tuple(row["hints"]), row["isolated"], row["values"]
        )

    def _step(self, row: stored.Step) -> Step:
        kind, outcome, question = row["kind"], row["outcome"], self._texts[row["question"]]
        if isinstance(outcome, str) != (kind in ("answer", "pick")):
            raise ValueError(f"a step of kind {kind} has the wrong outcome")
        if isinstance(outcome, str):
            return Step(kind, row["agent"], question, outcome)
        return Step(kind, row["agent"], question, (self._code_runs if kind == "code" else self._replies)[outcome])

    def _message(self, row: stored.Message, depth: int) -> Message:
        return Message(
            row["name"],
            row["content"],
            row["source"],
            row["recipient"],
            _json(row["metadata"], dict),
            _calls(row["tool_calls"]),
            tuple(ToolResult(**result) for result in row["tool_results"]),
            None if row["code"] is None else self._code_runs[row["code"]],
            row["origin"],
            row["aside"],
            depth,
            None if row["reply"] is None else self._replies[row["reply"]],
        )

    def _chat(self, row: stored.Chat, parent: ChatLog | None) -> ChatLog:
        _json(row["item"] or "{}", dict)
        log = ChatLog(
            row["title"],
            row["is_chat"],
            row["silent"],
            parent,
            steps=[self._steps[place] for place in row["steps"]],
            history=_json(row["history"], list),
            human_input=row["human_input"],
            summary=_json(row["summary"], object),
            stop_reason=row["stop_reason"],
            detail=row["detail"],
            turns=row["turns"],
            seconds=row["seconds"],
            item=row["item"],
        )
        if log.depth > limits.NESTING_DEPTH:
            raise ValueError("its chats are nested too deeply")
        log.trail = [
            self._chat(cast("stored.Chat", item), log) if "trail" in item else self._message(item, log.depth)
            for item in row["trail"]
        ]
        return log
