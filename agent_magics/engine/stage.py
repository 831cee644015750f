"""What the steps of a turn work with."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from agent_magics import limits
from agent_magics.engine.agent import Agent, History
from agent_magics.engine.run import here
from agent_magics.errors import UsageError
from agent_magics.messages import Entry, Message, Source, ToolCall, ToolResult, message_of
from agent_magics.models.prompt import Style
from agent_magics.redaction import clean


@dataclass(frozen=True)
class Stage:
    """What holds for every turn of one chat."""

    members: Sequence[Agent] = ()
    style: Style = "pair"
    turn_limit: int = 0
    opener: Agent | None = None

    @property
    def stop_phrases(self) -> list[str]:
        return [phrase for member in self.members for phrase in member.stop_phrases]

    def fingerprints(self) -> dict[str, str]:
        workspaces = (member.state.workspace for member in self.members if member.code)
        return {name: mark for space in workspaces if space for name, mark in space.fingerprints.items()}


@dataclass
class Turn:
    agent: Agent
    partner: Agent | None
    history: History
    stage: Stage
    skips_gate: bool = False
    again: bool = False
    """Whether its message is being drawn again, past the cache."""
    approval: Literal["person", "warned", "ahead", "recorded", None] = None
    is_last: bool = False
    """Whether it only runs the code of a stop message."""
    steps: Sequence[Any] | None = None
    """In place of the agent's own."""

    @property
    def received(self) -> dict[str, Any]:
        return self.history[-1] if self.history else {"content": ""}

    @property
    def is_under_way(self) -> bool:
        """Whether the agent broke off in the middle of its own work with tools."""
        message = message_of(self.received)
        return bool(message and message.aside)

    def set_aside(self, message: Message) -> None:
        message.aside = True
        self.history.append(Entry(message, own=True, in_group=self.stage.style != "pair"))
        here().say(message)


def text_of(content: Any) -> str | None:
    if isinstance(content, list):
        if not all(isinstance(part, Mapping) and isinstance(part.get("text"), str) for part in content):
            raise UsageError("Only text messages are supported, not images or sound. Describe it in words.")
        content = "\n".join(part["text"] for part in content)
    if content is None:
        return None
    limits.check_message(text := str(content))
    return clean(text)


def calls_in(entry: Mapping[str, Any]) -> tuple[ToolCall, ...]:
    return tuple(
        ToolCall(str(call.get("id", "")), call["function"]["name"], call["function"].get("arguments") or "")
        for call in entry.get("tool_calls") or ()
    )


def as_message(name: str, given: Any, source: Source) -> Message:
    """Users give a message as text, or as classic AutoGen's dict."""
    if not isinstance(given, Mapping):
        return Message(name, text_of(given), source)
    if "content" not in given and not given.get("tool_calls"):
        raise UsageError('A message given as a dict needs "content" or "tool_calls".')
    results = tuple(
        ToolResult(str(result.get("tool_call_id")), "", text_of(result.get("content")) or "")
        for result in given.get("tool_responses") or ()
    )
    return Message(
        str(given.get("name") or name),
        text_of(given.get("content")),
        "tool" if given.get("role") == "tool" else source,
        tool_calls=calls_in(given),
        tool_results=results,
    )
