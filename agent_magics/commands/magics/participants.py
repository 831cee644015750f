"""Who takes part in a magic's chat: the agents named, and the person or manager that the magic supplies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.group import SPEAKER_METHODS, Manager, group_of
from agent_magics.agents.teams import run_code_for, team_of
from agent_magics.api.session import the_session
from agent_magics.commands.magics import values
from agent_magics.commands.magics.agents import find_agent
from agent_magics.compat.autogen.agents import ConversableAgent
from agent_magics.compat.autogen.groups import GroupChat, GroupChatManager
from agent_magics.core.errors import UsageError
from agent_magics.core.events import YOU
from agent_magics.models.config import ModelSettings
from agent_magics.runtime.oversight import Oversight


@dataclass
class Participants:
    sender: BaseAgent
    recipient: BaseAgent
    members: Sequence[BaseAgent]
    group_settings: dict[str, Any] = field(default_factory=dict)

    @property
    def has_own_manager(self) -> bool:
        """Whether one of the agents named is a manager that was made in Python."""
        return not self.group_settings and any(isinstance(one, Manager) for one in (self.recipient, self.sender))

    @property
    def is_hub(self) -> bool:
        return bool(self.group_settings.get("is_hub"))

    @property
    def has_person(self) -> bool:
        chooses = self.group_settings.get("speaker_selection_method") == "manual"
        return chooses or any(member.human_input_mode == "ALWAYS" for member in self.members)

    @property
    def asks_approval(self) -> bool:
        return any(agent.oversight.confirmed for agent in (*self.members, *team_of(self.members)))

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]


def _named(options: SimpleNamespace, usage: str) -> list[BaseAgent]:
    agents = [find_agent(name.strip(",")) for name in options.names if name.strip(",")]
    if not agents:
        raise UsageError(f"Name the agents, as in: {usage}")
    if len(set(agents)) < len(agents):
        raise UsageError("An agent is named twice. Define a second one with %%agent.")
    return agents


def for_chat(options: SimpleNamespace) -> Participants:
    agents = _named(options, "%%initiate_chat critic poet")
    if len(agents) > 2:
        words = [name.replace("_", "-") for name in SPEAKER_METHODS]
        method = values.function_or_word(options.speaker or "round-robin", words, "--speaker", "last_speaker, group")
        settings = {"agents": agents, "speaker_selection_method": method}
        return Participants(agents[0], _manager(agents, is_hub=False), agents, settings)
    if options.speaker:
        raise UsageError("--speaker is for groups. Name three or more agents, or drop it.")
    sender, recipient = agents if len(agents) == 2 else (_person_for(agents[0]), agents[0])
    return Participants(sender, recipient, group.agents if (group := group_of(recipient)) else [sender, recipient])


def for_hub(options: SimpleNamespace) -> Participants:
    agents = _named(options, "%%msghub ann bob cy")
    if any(isinstance(agent, Manager) for agent in agents):
        raise UsageError("A group's manager can't be in a hub. Name its agents instead.")
    settings = {
        "agents": agents,
        "speaker_selection_method": "round_robin",
        "is_hub": True,
        "in_parallel": options.parallel,
    }
    return Participants(_manager(agents, is_hub=True), agents[0], agents, settings)


def _person_for(partner: BaseAgent) -> BaseAgent:
    supplied = the_session().supplied_agents
    if partner not in supplied:
        supplied[partner] = ConversableAgent(YOU, "", human_input_mode="ALWAYS")
    person: BaseAgent = supplied[partner]
    run_code_for(person, partner)
    return person


def _manager(members: list[BaseAgent], is_hub: bool) -> GroupChatManager:
    """The group's manager. It uses the first member's model, behind that member's input guards."""
    supplied, key = the_session().supplied_agents, (is_hub, frozenset(members))
    if key not in supplied:
        supplied[key] = GroupChatManager(GroupChat(members), "host" if is_hub else "chat_manager")
    manager: GroupChatManager = supplied[key]
    lender = next((member for member in members if member.model_settings()), members[0])
    manager.llm_config = (lender.model_settings() or ModelSettings()).for_chairing().as_llm_config()
    manager.oversight = Oversight(input_guards=lender.oversight.input_guards)
    return manager
