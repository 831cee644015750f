"""The chats of many notebooks, as chats.csv and messages.csv."""

from __future__ import annotations

import csv
import io
import itertools
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent_magics.api.reports.tables import figures
from agent_magics.core import outcomes
from agent_magics.core.chat_log import CallRecord, ChatLog
from agent_magics.core.errors import UsageError, one_line
from agent_magics.core.events import EXIT
from agent_magics.core.files import write_atomically
from agent_magics.core.messages import CodeRun
from agent_magics.core.redaction import clean
from agent_magics.core.spreadsheets import as_spreadsheet_text
from agent_magics.display.html import printable
from agent_magics.storage.replay import key_parts

CHAT_COLUMNS = ["notebook", "chat", "agents", "opening", "last_message", "messages", "summary", "stop_reason", "error"]
CHAT_COLUMNS += ["turns", "calls", "tokens", "cost", "replayed", "human_input", "answers", "system_messages", "origin"]
CHAT_COLUMNS += ["cell", "cell_id", "label", "note"]
MESSAGE_COLUMNS = ["notebook", "chat", "message", "name", "recipient", "source", "depth", "content", "origin"]
_LONGEST_CELL = 32_000  # Excel's limit is 32,767
Row = dict[str, Any]


@dataclass
class Work:
    """What one notebook holds."""

    name: Path
    logs: Sequence[ChatLog] = ()
    problem: str = ""
    handed_out: set[Hashable] = field(default_factory=set)
    """The ids of the chats that came with its lesson."""
    cells: dict[str, Row] = field(default_factory=dict)
    """By a chat's id, the number and the id of its cell."""


def _origin(log: ChatLog, handed_out: Collection[Hashable]) -> str:
    if log.id in handed_out:
        return "handout"
    runs = [call_record.outcome for call_record in log.call_records if isinstance(call_record.outcome, CodeRun)]
    replayed = {one.origin == "replayed" for one in log.usages} | {one.origin == "replayed" for one in runs}
    for answer in log.answers:
        if answer.by == "recorded" or (answer.by == "person" and answer.is_message and answer.text.strip() != EXIT):
            replayed.add(answer.by == "recorded")
    return "mixed" if len(replayed) == 2 else "replayed" if True in replayed else "live"


def _first_keys(log: ChatLog) -> dict[str, dict[str, Any]]:
    """The parts of the key of each agent's first model call."""
    first = {one.agent: one for one in reversed(log.call_records) if one.kind == "reply" and one.key.is_whole}
    return {agent: key_parts(one.key.text()) for agent, one in reversed(first.items())}


def _question(log: ChatLog) -> str | None:
    """The question that a reply outside any chat answers. None for a chat."""
    asked = next((one for one in log.steps if isinstance(one, CallRecord) and one.key.is_whole), None)
    last = key_parts(asked.key.text())["messages"][-1:] if asked and not log.is_chat else []
    return str(last[0].get("content")) if last and isinstance(last[0], dict) else None


def _chat_row(log: ChatLog, origin: str) -> Row:
    """A chat's row in chats.csv. Answers from a recording or the handout aren't the student's, and are left out."""
    texts = [message.content for message in log.messages] or [None]
    own = [] if origin == "handout" else [answer for answer in log.answers if answer.by != "recorded"]
    own_texts = {answer.text for answer in own}
    systems = {agent: query.get("system") for agent, query in _first_keys(log).items()}
    return {
        "agents": log.title,
        "messages": len(log.messages),
        "opening": _question(log) or texts[0],
        "last_message": texts[-1],
        **figures(log),
        "replayed": sum(usage.origin == "replayed" for usage in log.usages),
        "human_input": "\n".join(text for text in log.human_input if text in own_texts),
        "answers": "\n".join(filter(None, (answer.code or answer.text for answer in own))),
        "system_messages": "\n".join(f"{agent}: {text}" for agent, text in systems.items() if text),
        "origin": origin,
    }


def _outcome_rows(logs: Sequence[ChatLog]) -> Iterator[Row]:
    """Each chat's label, notes and scores. Scored batch by batch, since batches may have different checks."""
    for _, same in itertools.groupby(logs, lambda log: (log.trial.table, log.title, tuple(log.trial.labels))):
        scoring = outcomes.Scoring(batch := list(same))
        for log, notes in zip(batch, outcomes.notes(batch), strict=True):
            scores = {_score_column(name): value for name, value in scoring.scores(log).items()}
            yield {"label": log.label or None, "note": "; ".join(notes) or None, **scores}


