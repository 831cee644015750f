"""F1 and the confusion matrix, where `--expect` names a column of labels."""

from __future__ import annotations

import math
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from agent_magics.api.expecting import CORRECT, Comparison, compared
from agent_magics.core import outcomes
from agent_magics.core.chat_log import ChatLog

OTHER = "(other)"
_MOST_LABELS, _LONGEST_LABEL = 30, 60


class Labelling(NamedTuple):
    """One `--expect` whose values are labels."""

    field: str
    column: str
    labels: list[str]

    def counts(self, logs: Sequence[ChatLog]) -> Counter[tuple[str, str]]:
        """By the expected label and the given one. A chat that failed, or gave no label, counts as "(other)"."""
        pairs = _comparisons(logs, self.field, self.column)
        return Counter((one.expected, one.answer if one.answer in self.labels else OTHER) for one in pairs)

    def f1(self, logs: Sequence[ChatLog]) -> float:
        """The mean over the labels, so that a rare one counts as much as a common one."""
        counts = self.counts(logs)
        uses = {label: sum(count * pair.count(label) for pair, count in counts.items()) for label in self.labels}
        scores = [2 * counts[label, label] / used for label, used in uses.items() if used]
        return statistics.fmean(scores) if scores else math.nan

    def matrix(self, logs: Sequence[ChatLog], *, with_other: bool) -> dict[str, dict[str, int]]:
        counts, given = self.counts(logs), [*self.labels, *[OTHER] * with_other]
        return {expected: {answer: counts[expected, answer] for answer in given} for expected in self.labels}


def _comparisons(logs: Sequence[ChatLog], field: str, column: str) -> list[Comparison]:
    scored = (log for log in logs if CORRECT in log.scores or outcomes.status(log) == "failed")
    return [found for log in scored if (found := compared(log, field, column))]


def labellings(logs: Sequence[ChatLog]) -> list[Labelling]:
    """Labels are a few short values. Numbers count only if items share them, unlike the answers to sums."""
    found = []
    for field, column in dict.fromkeys(pair for log in logs if log.setup for pair in log.setup.expected):
        by_item = {
            (log.trial.row, log.item): one.expected for log in logs for one in _comparisons([log], field, column)
        }
        labels = sorted(set(by_item.values()), key=lambda label: (len(label) * label.isdecimal(), label))
        are_numbers = all(re.fullmatch(r"[-\d.,]+", label) for label in labels)
        is_few = 1 < len(labels) <= _MOST_LABELS and max(map(len, labels)) <= _LONGEST_LABEL
        if is_few and (len(labels) < len(by_item) or not are_numbers):
            found.append(Labelling(field, column, labels))
    return found
