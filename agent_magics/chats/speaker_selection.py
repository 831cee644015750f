"""Chooses who speaks next in a group."""

from __future__ import annotations

import re
from collections.abc import Sequence

from agent_magics.agents import prompts
from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.effects.model import ask_model
from agent_magics.agents.effects.person import ask_person, pick_at_random
from agent_magics.agents.group import Group, Manager, speaker_method
from agent_magics.core.errors import UsageError, one_line
from agent_magics.core.events import EXIT, Question
from agent_magics.core.redaction import clean
from agent_magics.core.scripts import whole_word
from agent_magics.models.prompt import Request
from agent_magics.runtime.context import ChatOver, RunContext

_MANUAL_TRIES = 2


def roles(members: Sequence[BaseAgent]) -> str:
    described = {
        member.name: member.description or prompts.written_by_user(member.state.system_message) for member in members
    }
    return "\n".join(f"{name}: {one_line(text, 1000)}".rstrip(": ") for name, text in described.items())


def choose(context: RunContext, manager: Manager, last: BaseAgent) -> BaseAgent:
    group = manager.group
    method = group.speaker_selection_method
    if callable(method):
        method = context.call(method, last, group)
        if method is None:
            raise ChatOver("no_reply")
        if isinstance(method, BaseAgent):
            if method not in group.agents:
                raise UsageError(f"The speaker function chose {method.name}, who isn't in the group.")
            return method
    method, candidates = speaker_method(method), _candidates(context, group, last)
    by_name = {candidate.name: candidate for candidate in candidates}
    name = None
    if len(candidates) > 1 and method == "auto":
        name = _by_model(context, manager, candidates)
    elif len(candidates) > 1 and method == "manual":
        name = _by_person(context, manager, list(by_name))
    elif len(candidates) > 1 and method == "random":
        name = pick_at_random(context, manager, list(by_name), group.state.transcript.items)
    if name is not None:
        return by_name[name]
    after = group.agents.index(last) + 1 if last in group.agents else 0
    return next(agent for agent in group.agents[after:] + group.agents[:after] if agent in candidates)


def _candidates(context: RunContext, group: Group, last: BaseAgent) -> list[BaseAgent]:
    able, said = group.agents, group.state.transcript.items
    if group.func_call_filter and said and (calls := said[-1].message.tool_calls):
        runs = {agent: {tool.name for tool in agent.available_tools(context) if tool.function} for agent in able}
        able = [agent for agent in able if all(call.name in runs[agent] for call in calls)]
        able = able or [agent for agent in group.agents if runs[agent]] or group.agents
    repeat = group.allow_repeat_speaker
    if not (repeat if isinstance(repeat, bool) else last in repeat):
        able = [agent for agent in able if agent is not last] or able
    if group.transitions is None or last not in group.agents:
        return able
    if last not in group.transitions:
        raise ChatOver("no_reply")
    return [agent for agent in able if agent in group.transitions[last]] or able


def _by_model(context: RunContext, manager: Manager, candidates: Sequence[BaseAgent]) -> str | None:
    group = manager.group
    if not manager.model_settings():
        raise UsageError(
            "Choosing speakers automatically needs a model. "
            'Give the manager an llm_config, or use speaker_selection_method="round_robin".'
        )
    names = [candidate.name for candidate in candidates]
    said = group.selection_reading(context, group.state.transcript).items

    def filled(template: str) -> str:
        listed = ", ".join(names)
        for key, value in (("{names}", listed), ("{agentlist}", listed), ("{roles}", roles(candidates))):
            template = template.replace(key, value)
        return clean(template)

    system = filled(group.selection_system or prompts.CHOOSE_SPEAKER)
    question = filled(group.selection_prompt or prompts.CHOOSE_NOW)
    written = prompts.written_by_user("\n".join(filter(None, [group.selection_system, group.selection_prompt, *names])))
    for attempt in range(group.selection_tries):
        closing = (prompts.CHOICE_UNCLEAR if attempt else "") + question
        request = Request(system, said, None, "named", closing, choices=names)
        reply = ask_model(context, manager, group, request, kind="speaker", system=written)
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


def _by_person(context: RunContext, manager: Manager, names: list[str]) -> str | None:
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    accepted = {name.casefold(): name for name in names} | numbered
    for _ in range(_MANUAL_TRIES):
        question = Question(manager.name, "Who speaks next?", "Continue", tuple(names))
        answer = ask_person(context, manager, question, manager.group.state.transcript.items, manager.group)
        if answer is None:
            raise ChatOver("no_human")
        typed = answer.text.strip()
        if typed == EXIT:
            raise ChatOver("human_exit")
        if typed.casefold() in accepted or typed in ("", "q"):
            return accepted.get(typed.casefold())
        context.run.notice(f"{typed!r:.60} is none of {', '.join(names)}. Give a name or its number.")
    return None
