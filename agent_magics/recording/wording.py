"""What the engine made of each reply in a recording, for a replay to make the same of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal

from agent_magics.chat_log import ChatLog
from agent_magics.parts import ToolCall


class Wording:
    def __init__(self, logs: Sequence[ChatLog]) -> None:
        self.tool_results: dict[ToolCall, set[str]] = defaultdict(set)
        # These are by the text of the message that they came from.
        self.last_summaries: dict[str, set[str]] = defaultdict(set)
        self.fields: dict[str, dict[str, Any]] = {}
        self.code_outcomes: dict[str, set[Literal["ran", "refused", "missed"]]] = defaultdict(set)
        self._calls: dict[str, ToolCall] = {}
        for log in logs:
            self._add(log, {id(exchange.outcome) for exchange in log.exchanges})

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
