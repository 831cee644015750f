"""Detects when Ollama has truncated a prompt, which it does silently, oldest messages first."""

from __future__ import annotations

import json
import re
from typing import Any, Literal

from agent_magics.core.scripts import SPACED_LETTER, UNSPACED
from agent_magics.models.prompt_pictures import text_of

FINGERPRINT = "fp_ollama"
FIX = "Start Ollama with a longer context, as in: OLLAMA_CONTEXT_LENGTH=16384 ollama serve"
SMALLEST_CONTEXT = 256
_SMALLEST_DEFAULT_CONTEXT = 2048
# Matches pieces that are at least one token each, so their count is a lower bound for any tokenizer.
_PIECE = re.compile(rf"{SPACED_LETTER}+|[{UNSPACED}]{{1,3}}")
# Shares of the context that suggest truncation. The piece count is a lower bound, so alone it misses a small loss.
_CROWDED, _FULL = 0.75, 0.97


def least_tokens(prompt: str) -> int:
    return sum(len(_PIECE.findall(text_of(turn["content"]))) for turn in json.loads(prompt))


def context_of(model: str, running: Any) -> int | None:
    """The model's context size from /api/ps, which lists models that share weights once, under the first one's name."""
    try:
        contexts = {entry["name"].lower(): int(entry["context_length"]) for entry in running["models"]}
        return contexts.get(model.lower()) or contexts.get(f"{model.lower()}:latest") or min(contexts.values())
    except (LookupError, TypeError, ValueError, AttributeError):
        return None


def fit(least: int, read: int, context: int | None) -> Literal["whole", "crowded", "cut"]:
    """How the prompt fit the context. `least` is a lower bound on its tokens, and `read` is Ollama's count."""
    if read < least and least > _CROWDED * (context or _SMALLEST_DEFAULT_CONTEXT):
        return "cut"
    if context and read > _CROWDED * context:
        return "cut" if read > _FULL * context else "crowded"
    return "whole"
