"""Groups and hubs: every message reaches every member."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from agent_magics.agents import prompts
from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.group import Manager, speaker_method
from agent_magics.agents.turns.code_step import pending_code
from agent_magics.agents.turns.stop_step import stop_kind
from agent_magics.agents.turns.turn import ChatRules
from agent_magics.chats import speaker_selection
from agent_magics.chats.chat import Chat
from agent_magics.chats.turn_order import PairOrder, TurnOrder
from agent_magics.core.chat_log import TRANSCRIPT, ChatSetup
from agent_magics.core.errors import UsageError
from agent_magics.core.history import History, HistoryItem
from agent_magics.core.messages import Message
from agent_magics.core.parts import Text
from agent_magics.models.prompt import Style
from agent_magics.runtime.context import ChatOver, RunContext


def turn_order_for(chat: Chat) -> TurnOrder:
    manager = next((agent for agent in (chat.recipient, chat.sender) if isinstance(agent, Manager)), None)
    return GroupOrder(chat, manager) if manager else PairOrder(chat)


class GroupOrder(TurnOrder):
    def __init__(self, chat: Chat, manager: Manager) -> None:
        self.manager, self.group = manager, manager.group
        vars(self.group).update(chat.group_settings)
        self.members = list(self.group.agents)
        names = [member.name for member in self.members]
        if len(set(names)) < len(names) or len(names) < (1 if self.group.is_hub else 2):
            raise UsageError(f"A group needs two or more members, each with a name of its own, not {names}.")
        if any(isinstance(member, Manager) for member in self.members):
            raise UsageError("A group's manager can't be a member of a group. Name its agents instead.")
        self.guest = chat.sender if manager is chat.recipient else chat.recipient
        """Whom the manager was introduced to: the opener, or whoever answers the manager's own opening."""
        turn_limit = (chat.most_messages or 0) // len(names)
        style: Style = "folded" if self.group.is_hub else "named"
        rules = ChatRules(self.members, style, turn_limit, self.histories, self.group.in_parallel)
        super().__init__(chat, ", ".join(names), list(dict.fromkeys([*self.members, self.guest, manager])), rules)
        self._is_closing = False
        self._untested: list[HistoryItem] = []
        """The latest round's messages, of which one may be a stop message."""
        self._unheard: list[tuple[BaseAgent, Message]] = []
        """What has been said in a parallel round that isn't complete."""

    @property
    def is_mid_round(self) -> bool:
        return bool(self._unheard)

    @property
    def is_closing(self) -> bool:
        return self._is_closing

    def partner_of(self, agent: BaseAgent) -> BaseAgent:
        return self.guest if agent is self.manager else self.manager

    def history_of(self, agent: BaseAgent) -> History:
        is_host = agent is self.manager and agent is self.chat.sender
        return self.group.state.transcript if is_host else super().history_of(agent)

    def histories(self) -> dict[str, History]:
        own = {agent.name: self.history_of(agent) for agent in reversed(self.everyone[:-1])}
        return {TRANSCRIPT: self.group.state.transcript, **own}

    def clear(self) -> None:
        super().clear()
        self.group.state.transcript.clear()
        for member in self.members:
            self.manager.state.forget(member)
        self.manager.state.texts.pop(self.group, None)

    def set_histories(self, memories: Mapping[str, Sequence[HistoryItem]]) -> None:
        super().set_histories(memories)
        for agent in self.everyone[:-1]:
            heard = [item.message for item in self.history_of(agent).items if not item.message.aside]
            self.manager.state.histories[agent].replace(_as_managers(one, one.slot == agent.name) for one in heard)

    def audience_of(self, speaker: BaseAgent) -> str:
        return "everyone"

    def speaker_of(self, message: Message) -> BaseAgent:
        named = (agent for agent in self.everyone if agent.name == message.slot)
        return self.chat.sender if message.source == "opening" and not self.group.is_hub else next(named, self.guest)

    def _last_speaker_in(self, item: HistoryItem) -> BaseAgent:
        return next((member for member in self.members if member.name == item.message.slot), self.chat.sender)

    def setup(self) -> ChatSetup:
        group, method = self.group, self.group.speaker_selection_method
        return ChatSetup(
            "hub" if group.is_hub else "group",
            self.chat.sender.name,
            self.chat.recipient.name,
            tuple(member.name for member in self.members),
            in_parallel=group.in_parallel,
            speaker_method="function" if callable(method) else speaker_method(method),
        )

    def next_speakers(self, context: RunContext) -> Sequence[BaseAgent]:
        if self._unheard:
            return [member for member in self.members if all(member is not speaker for speaker, _ in self._unheard)]
        self._check_ending()
        if closer := self._stop_or_closer():
            return [closer]
        self._check_length()
        if self.group.in_parallel:
            return self.members
        if self.expected_speaker:
            return [self.expected_speaker]
        if self.last_speaker is self.manager and not self.group.is_hub:
            return [self.guest]
        chosen = speaker_selection.choose(context, self.manager, self.last_speaker)
        if chosen is not self.last_speaker and self.active_agent_in(chosen) is self.active_agent_in(self.last_speaker):
            chosen = speaker_selection.choose(context, self.manager, chosen)  # it holds two places, and has just spoken
        return [chosen]

    def _stop_or_closer(self) -> BaseAgent | None:
        """Ends the chat on a stop message, unless a member must run that message's code first."""
        is_first = len(self.transcript()) == 1
        stop = next(filter(None, (stop_kind(self.manager, one, self.rules, is_first) for one in self._untested)), None)
        if not stop:
            return None
        self._is_closing = True
        for member in self.members if stop == "words" else ():
            latest = self.history_of(member).items[-1:]
            if member is not self.last_speaker and pending_code(member, None, latest)[0]:
                return member
        raise ChatOver("stop_message")

    def _deliver(self, speaker: BaseAgent, message: Message) -> None:
        self._unheard.append((speaker, message))
        is_parallel = self.group.in_parallel and speaker is not self.manager and not message.ends_chat
        if not is_parallel or len(self._unheard) == len(self.members):
            self.close()

    def close(self) -> None:
        said, self._unheard, self._untested = self._unheard, [], []
        for speaker, message in said:
            self._broadcast(speaker, message)

    def _broadcast(self, speaker: BaseAgent, message: Message) -> None:
        group, transcript = self.group, self.group.state.transcript
        if speaker is not self.manager:
            self._tell(speaker, message, own=True)
        elif group.is_hub:
            self._announced += 1
        if self.posted == 0 and message.source == "opening" and group.send_introductions and not transcript.items:
            roles = speaker_selection.roles(self.members)
            text = (
                Text(group.introduction)
                if group.introduction
                else Text(prompts.INTRODUCTIONS.format(roles=roles), roles)
            )
            introduction = Message(self.manager.name, source="auto", parts=(text,))
            for member in self.members:
                self._tell(member, introduction, own=False)
        if group.is_hub and not (message.content or message.pictures or message.tool_calls or message.tool_results):
            return
        transcript.append(item := HistoryItem.of(message, own=False, in_group=True))
        self._untested.append(item)
        is_host = speaker is self.manager and not group.is_hub
        for listener in dict.fromkeys([*self.members, self.guest] if is_host else self.members):
            if listener is not speaker:
                self._tell(listener, message, own=speaker in self.rules.team and self._is_its(listener, message))

    def _is_its(self, member: BaseAgent, message: Message) -> bool:
        """Whether the message is from the member's active agent. After a handoff, one agent may fill two slots."""
        return self.active_agent_in(member).name == message.name

    def _tell(self, member: BaseAgent, message: Message, own: bool) -> None:
        self.history_of(member).append(HistoryItem.of(message, own=own, in_group=not own))
        self.manager.state.histories[member].append(_as_managers(message, own))


def _as_managers(message: Message, is_members_own: bool) -> HistoryItem:
    """In the manager's history with a member, all that the manager passed on counts as the manager's own."""
    return HistoryItem.of(message, own=not is_members_own, in_group=not is_members_own)
