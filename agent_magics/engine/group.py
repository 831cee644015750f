"""Groups and hubs: every message reaches every member."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from agent_magics.engine import prompts, speakers
from agent_magics.engine.agent import Agent, History
from agent_magics.engine.branches import Stateful
from agent_magics.engine.coding import pending_code
from agent_magics.engine.floor import Floor
from agent_magics.engine.run import ChatOver
from agent_magics.engine.stage import Stage
from agent_magics.engine.stopping import stop_kind
from agent_magics.errors import UsageError
from agent_magics.messages import Entry, Message
from agent_magics.models.prompt import Style


class Group(Stateful[History]):
    """Its state is all that was said in it."""

    def __init__(self, agents: Sequence[Agent]) -> None:
        self.agents = list(agents)
        self._state = []
        self.max_round = 10
        self.speaker_selection_method: str | Callable[..., Any] = "auto"
        self.transitions: Mapping[Agent, Sequence[Agent]] | None = None
        self.allow_repeat_speaker: bool | Sequence[Agent] = True
        self.send_introductions = False
        self.introduction: str | None = None
        self.func_call_filter = True
        self.selection_tries = 3
        self.selection_system: str | None = None
        self.selection_prompt: str | None = None
        self.is_hub = False
        self.in_parallel = False


class GroupFloor(Floor):
    def __init__(self, sender: Agent, recipient: Agent, most_messages: int | None) -> None:
        super().__init__(sender, recipient, most_messages)
        self.manager = recipient if recipient.group else sender
        assert self.manager.group
        self.group = self.manager.group
        self.members = list(self.group.agents)
        names = [member.name for member in self.members]
        if len(set(names)) < len(names) or len(names) < (1 if self.group.is_hub else 2):
            raise UsageError(f"A group needs two or more members, each with a name of its own, not {names}.")
        if any(member.group for member in self.members):
            raise UsageError("A group's manager can't be a member of a group. Name its agents instead.")
        self.guest = sender if self.manager is recipient else recipient
        """Whom the manager was introduced to: the opener, or whoever answers the manager's own opening."""
        self.everyone = list(dict.fromkeys([*self.members, self.guest, self.manager]))
        self.title = ", ".join(names)
        style: Style = "folded" if self.group.is_hub else "named"
        turn_limit = (most_messages or 0) // len(names)
        self.stage = Stage([*self.members], style, turn_limit, opener=sender)
        self._is_closing = False
        self._untested: History = []

    def partner_of(self, agent: Agent) -> Agent:
        return self.guest if agent is self.manager else self.manager

    def histories(self) -> list[History]:
        sides = [(self.history_of(agent), self.manager.state.histories[agent]) for agent in self.everyone[:-1]]
        return [self.group.state, *(history for both in sides for history in both)]

    def clear(self) -> None:
        super().clear()
        self.group.state.clear()
        for member in self.members:
            self.manager.state.forget(member)

    def history_of(self, agent: Agent) -> History:
        is_host = agent is self.manager and agent is self.sender
        return self.group.state if is_host else super().history_of(agent)

    def speaker_of(self, entry: dict[str, object]) -> Agent:
        return next((member for member in self.members if member.name == entry.get("name")), self.sender)

    def next_speakers(self, known: str | None = None) -> Sequence[Agent]:
        if known is None and (closer := self._stop_or_closer()):
            return [closer]
        self.check_length()
        if self.group.in_parallel:
            return self.members
        if known is not None and (speaker := self.speaker_of({"name": known})).name == known:
            return [speaker]
        if self.last_speaker is self.manager and not self.group.is_hub:
            return [self.guest]
        return [speakers.choose(self.group, self.manager, self.last_speaker)]

    def _stop_or_closer(self) -> Agent | None:
        """Ends the chat on a stop message, unless a member must run that message's code first."""
        if self._is_closing:
            raise ChatOver("stop_message")
        untested, self._untested = self._untested, []
        stops = (stop_kind(self.manager, entry, self.stage, is_first=len(self.group.state) == 1) for entry in untested)
        stop = next(filter(None, stops), None)
        if not stop:
            return None
        self._is_closing = True
        for member in self.members if stop == "words" else ():
            if member is not self.last_speaker and pending_code(member, None, self.history_of(member)[-1:])[0]:
                return member
        raise ChatOver("stop_message")

    def deliver(self, speaker: Agent, message: Message) -> None:
        message.recipient = "everyone"
        is_opening = self.posted == 0 and message.source == "opening"
        if speaker is not self.manager:
            self._tell(speaker, message, own=True)
        elif self.group.is_hub:
            self.announced += 1
        if is_opening and self.group.send_introductions and not self.group.state:
            text = self.group.introduction or prompts.INTRODUCTIONS.format(roles=speakers.roles(self.members))
            for member in self.members:
                self._tell(member, Message(self.manager.name, text, "auto"), own=False)
        if self.group.is_hub and not (message.content or message.tool_calls or message.tool_results):
            return
        self.group.state.append(Entry(message, own=False, in_group=True))
        self._untested.append(self.group.state[-1])
        is_host = speaker is self.manager and not self.group.is_hub
        for listener in dict.fromkeys([*self.members, self.guest] if is_host else self.members):
            if listener is not speaker:
                self._tell(listener, message, own=False)

    def _tell(self, member: Agent, message: Message, own: bool) -> None:
        self.history_of(member).append(Entry(message, own=own, in_group=not own))
        self.manager.state.histories[member].append(Entry(message, own=not own, in_group=not own))
