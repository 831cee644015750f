"""Notices when Ollama has left out part of a prompt, which it does without a word, oldest messages first."""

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
# No tokenizer makes fewer tokens of a text than it has of these.
_PIECE = re.compile(rf"{SPACED_LETTER}+|[{UNSPACED}]{{1,3}}")
# The count of pieces falls short of the true count, so it misses a small loss. After one, the context is this full.
_CROWDED, _FULL = 0.75, 0.97


def least_tokens(prompt: str) -> int:
    return sum(len(_PIECE.findall(text_of(turn["content"]))) for turn in json.loads(prompt))


def context_of(model: str, running: Any) -> int | None:
    """From the answer to /api/ps. Models that share their weights are listed once, under the first one's name."""
    try:
        contexts = {entry["name"].lower(): int(entry["context_length"]) for entry in running["models"]}
        return contexts.get(model.lower()) or contexts.get(f"{model.lower()}:latest") or min(contexts.values())
    except (LookupError, TypeError, ValueError, AttributeError):
        return None


def fit(least: int, read: int, context: int | None) -> Literal["whole", "crowded", "cut"]:
    """`read` is how many tokens of the prompt Ollama says that it read."""
    if read < least and least > _CROWDED * (context or _SMALLEST_DEFAULT_CONTEXT):
        return "cut"
    if context and read > _CROWDED * context:
        return "cut" if read > _FULL * context else "crowded"
    return "whole"
