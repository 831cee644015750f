"""How much a model thinks, as each provider is asked for it."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

LEVELS = ("off", "low", "medium", "high")
TOKEN_BUDGETS = {"off": 0, "low": 256, "medium": 1024, "high": 4096}
"""The token budget of each level, for servers that take a number instead."""

Style: TypeAlias = Literal["effort", "template", "llama.cpp", "switch", "thinking", "adaptive"]


def fields(style: Style, level: str) -> dict[str, Any]:
    thinks = level != "off"
    effort = {"reasoning_effort": level if thinks else "none"}
    template = {"chat_template_kwargs": {"enable_thinking": thinks}}
    by_style: dict[Style, tuple[dict[str, Any], dict[str, Any]]] = {  # (fields when off, fields when thinking)
        "effort": (effort, effort),
        "template": (template, template | effort),
        "llama.cpp": (template, template | effort | {"thinking_budget_tokens": TOKEN_BUDGETS[level]}),
        "switch": ({"enable_thinking": False}, {"enable_thinking": True, "thinking_budget": TOKEN_BUDGETS[level]}),
        "thinking": ({"thinking": {"type": "disabled"}}, {"thinking": {"type": "enabled"}} | effort),
        "adaptive": (
            {"thinking": {"type": "disabled"}},
            {"thinking": {"type": "adaptive"}, "output_config": {"effort": level}},
        ),
    }
    return by_style[style][thinks]
