"""Who takes part in a magic's chat: the agents named, and the person or manager that the magic supplies."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from agent_magics.api.agents import ConversableAgent
from agent_magics.api.groups import GroupChat, GroupChatManager
from agent_magics.engine.agent import Agent
from agent_magics.engine.conversation import Chat, floor_for
from agent_magics.engine.floor import Floor
from agent_magics.engine.speakers import METHODS
from agent_magics.errors import UsageError, suggestion
from agent_magics.events import YOU
from agent_magics.magics import values
from agent_magics.magics.agents import find_agent

# Kept, since `--continue` needs the same partner as before.
_people: dict[Agent, ConversableAgent] = {}
_managers: dict[tuple[bool, frozenset[Agent]], GroupChatManager] = {}


@dataclass
class Cast:
    sender: Agent
    recipient: Agent
    members: Sequence[Agent]
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def manager(self) -> Agent | None:
        return next((agent for agent in (self.recipient, self.sender) if agent.group), None)

    def floor(self) -> Floor:
        return floor_for(Chat(self.sender, self.recipient, "resume", group_settings=self.settings))

    @property
    def has_person(self) -> bool:
        chooses = self.settings.get("speaker_selection_method") == "manual"
        return chooses or any(member.human_input_mode == "ALWAYS" for member in self.members)


def function_or_word(text: str, words: Sequence[str], flag: str, takes: str) -> Any:
    if text.lower().replace("_", "-") in words:
        return text.lower().replace("_", "-")
    if text.partition(".")[0] not in values.namespace():
        hint = suggestion(text, [*words, *values.visible_names()])
        raise UsageError(f"{flag} is {', '.join(words)} or a function's name, not {text!r:.60}.{hint}")
    return function_named(text, flag, takes)


def function_named(name: str, flag: str, takes: str) -> Any:
    function = values.variable(name, flag, "function")
    if not callable(function):
        raise UsageError(f"{flag} needs a function, and {name} is a {type(function).__name__}.")
    try:
        inspect.signature(function).bind(*takes.split(","))
    except (TypeError, ValueError):
        raise UsageError(f"{flag} calls its function as {name}({takes}). Give it those parameters.") from None
    return function


def _named(options: SimpleNamespace, usage: str) -> list[Agent]:
    agents = [find_agent(name.strip(",")) for name in options.names if name.strip(",")]
    if not agents:
        raise UsageError(f"Name the agents, as in: {usage}")
    if len(set(agents)) < len(agents):
        raise UsageError("An agent is named twice. Define a second one with %%agent.")
    return agents


def for_chat(options: SimpleNamespace) -> Cast:
    agents = _named(options, "%%initiate_chat critic poet")
    if len(agents) > 2:
        method = function_or_word(
            options.speaker or "round-robin",
            [name.replace("_", "-") for name in METHODS],
            "--speaker",
            "last_speaker, group",
        )
        return Cast(
            agents[0], _manager(agents, is_hub=False), agents, {"agents": agents, "speaker_selection_method": method}
        )
    if options.speaker:
        raise UsageError("--speaker is for groups. Name three or more agents, or drop it.")
    sender, recipient = agents if len(agents) == 2 else (_person_for(agents[0]), agents[0])
    return Cast(sender, recipient, recipient.group.agents if recipient.group else [sender, recipient])


def for_hub(options: SimpleNamespace) -> Cast:
    agents = _named(options, "%%msghub ann bob cy")
    if any(agent.group for agent in agents):
        raise UsageError("A group's manager can't be in a hub. Name its agents instead.")
    host = _manager(agents, is_hub=True)
    group = {
        "agents": agents,
        "speaker_selection_method": "round_robin",
        "is_hub": True,
        "in_parallel": options.parallel,
    }
    return Cast(host, agents[0], agents, group)


def _person_for(partner: Agent) -> Agent:
    if partner not in _people:
        _people[partner] = ConversableAgent(YOU, "", human_input_mode="ALWAYS")
    _people[partner].code = partner.code
    return _people[partner]


def _manager(members: list[Agent], is_hub: bool) -> GroupChatManager:
    key = is_hub, frozenset(members)
    if key not in _managers:
        _managers[key] = GroupChatManager(GroupChat(members), "host" if is_hub else "chat_manager")
    # It chooses speakers and summarises with the first member's model.
    config = next((member.llm_config for member in members if member.llm_config is not False), {})
    own = ("tools", "response_format", "max_tokens")
    _managers[key].llm_config = {name: copy.copy(value) for name, value in config.items() if name not in own}
    return _managers[key]
