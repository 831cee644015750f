"""A chat magic with `--each`, `--repeat`, `--vary` or `--check`, which runs as a batch."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from agent_magics.agents.teams import team_of
from agent_magics.api.calls import CallOptions, notebook_agents
from agent_magics.api.experiments.plan import Factor, Plan, option_factor, variable_factor
from agent_magics.api.experiments.running import run_plan
from agent_magics.api.items import items_of
from agent_magics.api.results import ChatResults
from agent_magics.chats.chat import Chat
from agent_magics.commands.magics import values
from agent_magics.commands.magics.agents import find_agent
from agent_magics.commands.magics.chat_options import chat_for, queued
from agent_magics.commands.magics.parser import Magic
from agent_magics.commands.magics.participants import Participants
from agent_magics.core.errors import UsageError
from agent_magics.core.trials import ITEM
from agent_magics.runtime.context import RunContext

FLAGS = ("--each", "--repeat", "--vary", "--check")


def differs_by_row(magic: Magic, line: str) -> Callable[[str], bool]:
    """Tells the texts that hold `{{item}}` or a varied variable, and so are filled in anew for each chat."""
    given = [(option.flag, text) for option, text in magic.read(line)[1]]
    names = [ITEM for flag, _ in given if flag == "--each"] + [text for flag, text in given if flag == "--vary"]
    pattern = re.compile(rf"\{{\{{\s*({'|'.join(map(re.escape, names))})\b")
    return lambda text: bool(names and pattern.search(text))


def run_batch(
    magic: Magic, line: str, body: str, options: SimpleNamespace, who: Participants, earlier: Any, call: CallOptions
) -> ChatResults:
    flags, is_line_per_row = {option.flag for option, _ in magic.read(line)[1]}, differs_by_row(magic, line)(line)
    if not (body.strip() or "--attach" in flags or ((earlier or getattr(options, "continue")) and not options.each)):
        raise UsageError(f"A batch needs an opening message in the body{', with {{item}} in it' * bool(options.each)}.")
    plan = Plan(
        items_of(values.variable(options.each, "--each"), options.limit) if options.each else None,
        [_factor(text) for text in options.vary],
        options.repeat,
        _checks(options.check),
    )
    _check_used(plan, "" if options.raw else f"{line}\n{body}", who)
    needs_person = (who.has_person or who.asks_approval) and "--answer" not in flags  # who must see what they answer
    is_shown = needs_person or not (plan.items or plan.factors or plan.repeats)

    def chat_for_row(context: RunContext) -> tuple[Chat, list[str]]:
        own = magic.parse(line) if is_line_per_row else options
        chat = queued(chat_for(who, own, body, earlier), own).chat(context, None)
        return replace(chat, silent=chat.silent or not is_shown), own.answer

    return run_plan(plan, chat_for_row, 1 if is_shown else options.jobs, call)


def _check_used(plan: Plan, text: str, who: Participants) -> None:
    """Varying what no text holds would compare a chat with itself."""
    participants = [*who.members, *team_of(who.members)]
    agents = notebook_agents() if any(agent.may_start_chats for agent in participants) else participants
    written = "\n".join([text, *(agent.as_written for agent in agents)])
    for name in (factor.column for factor in plan.factors if not factor.agent):
        if not re.search(rf"\{{\{{\s*{name}\b|--share\W[^-]*\b{name}\b", written):
            raise UsageError(f"--vary {name} would change nothing. Put {{{{{name}}}}} in the body or a system message.")


def _checks(given: Sequence[str]) -> dict[str, Any]:
    """A column has the last part of a dotted name, unless two would then be alike."""
    names = list(dict.fromkeys(name.strip() for text in given for name in text.split(",") if name.strip()))
    short = [name.rpartition(".")[2] for name in names]
    columns = short if len(set(short)) == len(short) else names
    return {
        one: values.variable(name, "--check", "function or agent") for one, name in zip(columns, names, strict=True)
    }


def _factor(text: str) -> Factor:
    column, has_values, listed = (part.strip() for part in text.partition("="))
    agent, _, option = column.rpartition(".")
    if has_values and agent:
        choices = [one.strip(" '\"") for one in listed.strip("[()]").split(",")]  # also a list from {{name}}
        return option_factor(column, find_agent(agent), option, [*filter(None, choices)])
    if has_values or not column.isidentifier():
        raise UsageError(
            f"--vary can't be {text!r:.60}. Name an agent's option with its values, as in bot.temperature=0,1, "
            "or a variable that holds a list."
        )
    return variable_factor(column, values.variable(column, "--vary"))
