"""Who speaks next, and who hears it. This is all that tells a pair from a group or a hub."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.teams import active_agent_in
from agent_magics.agents.turns.stop_step import StallWatch
from agent_magics.agents.turns.turn import ChatRules
from agent_magics.chats.chat import Chat
from agent_magics.core.chat_log import ChatSetup, StopReason
from agent_magics.core.errors import UsageError
from agent_magics.core.history import History, HistoryItem
from agent_magics.core.messages import Message
from agent_magics.runtime.context import ChatOver, RunContext


class TurnOrder(ABC):
    def __init__(self, chat: Chat, title: str, everyone: Sequence[BaseAgent], rules: ChatRules) -> None:
        self.chat, self.title, self.everyone, self.rules = chat, title, everyone, rules
        self.participants = list(dict.fromkeys([*everyone, *rules.team]))
        """Everyone, and those to whom the chat may be handed."""
        self.last_speaker = chat.sender
        self.expected_speaker: BaseAgent | None = None
        """Who has been chosen to speak next already, in an earlier run."""
        self.posted = 0
        self._announced = 0
        """How many of the posted messages were a hub's announcements, which are part of no round."""
        self._stall = StallWatch(len(rules.members))
        self._ending: StopReason | None = None

    @abstractmethod
    def partner_of(self, agent: BaseAgent) -> BaseAgent:
        """The partner under which the agent keeps this chat's history."""

    @abstractmethod
    def histories(self) -> dict[str, History]:
        """The histories that this chat's agents read, by their owners' names. The first has every message."""

    @abstractmethod
    def next_speakers(self, context: RunContext) -> Sequence[BaseAgent]:
        """The agents who speak next, at once and unheard by each other. Raises ChatOver if nobody does."""

    @abstractmethod
    def audience_of(self, speaker: BaseAgent) -> str: ...

    @abstractmethod
    def speaker_of(self, message: Message) -> BaseAgent:
        """The speaker of a message that is being restored from an earlier run."""

    @abstractmethod
    def _deliver(self, speaker: BaseAgent, message: Message) -> None: ...

    @abstractmethod
    def _last_speaker_in(self, item: HistoryItem) -> BaseAgent: ...

    @abstractmethod
    def setup(self) -> ChatSetup: ...

    @property
    def is_mid_round(self) -> bool:
        """Whether some of those who speak at once have spoken, and others haven't."""
        return False

    @property
    def is_closing(self) -> bool:
        """Whether the next message only reports on the code of a stop message."""
        return False

    def history_of(self, agent: BaseAgent) -> History:
        return agent.state.histories[self.partner_of(agent)]

    def active_agent_in(self, slot: BaseAgent) -> BaseAgent:
        """Who speaks in that member's place."""
        return active_agent_in(slot, self.history_of(slot).items, self.rules.team)

    def transcript(self) -> Sequence[HistoryItem]:
        return next(iter(self.histories().values())).items

    def clear(self) -> None:
        for agent in self.everyone:
            agent.state.forget(self.partner_of(agent))

    def set_histories(self, memories: Mapping[str, Sequence[HistoryItem]]) -> None:
        for owner, history in self.histories().items():
            history.replace(memories.get(owner, ()))

    def check_has_past(self) -> None:
        if not self.transcript():
            raise UsageError("These agents have said nothing to each other yet. Start a chat without --continue.")

    def find_last_speaker(self) -> None:
        """Finds who spoke last, so that the chat can go on without a new opening message."""
        if last := next((item for item in reversed(self.transcript()) if not item.message.aside), None):
            self.last_speaker = self._last_speaker_in(last)

    def post(self, speaker: BaseAgent, message: Message, *, with_person: bool = False) -> None:
        if not self.is_mid_round:
            self._ending = None
        self._deliver(speaker, message)
        self.last_speaker, self.expected_speaker = speaker, None
        self.posted += 1
        is_stalled = self._stall.sees_stall(message, with_person)
        is_waste = self.chat.length_is_cap and self._stall.has_asked_model
        if message.ends_chat:
            self._ending = "stop_message"
        elif is_stalled and (is_waste or not self.chat.user_set_length):
            self._ending = self._ending or "stalled"

    def close(self) -> None:  # noqa: B027
        """Called at the end of the chat, however that came."""

    def turns_taken(self) -> int:
        return math.ceil((self.posted - self._announced) / len(self.rules.members))

    def _check_ending(self) -> None:
        if self._ending:
            raise ChatOver(self._ending)

    def _check_length(self) -> None:
        if self.chat.most_messages is not None and self.posted >= self.chat.most_messages:
            raise ChatOver("max_turns")


class PairOrder(TurnOrder):
    def __init__(self, chat: Chat) -> None:
        sender, recipient = pair = chat.sender, chat.recipient
        if sender is recipient:
            raise UsageError(f"{sender.name} can't chat with itself. Name two different agents.")
        rules = ChatRules(
            pair, "pair", (chat.most_messages or 0) // 2, self.histories, ends_in_silence=chat.has_default_length
        )
        super().__init__(chat, f"{sender.name} → {recipient.name}", pair, rules)

    def partner_of(self, agent: BaseAgent) -> BaseAgent:
        return self.chat.recipient if agent is self.chat.sender else self.chat.sender

    def histories(self) -> dict[str, History]:
        sender, recipient = self.everyone
        second = f"{recipient.name} (2)" if recipient.name == sender.name else recipient.name
        return {sender.name: self.history_of(sender), second: self.history_of(recipient)}

    def next_speakers(self, context: RunContext) -> Sequence[BaseAgent]:
        self._check_ending()
        self._check_length()
        return [self.partner_of(self.last_speaker)]

    def audience_of(self, speaker: BaseAgent) -> str:
        return self.active_agent_in(self.partner_of(speaker)).name

    def speaker_of(self, message: Message) -> BaseAgent:
        name = message.slot if message.aside else None
        fitting = [one for one in self.everyone if one.name == name or self.audience_of(one) == message.recipient]
        if len(fitting) == 1:
            return fitting[0]
        return self.chat.sender if message.source == "opening" else self.partner_of(self.last_speaker)

    def _deliver(self, speaker: BaseAgent, message: Message) -> None:
        self.history_of(speaker).append(HistoryItem.of(message, own=True))
        self.history_of(self.partner_of(speaker)).append(HistoryItem.of(message, own=False))

    def _last_speaker_in(self, item: HistoryItem) -> BaseAgent:
        sender, recipient = self.everyone
        is_tool_work = item.message.tool_calls or item.role == "tool"  # their role is the same on both sides
        is_senders = (
            item.message.slot == sender.name if is_tool_work and item.message.name else item.role == "assistant"
        )
        return sender if is_senders else recipient

    def setup(self) -> ChatSetup:
        sender, recipient = (agent.name for agent in self.everyone)
        return ChatSetup("pair", sender, recipient, (sender, recipient))