def _score_column(name: str) -> str:
    return str(_as_cell(f"score_{name}" if name in CHAT_COLUMNS else name))


def _message_rows(log: ChatLog, origin: str) -> Iterator[Row]:
    if question := _question(log):
        yield {"source": "given", "depth": 0, "content": question, "origin": origin}
    for place, message in enumerate(log.messages):
        calls = (f"Calls {call.name}({call.arguments})" for call in message.tool_calls)
        row = {name: getattr(message, name) for name in ("name", "recipient", "source", "depth", "origin")}
        row |= {"message": place, "content": "\n".join(filter(None, [message.content, *calls]))}
        yield row | ({"origin": origin} if origin == "handout" else {})


def _holders(works: Sequence[Work]) -> dict[str, list[Path]]:
    """The names of the notebooks that hold each run. It was made in at most one of them."""
    holders: dict[str, list[Path]] = {}
    for work in works:
        for run in {log.id for log in work.logs}:
            holders.setdefault(run, []).append(work.name)
    return holders


def write_tables(works: Sequence[Work], out: Path) -> None:
    """Writes chats.csv and messages.csv. Every notebook gets a row, so that nobody's work goes missing unseen."""
    chats: list[Row] = []
    messages: list[Row] = []
    holders = _holders(works)
    for work in works:
        notebook = {"notebook": work.name.as_posix()}
        for number, (log, outcome) in enumerate(zip(work.logs, _outcome_rows(work.logs), strict=True), 1):
            place, origin = {**notebook, "chat": number}, _origin(log, work.handed_out)
            row = _chat_row(log, origin) | work.cells.get(log.id, {}) | outcome
            if origin != "handout" and (others := [one for one in holders[log.id] if one != work.name]):
                origin = row["origin"] = "handout"  # its answers stay, since they may be this student's
                row["error"] = row["error"] or f"The same run is in {one_line(', '.join(map(Path.as_posix, others)))}."
            chats.append(place | row | {"error": row["error"] or work.problem or None})
            messages += (place | row for row in _message_rows(log, origin))
        if not work.logs:
            chats.append(notebook | {"error": work.problem or "The notebook holds no chats."})
    with_scores = list(dict.fromkeys(itertools.chain(CHAT_COLUMNS, *chats)))
    _write(out, {"chats": _as_csv(chats, with_scores), "messages": _as_csv(messages, MESSAGE_COLUMNS)})
    print(f"Wrote {out / 'chats.csv'}, with {len(chats)} rows, and {out / 'messages.csv'}, with {len(messages)}.")


def _as_cell(value: Any) -> Any:
    """A value as a safe CSV cell: cut to Excel's limit, and escaped if a spreadsheet would run it as a formula."""
    if value is None or isinstance(value, int | float):
        return value
    text = clean(printable(str(value)))
    text = text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}… (cut; the notebook has the rest)"
    return as_spreadsheet_text(text)


def _as_csv(rows: Sequence[Row], columns: Sequence[str]) -> str:
    text = io.StringIO()
    text.write("\ufeff")  # the byte order mark tells Excel that this is UTF-8
    # Quoted, since some spreadsheets split bare text at semicolons too.
    writer = csv.DictWriter(text, columns, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows({column: _as_cell(value) for column, value in row.items()} for row in rows)
    return text.getvalue()


def _write(out: Path, tables: dict[str, str]) -> None:
    """Writes the tables, renaming older ones, which may hold the only copy of answers or the teacher's marks."""
    number = next(one for one in itertools.count(1) if not any((out / f"{name}-{one}.csv").exists() for name in tables))
    for name, text in tables.items():
        path = out / f"{name}.csv"
        try:
            if path.is_file() and path.read_bytes() != text.encode():
                print(f"The earlier {path.name} is kept as {path.rename(out / f'{name}-{number}.csv')}.")
        except OSError as error:
            raise UsageError(f"Can't move {path} aside: {error.strerror}. Close it, or choose another --out.") from None
        write_atomically(path, text)
