"""A chat's summary."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from agent_magics.engine import earlier_wording, prompts
from agent_magics.engine.agent import Agent
from agent_magics.engine.doors.model import Call, ask_model
from agent_magics.engine.run import here
from agent_magics.errors import AgentMagicsError
from agent_magics.messages import message_of, without_stop_word
from agent_magics.models.prompt import Request
from agent_magics.redaction import clean


@dataclass(frozen=True)
class Summary:
    method: Literal["last", "reflect", "none"] | Callable[..., Any] = "last"
    arguments: Mapping[str, Any] = field(default_factory=dict)


def last_words(history: list[dict[str, Any]]) -> str:
    said = (entry for entry in reversed(history) if not ((message := message_of(entry)) and message.aside))
    text = next((str(entry.get("content") or "") for entry in said), "")
    return earlier_wording.summary(text, without_stop_word(text))


def summarise(summary: Summary, sender: Agent, recipient: Agent, last: str, again: bool) -> Any:
    if callable(summary.method):
        return here().run.call(summary.method, sender, recipient, dict(summary.arguments))
    if summary.method != "reflect":
        return last if summary.method == "last" else ""
    author = recipient if recipient.llm_config is not False else sender
    if author.llm_config is False:
        why = "Neither agent has a model."
    else:
        written = clean(summary.arguments.get("summary_prompt") or "")
        history = (sender if sender.group else recipient).history_for_summary(sender)
        request = Request("", history, None, "named", written or prompts.SUMMARISE)
        try:
            if text := ask_model(Call(author, request, "summary", written, again=again)).content:
                return text
            why = "The model said nothing."
        except AgentMagicsError as error:
            why = str(error)
    here().run.notice(f"The summary by reflection failed, so the last message stands in for it. {why}")
    return last
