"""A user's function or agent, as a check that scores a chat."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.api.expecting import CORRECT, is_correct
from agent_magics.api.items import own_copy
from agent_magics.chats.scoring import judge
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import BudgetError, Interrupted, UsageError, one_line
from agent_magics.core.redaction import clean
from agent_magics.core.trials import ERROR, ITEM
from agent_magics.runtime.context import RunContext

Check = Callable[[RunContext, ChatLog], Mapping[str, Any]]


def as_check(name: str, given: Any, result_of: Callable[[ChatLog], Any]) -> Check:
    """`result_of` makes the result that a function is given."""
    if isinstance(given, BaseAgent):
        if not given.model_settings():
            raise UsageError(f"--check {name}: that agent has no model, so it can't judge. Give it one.")
        return functools.partial(_guarded, name, functools.partial(judge, name, given))
    try:
        inspect.signature(given).bind("chat", "item")
    except (TypeError, ValueError):
        raise UsageError(f"--check takes an agent, or a function that is called as {name}(chat, item).") from None
    return functools.partial(_guarded, name, functools.partial(_by_function, name, given, result_of))


def expecting_checks(expected: Sequence[tuple[str, str]]) -> dict[str, Check]:
    return {CORRECT: functools.partial(_guarded, CORRECT, lambda _, log: is_correct(log))} if expected else {}


def _guarded(name: str, check: Check, context: RunContext, log: ChatLog) -> Mapping[str, Any]:
    """Turns a check's failure into an error column, unless its model would fail on every chat."""
    try:
        return check(context, log)
    except (BudgetError, Interrupted):
        raise
    except Exception as error:
        if getattr(error, "is_lasting", False):
            raise
        problem = clean(one_line(f"{type(error).__name__}: {error}"))
        line = f"The check {name} failed ({problem}). Such a chat counts as not passed, and {name}{ERROR} says why."
        context.run.once(("check", name), functools.partial(context.run.notice, line))
        return {name + ERROR: problem}


def _by_function(
    name: str, function: Callable[..., Any], result_of: Callable[[ChatLog], Any], context: RunContext, log: ChatLog
) -> dict[str, Any]:
    given = context.call(function, result_of(log), own_copy(context.branch.trial.values.get(ITEM)))
    scores = given if isinstance(given, Mapping) else {name: given}
    return {clean(str(key)): _score(value) for key, value in scores.items()}


def _score(value: Any) -> bool | int | float:
    value = value.item() if type(value).__module__ == "numpy" and value.shape == () else value
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise TypeError(f"it gave {value!r:.60}, and not a bool, a finite number or a dict of them")
    return value if isinstance(value, bool | int) else float(value)
