"""Chooses who speaks next in a group."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from agent_magics.engine import prompts
from agent_magics.engine.agent import Agent
from agent_magics.engine.doors.model import Call, ask_model
from agent_magics.engine.doors.person import ask_person, pick_at_random
from agent_magics.engine.run import ChatOver, here
from agent_magics.engine.stage import calls_in
from agent_magics.errors import UsageError, one_line
from agent_magics.events import EXIT, Question
from agent_magics.models.prompt import Request
from agent_magics.redaction import clean
from agent_magics.scripts import whole_word

if TYPE_CHECKING:
    from agent_magics.engine.group import Group

METHODS = ("auto", "round_robin", "random", "manual")
_MANUAL_TRIES = 2


def check_method(method: object) -> str:
    name = method.lower().replace("-", "_") if isinstance(method, str) else None
    if name not in METHODS:
        raise UsageError(f"A speaker is chosen by {', '.join(METHODS)} or a function, not by {method!r:.60}.")
    return name


def roles(members: Sequence[Agent]) -> str:
    described = {
        member.name: member.description or prompts.written_by_user(member.state.system_message) for member in members
    }
    return "\n".join(f"{name}: {one_line(text, 1000)}".rstrip(": ") for name, text in described.items())


def choose(group: Group, manager: Agent, last: Agent) -> Agent:
    method = group.speaker_selection_method
    if callable(method):
        method = here().run.call(method, last, group)
        if method is None:
            raise ChatOver("no_reply")
        if isinstance(method, Agent):
            if method not in group.agents:
                raise UsageError(f"The speaker function chose {method.name}, who isn't in the group.")
            return method
    method, candidates = check_method(method), _candidates(group, last)
    by_name = {candidate.name: candidate for candidate in candidates}
    name = None
    if len(candidates) > 1 and method == "auto":
        name = _by_model(group, manager, candidates)
    elif len(candidates) > 1 and method == "manual":
        name = _by_person(group, manager, list(by_name))
    elif len(candidates) > 1 and method == "random":
        name = pick_at_random(manager.name, list(by_name), group.state)
    if name is not None:
        return by_name[name]
    after = group.agents.index(last) + 1 if last in group.agents else 0
    return next(agent for agent in group.agents[after:] + group.agents[:after] if agent in candidates)


def _candidates(group: Group, last: Agent) -> list[Agent]:
    able = group.agents
    if group.func_call_filter and group.state and (calls := calls_in(group.state[-1])):
        able = [agent for agent in able if all(call.name in agent.function_map for call in calls)]
        able = able or [agent for agent in group.agents if agent.function_map] or group.agents
    repeat = group.allow_repeat_speaker
    if not (repeat if isinstance(repeat, bool) else last in repeat):
        able = [agent for agent in able if agent is not last] or able
    if group.transitions is None or last not in group.agents:
        return able
    if last not in group.transitions:
        raise ChatOver("no_reply")
    return [agent for agent in able if agent in group.transitions[last]] or able


def _by_model(group: Group, manager: Agent, candidates: Sequence[Agent]) -> str | None:
    if manager.llm_config is False:
        raise UsageError(
            "Choosing speakers automatically needs a model. "
            'Give the manager an llm_config, or use speaker_selection_method="round_robin".'
        )
    names = [candidate.name for candidate in candidates]

    def filled(template: str) -> str:
        listed = ", ".join(names)
        for key, value in (("{names}", listed), ("{agentlist}", listed), ("{roles}", roles(candidates))):
            template = template.replace(key, value)
        return clean(template)

    system = filled(group.selection_system or prompts.CHOOSE_SPEAKER)
    question = filled(group.selection_prompt or prompts.CHOOSE_NOW)
    written = clean("\n".join(filter(None, [group.selection_system, group.selection_prompt, *names])))
    for attempt in range(group.selection_tries):
        closing = (prompts.CHOICE_UNCLEAR if attempt else "") + question
        request = Request(system, group.state, None, "named", closing, choices=names)
        reply = ask_model(Call(manager, request, "speaker", written, window=group))
        if name := _only_mention(reply.content or "", names):
            return name
    return None


def _only_mention(text: str, names: Sequence[str]) -> str | None:
    for flags in (re.NOFLAG, re.I):
        mentioned, rest = [], text
        for name in sorted(names, key=len, reverse=True):  # "Senior writer" is no mention of "writer"
            spellings = re.escape(name).replace("_", r"(?:_| |\\_)")
            rest, count = re.subn(whole_word(spellings, name), " ", rest, flags=flags)
            mentioned += [name] * bool(count)
        if mentioned:
            return mentioned[0] if len(mentioned) == 1 else None
    return None


def _by_person(group: Group, manager: Agent, names: list[str]) -> str | None:
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    accepted = {name.casefold(): name for name in names} | numbered
    for _ in range(_MANUAL_TRIES):
        answer = ask_person(manager, Question(manager.name, "Who speaks next?", "Continue", tuple(names)), group.state)
        if answer is None:
            raise ChatOver("no_human")
        typed = answer.text.strip()
        if typed == EXIT:
            raise ChatOver("human_exit")
        if typed.casefold() in accepted or typed in ("", "q"):
            return accepted.get(typed.casefold())
        here().run.notice(f"{typed!r:.60} is none of {', '.join(names)}. Give a name or its number.")
    return None
