"""Who speaks next, and who hears it. This is all that tells a pair from a group or a hub."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from agent_magics.engine.agent import Agent, History
from agent_magics.engine.run import ChatOver
from agent_magics.engine.stage import Stage
from agent_magics.errors import UsageError
from agent_magics.messages import Entry, Message, message_of


class Floor(ABC):
    stage: Stage
    title: str
    everyone: Sequence[Agent]

    def __init__(self, sender: Agent, recipient: Agent, most_messages: int | None) -> None:
        self.sender, self.recipient = sender, recipient
        self.most_messages = math.inf if most_messages is None else most_messages
        self.last_speaker = sender
        self.posted = 0
        self.announced = 0
        """Of those posted, how many were a hub's announcements, which are part of no round."""

    @abstractmethod
    def partner_of(self, agent: Agent) -> Agent:
        """Under whose name the agent keeps this chat's history."""

    @abstractmethod
    def next_speakers(self, known: str | None = None) -> Sequence[Agent]:
        """Several speak at once, unheard by each other. In a fork, the name may be known already."""

    @abstractmethod
    def deliver(self, speaker: Agent, message: Message) -> None: ...

    def history_of(self, agent: Agent) -> History:
        return agent.state.histories[self.partner_of(agent)]

    def histories(self) -> list[History]:
        """Every list that this chat adds to; the first has every message."""
        return [self.history_of(agent) for agent in self.everyone]

    def check_has_past(self) -> None:
        if not self.histories()[0]:
            raise UsageError("These agents have said nothing to each other yet. Start a chat without --continue.")

    def clear(self) -> None:
        for agent in self.everyone:
            agent.state.forget(self.partner_of(agent))

    def post(self, speaker: Agent, message: Message) -> None:
        self.deliver(speaker, message)
        self.last_speaker = speaker
        self.posted += 1

    def turns_taken(self) -> int:
        return math.ceil((self.posted - self.announced) / len(self.stage.members))

    def check_length(self) -> None:
        if self.posted >= self.most_messages:
            raise ChatOver("max_turns")

    def resume(self) -> None:
        """Finds who spoke last, to go on without a new opening message."""
        self.check_has_past()
        said = [entry for entry in self.histories()[0] if not _is_aside(entry)]
        self.last_speaker = self.speaker_of(said[-1])

    @abstractmethod
    def speaker_of(self, entry: dict[str, object]) -> Agent: ...


def _is_aside(entry: dict[str, object]) -> bool:
    message = message_of(entry)
    return bool(message and message.aside)


class Pair(Floor):
    def __init__(self, sender: Agent, recipient: Agent, most_messages: int | None) -> None:
        if sender is recipient:
            raise UsageError(f"{sender.name} can't chat with itself. Name two different agents.")
        super().__init__(sender, recipient, most_messages)
        self.everyone = sender, recipient
        self.title = f"{sender.name} → {recipient.name}"
        self.stage = Stage(self.everyone, "pair", (most_messages or 0) // 2, opener=sender)

    def partner_of(self, agent: Agent) -> Agent:
        return self.recipient if agent is self.sender else self.sender

    def next_speakers(self, known: str | None = None) -> Sequence[Agent]:
        self.check_length()
        return [self.partner_of(self.last_speaker)]

    def deliver(self, speaker: Agent, message: Message) -> None:
        listener = self.partner_of(speaker)
        message.recipient = listener.name
        self.history_of(speaker).append(Entry(message, own=True))
        self.history_of(listener).append(Entry(message, own=False))

    def speaker_of(self, entry: dict[str, object]) -> Agent:
        message = message_of(entry)
        if message and (message.tool_calls or message.source == "tool"):  # their role is the same on both sides
            return self.sender if message.name == self.sender.name else self.recipient
        return self.sender if entry.get("role") == "assistant" else self.recipient
