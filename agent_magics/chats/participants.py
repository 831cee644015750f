"""Finds today's agents for a stored chat, which knows them only by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.group import Group, Manager
from agent_magics.agents.teams import run_code_for
from agent_magics.chats.chat import Chat, Summary
from agent_magics.core.chat_log import ChatLog, ChatSetup
from agent_magics.core.errors import UsageError
from agent_magics.core.events import YOU


def chat_like(log: ChatLog, agents: Sequence[BaseAgent], notice: Callable[[str], None]) -> Chat:
    """The chat that the log is of. The person, and a manager that a magic supplied, are supplied again."""
    setup = log.setup
    if setup is None:
        what = "These are another library's calls" if log.is_chat else f"This is one reply of {log.title}"
        raise UsageError(f"{what}, and no chat that could go on. Fork a chat of this package's agents.")
    found = {name: _named(name, agents) for name in setup.members if name != YOU or _namesakes(name, agents)}
    if YOU in setup.members and YOU not in found:
        found[YOU] = _person_for(list(found.values()))
    if setup.kind != "pair":
        name = setup.sender if setup.kind == "hub" or setup.recipient in found else setup.recipient
        found[name] = _manager(name, setup, [found[member] for member in setup.members], agents, notice)
    sender, recipient = (found.get(name) or _named(name, agents) for name in (setup.sender, setup.recipient))
    first = next(iter(log.own_messages), None)
    return Chat(
        sender,
        recipient,
        first if first and first.source == "opening" else "resume",
        setup.most_messages,
        setup.user_set_length,
        setup.length_is_cap,
        summary=_summary(setup, notice),
        item=log.item,
    )


def _namesakes(name: str, agents: Sequence[BaseAgent]) -> list[BaseAgent]:
    return [agent for agent in dict.fromkeys(agents) if agent.name == name]


def _named(name: str, agents: Sequence[BaseAgent]) -> BaseAgent:
    found = _namesakes(name, agents)
    if len(found) != 1:
        problem = f"there are {len(found)}" if found else "there is none"
        raise UsageError(
            f"The chat needs an agent named {name!r:.60}, and {problem}. "
            "Define it with %%agent, or pass the chat's agents as agents=[...]."
        )
    return found[0]


def _person_for(partners: Sequence[BaseAgent]) -> BaseAgent:
    person = BaseAgent(YOU)
    person.human_input_mode = "ALWAYS"
    for partner in partners[:1]:
        run_code_for(person, partner)
    return person


def _manager(
    name: str, setup: ChatSetup, members: list[BaseAgent], agents: Sequence[BaseAgent], notice: Callable[[str], None]
) -> BaseAgent:
    for agent in _namesakes(name, agents):
        if isinstance(agent, Manager) and agent.group.agents == members:
            return agent
    model = next(filter(None, (member.model_settings() for member in members)), None)
    manager = Manager(name, model=model and model.for_chairing())
    manager.group = group = Group(members)
    group.is_hub, group.in_parallel = setup.kind == "hub", setup.in_parallel
    group.speaker_selection_method = "round_robin" if setup.speaker_method == "function" else setup.speaker_method
    if setup.speaker_method == "function":
        notice("A recording doesn't hold the function that chose the speakers, so here they take turns.")
    return manager


def _summary(setup: ChatSetup, notice: Callable[[str], None]) -> Summary:
    if setup.summary_method == "function":
        notice("A recording doesn't hold the function that wrote the summary, so the last message stands in for it.")
    if setup.summary_method == "reflect":
        return Summary("reflect", {"summary_prompt": setup.summary_prompt})
    return Summary("none" if setup.summary_method == "none" else "last")
