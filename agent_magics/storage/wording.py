"""What the engine made of each reply in a recording, for a replay to make the same of it."""

from __future__ import annotations

import functools
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal

from agent_magics.core.chat_log import ChatLog
from agent_magics.core.parts import ToolCall


class Wording:
    def __init__(self, logs: Sequence[ChatLog]) -> None:
        self.tool_results: dict[ToolCall, set[str]] = defaultdict(set)
        # These are by the text of the message that they came from.
        self.last_summaries: dict[str, set[str]] = defaultdict(set)
        self.fields: dict[str, dict[str, Any]] = {}
        self.code_outcomes: dict[str, set[Literal["ran", "refused", "missed"]]] = defaultdict(set)
        self._calls: dict[str, ToolCall] = {}
        self._logs = logs
        self.has_text_fingerprint = functools.cache(self._has_text_fingerprint)
        for log in logs:
            self._add(log, {id(call_record.outcome) for call_record in log.call_records})

    @functools.cached_property
    def _last_queries(self) -> list[tuple[str, bool]]:
        """Of each agent in each chat, with whether it is of format 1."""
        last = {
            (log.id, one.agent, one.kind): one for log in self._logs for one in log.call_records if one.query.is_whole
        }
        return [(one.query.text(), one.options is None) for one in last.values()]

    def holds(self, text: str, *, in_format_1: bool = False) -> bool:
        """Whether a message or a system message holds it."""
        written = json.dumps(text, ensure_ascii=False)[1:-1]
        return any(written in query for query, is_first in self._last_queries if is_first or not in_format_1)

    def _has_text_fingerprint(self, name: str) -> bool:
        pattern = re.compile(re.escape(json.dumps(name, ensure_ascii=False)) + r':"[0-9a-f]{16}"')
        return any(pattern.search(query) for query, _ in self._last_queries)

    def _add(self, log: ChatLog, outcomes: set[int]) -> None:
        for item in log.items:
            if isinstance(item, ChatLog):
                self._add(item, outcomes)
                continue
            self._calls |= {call.id: call for call in item.tool_calls}
            for result in item.tool_results:
                if call := self._calls.get(result.call_id):
                    self.tool_results[call].add(result.content)
            if item.metadata:
                self.fields[item.content or ""] = item.metadata
        said = log.own_messages
        for message, answer in pairwise(said):
            if answer.code:
                self.code_outcomes[message.content or ""].add("ran" if id(answer.code) in outcomes else "refused")
            elif answer.source == "auto":
                self.code_outcomes[message.content or ""].add("missed")
        if said and log.stop_reason == "stop_message":
            self.code_outcomes[said[-1].content or ""].add("missed")
        if said and isinstance(log.summary, str):
            self.last_summaries[said[-1].content or ""].add(log.summary)
