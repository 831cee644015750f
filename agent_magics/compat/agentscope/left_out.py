"""Names that are left out. Importing one works, since lessons do, and a use says what to use here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from agent_magics.compat.agentscope.modules import LEFT_OUT
from agent_magics.core.errors import UsageError


def placeholder(dotted_name: str) -> type:
    advice = LEFT_OUT[max((prefix for prefix in LEFT_OUT if dotted_name.startswith(prefix)), key=len)]
    refuse = refusal(dotted_name, advice)
    return type(dotted_name.rpartition(".")[2], (), {"__new__": refuse, "__doc__": refuse.__doc__})


def refusal(subject: str, advice: str) -> Callable[..., NoReturn]:
    """Stands in for a method."""

    def refuse(self: object, *args: Any, **kwargs: Any) -> NoReturn:
        raise UsageError(f"{subject} isn't provided by agent_magics. {advice}")

    refuse.__doc__ = f"Not provided. {advice}"
    return refuse
