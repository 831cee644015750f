"""A user's function or agent, as a check that scores a chat."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

from agent_magics.api.results import ChatResult
from agent_magics.chat_log import ChatLog
from agent_magics.engine.agents.agent import Agent
from agent_magics.engine.chats.scoring import judge
from agent_magics.engine.runtime.context import RunContext
from agent_magics.errors import BudgetError, Interrupted, ModelError, UsageError, one_line
from agent_magics.redaction import clean
from agent_magics.trials import ITEM

Check = Callable[[RunContext, ChatLog], Mapping[str, Any]]


def as_check(name: str, given: Any) -> Check:
    if isinstance(given, Agent):
        if not given.model_settings():
            raise UsageError(f"--check {name}: that agent has no model, so it can't judge. Give it one.")
        return functools.partial(judge, name, given)
    try:
        inspect.signature(given).bind("chat", "item")
    except (TypeError, ValueError):
        raise UsageError(f"--check takes an agent, or a function that is called as {name}(chat, item).") from None
    return functools.partial(_by_function, name, given)


def _by_function(name: str, function: Callable[..., Any], context: RunContext, log: ChatLog) -> dict[str, Any]:
    """A check that fails costs no chat. It gives no score, which doesn't count as a pass."""
    try:
        given = context.call(function, ChatResult(log), context.branch.trial.values.get(ITEM))
        scores = given if isinstance(given, Mapping) else {name: given}
        return {clean(str(key)): _score(value) for key, value in scores.items()}
    except (BudgetError, Interrupted, ModelError):
        raise
    except Exception as error:
        problem = clean(one_line(f"{type(error).__name__}: {error}"))
        context.run.once(
            ("check", name), lambda: context.run.notice(f"The check {name} failed ({problem}). See {name}_error.")
        )
        return {name: None, f"{name}_error": problem}


def _score(value: Any) -> bool | int | float:
    value = value.item() if type(value).__module__ == "numpy" and value.shape == () else value
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise TypeError(f"it gave {value!r:.60}, and not a bool, a finite number or a dict of them")
    return value if isinstance(value, bool | int) else float(value)
