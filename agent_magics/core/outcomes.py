"""How the chats of a batch came out. The footer, the table and the report all read this, and so they agree."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, Literal, TypeAlias

from agent_magics.core.chat_log import CHECKS, CallRecord, ChatLog
from agent_magics.core.errors import one_line
from agent_magics.core.messages import Reply, Usage
from agent_magics.core.trials import ERROR

Status: TypeAlias = Literal["done", "blocked", "unmet", "failed", "not run"]
_STATUS: dict[str, Status] = {
    "blocked": "blocked",
    "unmet": "unmet",
    "error": "failed",
    "budget": "not run",
    "interrupted": "not run",
}


def status(log: ChatLog) -> Status:
    """A chat's status in its batch. One cut short by Stop or the budget says nothing of its agents, so is "not run"."""
    return _STATUS.get(log.stop_reason, "done")


def count_statuses(logs: Iterable[ChatLog]) -> Counter[Status]:
    return Counter(map(status, logs))


class Scoring:
    """The checks used in a set of chats, and each chat's scores under them."""

    def __init__(self, logs: Sequence[ChatLog]) -> None:
        found: dict[str, list[Any]] = {}
        for name, value in (score for log in logs if log.is_finished for score in log.scores.items()):
            found.setdefault(name, []).append(value)
        checks = {
            name: any(isinstance(one, bool) for one in values) and all(one in (0, 1) for one in values)
            for name, values in found.items()
            if all(isinstance(one, int | float) for one in values)
        }
        scored = sum(bool(log.scores) and log.is_finished for log in logs)
        broken = [name.removesuffix(ERROR) for name in found if name.endswith(ERROR) and len(found[name]) == scored]
        self.checks = dict.fromkeys((name for name in broken if name + ERROR not in checks), True) | checks
        """Each numeric check, and whether it is pass/fail. A check that always raised is treated as pass/fail."""
        self._passes = [name for name, is_pass in self.checks.items() if is_pass]

    def scores(self, log: ChatLog) -> dict[str, Any]:
        """A chat's scores. If it or a check raised, missing pass/fail scores are False and numeric ones stay absent."""
        own = log.scores if log.is_finished else {}
        is_unscored = status(log) == "failed" or _has_broken_check(own)
        return (dict.fromkeys(self._passes, False) if is_unscored else {}) | own

    def passes(self, logs: Sequence[ChatLog]) -> dict[str, tuple[int, int]]:
        """For each check, how many chats passed it, and of how many."""
        scores = [*map(self.scores, logs)]
        verdicts = {name: [bool(own[name]) for own in scores if name in own] for name in self._passes}
        return {name: (sum(own), len(own)) for name, own in verdicts.items()}

    def is_failure(self, log: ChatLog) -> bool:
        """Whether the chat counts as a failure. A blocked one can pass its checks, since the block may be intended."""
        scores = self.scores(log)
        verdicts = [scores[name] for name in self._passes if name in scores]
        is_unjudged = status(log) == "failed" or (status(log) in ("blocked", "unmet") and not verdicts)
        return is_unjudged or _has_broken_check(scores) or not all(verdicts)


def _has_broken_check(scores: dict[str, Any]) -> bool:
    return any(name.endswith(ERROR) and isinstance(value, str) for name, value in scores.items())


def checks_log(log: ChatLog) -> ChatLog | None:
    return next((step for step in log.steps if isinstance(step, ChatLog) and step.label == CHECKS), None)


def own_usages(log: ChatLog) -> list[Usage]:
    """The chat's usages, without those of its checks."""
    usages, checks = log.usages, checks_log(log)
    theirs = {id(usage) for usage in checks.usages} if checks else set()
    return [usage for usage in usages if id(usage) not in theirs]


def _replies(log: ChatLog) -> list[tuple[CallRecord, Reply]]:
    call_records = (one for one in log.own_call_records() if one.kind in ("reply", "summary"))
    return [(one, one.outcome) for one in call_records if isinstance(one.outcome, Reply)]


def models(log: ChatLog) -> list[str]:
    """The names of the models that wrote the chat's replies and summary."""
    return list(dict.fromkeys(reply.usage.model for _, reply in _replies(log)))


def notes(logs: Sequence[ChatLog]) -> list[list[str]]:
    """For each chat, warnings that its answer doesn't show, such as a truncated reply or a different model."""
    replies = [*map(_replies, logs)]
    latest: dict[Hashable, dict[str, str]] = {log.trial.version: {} for log in logs}
    for log, own in sorted(zip(logs, replies, strict=True), key=lambda pair: pair[0].started):
        latest[log.trial.version] |= {one.agent: one.definition for one, _ in own if one.kind == "reply"}
    return [
        [*dict.fromkeys(_notes(log, own, latest[log.trial.version]))] for log, own in zip(logs, replies, strict=True)
    ]


def _notes(log: ChatLog, replies: Sequence[tuple[CallRecord, Reply]], latest: dict[str, str]) -> Iterator[str]:
    for call_record, reply in replies:
        if reply.truncated:
            yield f"{call_record.agent}'s reply was cut off by the token limit"
        yield from reply.notes
        if call_record.kind == "reply" and call_record.definition != latest[call_record.agent]:
            yield f"{call_record.agent} had another model, or other options, than in the latest chats"
    if tests := [change.path for change in log.changes if change.is_test]:
        yield f"tests were changed ({one_line(', '.join(tests), 200)})"
    has_summary = any(call_record.kind == "summary" and reply.content for call_record, reply in replies)
    if log.setup and log.setup.summary_method == "reflect" and status(log) == "done" and not has_summary:
        yield "the summary failed, so the last message stands in for it"
