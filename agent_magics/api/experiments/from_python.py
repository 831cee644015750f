"""`--each` and the experiment options, from Python."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.api import equipment
from agent_magics.api.calls import CallOptions
from agent_magics.api.described_chats import queued
from agent_magics.api.expecting import expectations
from agent_magics.api.experiments.plan import Factor, Plan, option_factor, variable_factor
from agent_magics.api.experiments.running import run_plan
from agent_magics.api.items import cell_text
from agent_magics.api.results import ChatResults, items_in
from agent_magics.chats.chat import Chat
from agent_magics.core import value_text
from agent_magics.core.errors import UsageError
from agent_magics.core.trials import ITEM
from agent_magics.runtime.context import RunContext


def run_experiment(
    sender: BaseAgent,
    recipient: BaseAgent,
    message: str | Callable[..., Any] | None = None,
    *,
    each: Any = None,
    limit: int | None = None,
    repeat: int | None = None,
    vary: Mapping[str | tuple[BaseAgent, str], Any] | None = None,
    check: Any = None,
    expect: str | Sequence[str] | Mapping[str, str] | None = None,
    jobs: int | None = None,
    **options: Any,
) -> ChatResults:
    """Runs one chat for each item, each combination of the varied values and each repeat, and scores them.

    Args:
        sender: Who opens each chat.
        recipient: The other agent, or a `GroupChatManager`.
        message: The opening. A function makes it from the keyword arguments `item` and the varied names. By default
            it is the item.
        each: A list, or a table of pandas, polars or pyarrow. Earlier results stand for their items.
        limit: How many of its first items are used.
        repeat: How often each chat runs.
        vary: Lists of values, or dicts of them by their labels. A key is a name for the `message` function, or a pair
            of an agent and "model", "temperature", "max_tokens", "reasoning", "system_message", "tools", "guard",
            "guard_input" or "guard_tool". For the last four, a value is a function, a list of them or None.
        check: A function of the chat and the item, or an agent that judges, or a list or dict of those.
        expect: The column that the reply must match, or "FIELD=COLUMN", or a list of those, or a dict by fields.
        jobs: How many chats run at a time. By default 8.
        **options: Any other arguments of `initiate_chat`, such as `max_turns`.

    Example:
        >>> run_experiment(me, bot, each=["2+2?", "3+3?"], vary={(bot, "temperature"): [0, 1]}, max_turns=1)
    """
    for name, count in {"limit": limit, "repeat": repeat, "jobs": jobs}.items():
        if count is not None and not (isinstance(count, int) and count > 0):
            raise UsageError(f"{name} is a whole number from 1 up, not {count!r:.40}.")
    if not isinstance(vary, Mapping | None):
        raise UsageError('vary is a dict, such as {(bot, "temperature"): [0, 1]}.')
    if isinstance(message, str) and "{{item" in message:
        raise UsageError("Only a magic fills in {{item}}. Here, give a function: lambda item: f'Rate {item}'")
    if message is None and each is None:
        raise UsageError("run_experiment needs a message, or items in each.")
    factors = {key: _factor(key, given) for key, given in (vary or {}).items()}
    prompted = {one.column: key[0] for key, one in factors.items() if isinstance(key, tuple) and not one.agent}
    if not callable(message) and (unused := [key for key in factors if isinstance(key, str)]):
        raise UsageError(f"Varying {unused[0]} would change nothing. Make message a function that takes it.")
    checks = {
        name or getattr(one, "name", None) or getattr(one, "__name__", "check"): one
        for name, one in equipment.named(check)
    }
    if len(checks) < len(equipment.named(check)):
        raise UsageError("Two checks have the same name. Give them in a dict, with a name for each.")

    def chat_for(context: RunContext) -> tuple[Chat, list[str]]:
        values = dict(context.branch.trial.values)
        for column, agent in prompted.items():
            text = str(values.pop(column))
            if context.branch.is_copy:
                agent.state.system_message, agent.state.is_template = text, False
        opening = _opening(context, message, values)
        chat = queued({"sender": sender, "recipient": recipient, **options, "message": opening}).chat(context, None)
        return replace(chat, silent=True), []

    items = None if each is None else items_in(each, limit)
    plan = Plan(items, list(factors.values()), repeat, checks, expectations(expect, items))
    return run_plan(plan, chat_for, jobs, CallOptions(fresh=bool(options.get("fresh"))))


def _opening(context: RunContext, message: Any, values: Mapping[str, Any]) -> Any:
    if not callable(message):
        try:
            return message or cell_text(values[ITEM])
        except value_text.HasNoText as kind:
            raise UsageError(f"An item that is a {kind} has no text. Give a message function of item.") from None
    try:
        inspect.signature(message).bind(**values)
    except TypeError:
        raise UsageError(f"The message function must have just these parameters: ({', '.join(values)}).") from None
    return context.call(message, **values)


def _factor(key: Any, given: Any) -> Factor:
    match key:
        case str():
            return variable_factor(key, given)
        case (BaseAgent() as agent, "system_message"):
            return variable_factor(f"{agent.name}.system_message", given)
        case (BaseAgent() as agent, str(option)):
            return option_factor(f"{agent.name}.{option}", agent, option, given)
    raise UsageError(f'A key of vary is a name, or a pair such as (bot, "model"), not {key!r:.60}.')
