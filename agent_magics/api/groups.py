"""Classic AutoGen's group chat."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from agent_magics.api.agents import ConversableAgent
from agent_magics.api.alone import as_history
from agent_magics.api.session import ignore
from agent_magics.engine.agent import Agent, History
from agent_magics.engine.group import Group
from agent_magics.engine.speakers import check_method
from agent_magics.errors import UsageError


class GroupChat(Group):
    def __init__(
        self,
        agents: Sequence[Agent],
        messages: History | None = None,
        max_round: int = 10,
        admin_name: str | None = None,
        func_call_filter: bool = True,
        speaker_selection_method: str | Callable[..., Any] = "auto",
        max_retries_for_selecting_speaker: int = 2,
        allow_repeat_speaker: bool | Sequence[Agent] | None = None,
        allowed_or_disallowed_speaker_transitions: Mapping[Agent, Sequence[Agent]] | None = None,
        speaker_transitions_type: str | None = None,
        send_introductions: bool = False,
        select_speaker_message_template: str | None = None,
        select_speaker_prompt_template: str | None = None,
        **unsupported: Any,
    ) -> None:
        ignore("GroupChat", {"admin_name": admin_name, **unsupported})
        if not all(isinstance(agent, Agent) for agent in agents):
            raise UsageError("A GroupChat's agents must all be agents.")
        if not isinstance(max_round, int) or max_round < 1:
            raise UsageError(f"max_round must be a whole number from 1 up, not {max_round!r:.40}.")
        if not callable(speaker_selection_method):
            check_method(speaker_selection_method)
        super().__init__(agents)
        self.messages = messages if messages is not None else []
        self.max_round, self.func_call_filter, self.send_introductions = (
            max_round,
            func_call_filter,
            send_introductions,
        )
        self.speaker_selection_method = speaker_selection_method
        self.selection_tries = 1 + max_retries_for_selecting_speaker
        self.selection_system, self.selection_prompt = (select_speaker_message_template, select_speaker_prompt_template)
        self.allow_repeat_speaker = True if allow_repeat_speaker is None else allow_repeat_speaker
        if allowed_or_disallowed_speaker_transitions is not None:
            self.transitions = self._allowed(allowed_or_disallowed_speaker_transitions, speaker_transitions_type)

    def _allowed(self, graph: Mapping[Agent, Sequence[Agent]], kind: str | None) -> Mapping[Agent, Sequence[Agent]]:
        if str(kind).lower() not in ("allowed", "disallowed"):
            raise UsageError('With transitions, speaker_transitions_type must be "allowed" or "disallowed".')
        for agent in [*graph, *(target for targets in graph.values() for target in targets)]:
            if agent not in self.agents:
                raise UsageError(f"The transitions name {agent!r:.60}, which isn't one of the group's agents.")
        if str(kind).lower() == "allowed":
            return graph
        return {agent: [other for other in self.agents if other not in graph.get(agent, ())] for agent in self.agents}

    @property
    def messages(self) -> History:
        return self.state

    @messages.setter
    def messages(self, messages: History) -> None:
        self.state[:] = as_history(messages)

    @property
    def agent_names(self) -> list[str]:
        return [agent.name for agent in self.agents]

    def agent_by_name(self, name: str) -> Agent | None:
        return next((agent for agent in self.agents if agent.name == name), None)

    def next_agent(self, agent: Agent) -> Agent:
        return self.agents[(self.agents.index(agent) + 1) % len(self.agents) if agent in self.agents else 0]

    def reset(self) -> None:
        self.state.clear()


class GroupChatManager(ConversableAgent):
    def __init__(self, groupchat: GroupChat, name: str = "chat_manager", **options: Any) -> None:
        if not isinstance(groupchat, Group):
            raise UsageError("GroupChatManager needs a GroupChat: GroupChatManager(groupchat=GroupChat(agents=[...])).")
        super().__init__(name, **{"human_input_mode": "NEVER", "system_message": "", **options})
        self.group = self.groupchat = groupchat

    def reset(self) -> None:
        super().reset()
        self.groupchat.reset()
