"""Names that lessons import without using them. The import works, and a use says what to use here."""

from __future__ import annotations

from typing import Any

from agent_magics.api.agentscope.modules import LEFT_OUT
from agent_magics.errors import UsageError


def placeholder(dotted_name: str) -> type:
    advice = LEFT_OUT[max((prefix for prefix in LEFT_OUT if dotted_name.startswith(prefix)), key=len)]

    def refuse(cls: type, *args: Any, **kwargs: Any) -> None:
        raise UsageError(f"{dotted_name} isn't provided by agent_magics. {advice}")

    return type(dotted_name.rpartition(".")[2], (), {"__new__": refuse, "__doc__": f"Not provided. {advice}"})
