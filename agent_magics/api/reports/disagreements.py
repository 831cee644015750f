"""The items on which the versions of an experiment differ."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from agent_magics.api.expecting import answer_of, plain
from agent_magics.api.reports import grouping, tables
from agent_magics.core import outcomes
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import UsageError
from agent_magics.core.trials import ERROR

if TYPE_CHECKING:
    import pandas


def disagreements(logs: Sequence[ChatLog], by: Any) -> pandas.DataFrame:
    """Versions differ in their scores. They differ in their answers too, under `--expect` or where nothing scores."""
    frame = tables.chat_frame(logs)
    versions = grouping.groups(frame.table, grouping.by_columns(frame, by), logs)
    if len(versions) < 2:
        raise UsageError("There is only one version, so none can disagree. Add --vary, or name a column with by=.")
    scoring, item_of = outcomes.Scoring(logs), grouping.items(logs)
    by_answer = not scoring.checks or any(log.setup and log.setup.expected for log in logs)
    items: dict[Hashable, dict[str, list[ChatLog]]] = {item_of[log.id]: {} for log in logs}
    for key, members in versions.items():
        for log in (log for log in members if outcomes.status(log) != "not run"):
            items[item_of[log.id]].setdefault(", ".join(map(str, key)), []).append(log)
    firsts, rows = [], []
    for own in items.values():
        answers = {version: _usual_answer(chats) for version, chats in own.items()}
        scores = {version: _mean_scores(chats, scoring) for version, chats in own.items()}
        verdicts = {(by_answer and plain(answers[one]), *scores[one].items()) for one in own}
        if len(verdicts) > 1:
            firsts.append(next(iter(own.values()))[0])
            rows.append(answers | {f"{one} {name}": score for one in own for name, score in scores[one].items()})
    return tables.beside_items(firsts, rows, logs)


def _usual_answer(chats: Sequence[ChatLog]) -> Any:
    """Of several repeats, the commonest."""
    answers = [_answer(log) for log in chats]
    uses = Counter(map(plain, answers))
    return max(answers, key=lambda answer: uses[plain(answer)])


def _answer(log: ChatLog) -> Any:
    expected = log.setup.expected if log.setup and not any(name.endswith(ERROR) for name in log.scores) else ()
    answer = answer_of(log, *expected[0]) if len(expected) == 1 else answer_of(log)
    return next(iter(answer.values())) if isinstance(answer, dict) and len(answer) == 1 else answer


def _mean_scores(chats: Sequence[ChatLog], scoring: outcomes.Scoring) -> dict[str, Any]:
    scores = [*map(scoring.scores, chats)]
    found = {name: [own[name] for own in scores if name in own] for name in scoring.checks}
    return {name: own[0] if len(set(own)) == 1 else statistics.fmean(own) for name, own in found.items() if own}
