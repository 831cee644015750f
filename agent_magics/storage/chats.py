"""Puts the chats of a recording together from its records."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from agent_magics.core import limits
from agent_magics.core.chat_log import MARKERS, CallRecord, CellMark, ChatLog, ChatSetup, HistoryEdit, Outcome, Step
from agent_magics.core.history import HistoryItem
from agent_magics.core.messages import without_stop_word
from agent_magics.core.trials import NO_TRIAL, VARIED_OPTIONS, ItemTable, Trial
from agent_magics.storage import checks, layout
from agent_magics.storage.contents import Contents, StoredHistory, read_verdict

_OUTCOME_TYPES = {"answer": "answer", "approval": "answer", "pick": "answer", "tool": "tool_result", "guard": "verdict"}
_StepRecord = layout.Said | layout.CallRecord | layout.Edit | layout.Nested


def read_chats(records: Sequence[layout.Record], contents: Contents) -> list[ChatLog]:
    """Builds chats from records, or raises ValueError. A later start or step record replaces an earlier one."""
    reader = _Reader(contents)
    for record in records:
        if record["type"] == "start":
            reader.starts[record["chat"]] = record
            reader.ends.pop(record["chat"], None)
        elif record["type"] == "end":
            reader.ends[record["chat"]] = record
        elif record["type"] == "said" or record["type"] == "exchange" or record["type"] == "edit":
            reader.add_step(record)
        elif record["type"] == "nested":
            reader.add_step(record)
            reader.inner.add(record["inner"])
    return [reader.chat(chat, None) for chat in list(reader.starts) if chat not in reader.inner]


class _Reader:
    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self.starts: dict[str, layout.Start] = {}
        self.ends: dict[str, layout.End] = {}
        self.steps: dict[str, dict[int, _StepRecord]] = {}
        self.inner: set[str] = set()
        self._tables: dict[str, ItemTable] = {}

    def add_step(self, record: _StepRecord) -> None:
        steps = self.steps.setdefault(record["chat"], {})
        while steps and next(reversed(steps)) >= record["at"]:  # Retry discarded these steps
            steps.popitem()
        steps[record["at"]] = record

    def chat(self, chat: str, parent: ChatLog | None) -> ChatLog:
        if (start := self.starts.pop(chat, None)) is None:
            raise ValueError("a nested chat is missing, or is in two places")
        checks.json_value(start["item"] or "{}", dict)
        setup, fork = start["setup"], start["fork_of"]
        log = ChatLog(
            start["title"],
            start["is_chat"],
            start["silent"],
            parent,
            _setup(setup) if setup else None,
            {owner: self._history(text) or () for owner, text in start["memories"].items()},
            id=chat,
            fingerprint=start["fingerprint"],
            item=start["item"],
            trial=self._trial(start["trial"]) if "trial" in start else NO_TRIAL,
            label=start.get("label", ""),
            is_attached=start.get("is_attached", False),
            continues=start.get("continues", ""),
            fork_of=(fork["chat"], fork["message"]) if fork else None,
            inherited=start["inherited"],
            started=start["started"],
            cell=CellMark(**start["cell"]) if "cell" in start else CellMark(),
        )
        if log.depth > limits.NESTING_DEPTH:
            raise ValueError("its chats are nested too deeply")
        log.steps = [self._step(record, log) for _, record in sorted(self.steps.get(chat, {}).items())]
        self._close(log, self.ends.get(chat))
        return log

    def _trial(self, record: layout.Trial) -> Trial:
        labels, models = (checks.json_value(text, dict) for text in (record["labels"], record["models"]))
        if not all(isinstance(options, dict) and options.keys() <= set(VARIED_OPTIONS) for options in models.values()):
            raise ValueError("it varies something that can't be varied")
        if (text := record["table"]) and text not in self._tables:
            self._tables[text] = ItemTable(self._contents.text(text))
        return Trial(labels, models, self._tables.get(text or ""), record["row"])

    def _history(self, text: str | None) -> Sequence[HistoryItem] | None:
        """A stored history, or None if its start was in a recording that is gone."""
        if text is None:
            return ()
        delta = self._contents.text(text)
        return StoredHistory(self._contents, delta) if delta.is_whole else None

    def _step(self, record: _StepRecord, log: ChatLog) -> Step:
        if record["type"] == "said":
            return self._contents.message(record["message"], log.depth)
        if record["type"] == "edit":
            return HistoryEdit(record["owner"], record["keep"], self._contents.items(record["items"]))
        if record["type"] == "nested":
            return self.chat(record["inner"], log)
        key, outcome = self._contents.text(record["query"]), self._outcome(record)
        checks.json_value((definition := record.get("options", "")) or "{}", dict)
        times = record["started"], record["seconds"]
        return CallRecord(record["kind"], record["agent"], key, outcome, record["query_end"], *times, definition)

    def _outcome(self, record: layout.CallRecord) -> Outcome:
        kind, outcome = record["kind"], record["outcome"]
        if isinstance(outcome, str) and kind in ("reply", "summary", "speaker", "discarded", "side_call", "code"):
            return self._contents.code_run(outcome) if kind == "code" else self._contents.reply(outcome)
        if isinstance(outcome, dict) and outcome["type"] == _OUTCOME_TYPES.get(kind):
            if outcome["type"] == "verdict":
                return read_verdict(outcome)
            return self._contents.answer(outcome) if outcome["type"] == "answer" else self._contents.part(outcome)
        if outcome is None and kind in MARKERS:
            return None
        raise ValueError(f"a step of kind {kind} has the wrong outcome")

    def _close(self, log: ChatLog, end: layout.End | None) -> None:
        log.has_ended = True
        history = self._history(end["history"]) if end else None
        log.history = _openers_history(log) if history is None else history
        if end:
            log.stop_reason, log.detail, log.human_input = end["stop_reason"], end["detail"], end["human_input"]
            log.summary, log.scores = checks.json_value(end["summary"], object), checks.json_value(end["scores"], dict)
            log.turns, log.seconds = end["turns"], end["seconds"]
            return
        said = [message for message in log.own_messages if not message.aside]  # no end record: the kernel died
        log.summary = without_stop_word(said[-1].content or "") if said else ""
        log.turns = math.ceil(len(said) / max(len(log.setup.members) if log.setup else 1, 1))
        log.seconds = sum(message.seconds for message in log.own_messages)
        log.human_input = log.answers_of(log.setup.sender) if log.setup else []


def _setup(row: layout.Setup) -> ChatSetup:
    fields: Any = {name: tuple(value) if isinstance(value, list) else value for name, value in row.items()}
    return ChatSetup(**fields)


def _openers_history(log: ChatLog) -> list[HistoryItem]:
    """Reconstructs the opener's history, as far as the messages allow."""
    if not log.setup:
        return []
    opener, in_group = log.setup.sender, log.setup.kind != "pair"
    heard = [message for message in log.own_messages if message.slot == opener or not message.aside]
    own = [HistoryItem.of(one, own=one.slot == opener, in_group=in_group and one.slot != opener) for one in heard]
    return [*log.memories.get(opener, ()), *own]
