"""Tokens and dollars, added up by model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agent_magics.core.messages import Usage, paid, total_cost


def usage_by_model(usages: Sequence[Usage]) -> dict[str, Any]:
    summary: dict[str, Any] = {"total_cost": total_cost(list(usages))}
    for model in dict.fromkeys(usage.model for usage in usages):
        own = [usage for usage in usages if usage.model == model]
        prompt, completion = (sum(usage.prompt_tokens for usage in own), sum(usage.completion_tokens for usage in own))
        tokens = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
        summary[model] = {"cost": total_cost(own), **tokens}
    return summary


def cost_of(usages: Sequence[Usage]) -> dict[str, Any]:
    return {
        "usage_including_cached_inference": usage_by_model(usages),
        "usage_excluding_cached_inference": usage_by_model(paid(list(usages))),
    }
