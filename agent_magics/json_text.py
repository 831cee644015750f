"""Reads JSON as models write it: among prose, with raw line breaks, or encoded twice."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from agent_magics.fences import find_fences

_DECODER = json.JSONDecoder(strict=False)
_MOST_TRIES = 200


def decode(text: str) -> Any:
    """Raises ValueError, with what is wrong and where."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def decode_arguments(text: str) -> dict[str, Any]:
    """The arguments of a tool call. Raises ValueError, in words for the model."""
    value: Any = text
    try:
        while isinstance(value, str):
            value = decode(value.strip() or "{}")
    except ValueError as error:
        raise ValueError(f"they aren't valid JSON ({error})") from None
    if not isinstance(value, dict | None):
        raise ValueError(f"they are a {type(value).__name__}")
    return value or {}


def answers_in(text: str, openers: str) -> list[Any]:
    """The values that may be a reply's answer, the likeliest first. `openers` holds "{", or "[" too.

    A value in a fence or on lines of its own is an answer; beside one, a value within a sentence is an example.
    """
    blocks = [fence.code for fence in find_fences(text) if fence.tag in ("", "json", "jsonc", "json5")]
    blocks = [code for code in blocks if code.lstrip().startswith(tuple(openers))]
    inside_string = next((end for start, end, _ in _values(text, openers) if not text[:start].strip()), 0)
    if blocks and "```" not in text[:inside_string]:
        return [value for code in reversed(blocks) for start, _, value in _values(code, openers) if _opens(code, start)]
    found = list(_values(text, openers))
    apart = [value for start, _, value in found if _opens(text, start)]
    return list(reversed(apart or [value for _, _, value in found]))


def _opens(text: str, start: int) -> bool:
    return not text[text.rfind("\n", 0, start) + 1 : start].strip()


def _values(text: str, openers: str) -> Iterator[tuple[int, int, Any]]:
    """The outermost ones, with their starts and ends. The parts of a broken value are not values."""
    opener, position = re.compile(f"[{re.escape(openers)}]"), 0
    for _ in range(_MOST_TRIES):
        if not (found := opener.search(text, position)):
            return
        try:
            value, position = _DECODER.raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            position = max(error.pos, found.end())
        except (ValueError, RecursionError):
            return
        else:
            yield found.start(), position, value
