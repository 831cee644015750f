"""How much a model thinks, as each provider is asked for it."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

LEVELS = ("off", "low", "medium", "high")
TOKEN_BUDGETS = {"off": 0, "low": 256, "medium": 1024, "high": 4096}
"""For servers that take a number of tokens in place of a level."""

Style: TypeAlias = Literal["effort", "template", "llama.cpp", "switch", "thinking", "adaptive"]


def fields(style: Style, level: str) -> dict[str, Any]:
    thinks = level != "off"
    effort = {"reasoning_effort": level if thinks else "none"}
    template = {"chat_template_kwargs": {"enable_thinking": thinks}}
    by_style: dict[Style, tuple[dict[str, Any], dict[str, Any]]] = {  # when it is off, and when it thinks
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
