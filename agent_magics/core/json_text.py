"""Reads JSON as models write it: among prose, with raw line breaks, or encoded twice. Writes any value as JSON."""

from __future__ import annotations

import ast
import contextlib
import json
import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from agent_magics.core.fences import find_fences
from agent_magics.core.redaction import clean, redact

_DECODER = json.JSONDecoder(strict=False)
_MOST_TRIES = 200


def as_json(value: Any) -> str:
    """Compact JSON with API keys masked. Values that JSON can't hold become text."""
    from pydantic_core import to_json

    return redact(to_json(value, fallback=str, bytes_mode="base64").decode())


def users_json(value: Any) -> str:
    """JSON for an arbitrary value from user code. It never fails, and consumes no iterator."""
    try:
        return as_json(_harmless(value))
    except (ValueError, RecursionError):
        return as_json(clean(str(value)))


def _harmless(value: Any) -> Any:
    if isinstance(value, dict):
        return {_harmless(key) if isinstance(key, str) else key: _harmless(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_harmless(item) for item in value]
    return clean(str(value)) if isinstance(value, Iterator) or type(value) is str else value


def decode(text: str) -> Any:
    """Parses JSON, allowing raw line breaks in strings. Raises ValueError, with what is wrong and where."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def as_data(text: str) -> str:
    """Normalises JSON or a Python literal to compact JSON. Any other text is returned unchanged."""
    if text.startswith(("{", "[", "(")) or text in ("True", "False", "None"):
        for read in (json.loads, ast.literal_eval):
            with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
                return json.dumps(read(text), ensure_ascii=False, separators=(",", ":"))
    return text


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


class Answers(NamedTuple):
    values: list[Any]
    """The JSON values found, likeliest answer first."""
    are_in_sentences: bool = False
    """Whether the values stood inside sentences, where an answer can't be told from an example."""


def answers_in(text: str, openers: str) -> Answers:
    """Finds JSON values that start with one of `openers`. Those in a fence or on their own line outrank the rest."""
    found = list(_values(text, openers))
    blocks = [
        fence.code
        for fence in find_fences(text)
        if fence.tag in ("", "json", "jsonc", "json5")
        and fence.code.lstrip().startswith(tuple(openers))
        and not any(start < fence.start < end for start, end, _ in found)
    ]
    if blocks:
        return Answers(
            [value for code in reversed(blocks) for start, _, value in _values(code, openers) if _opens(code, start)]
        )
    if apart := [value for start, _, value in reversed(found) if _opens(text, start)]:
        return Answers(apart)
    return Answers([value for _, _, value in found], are_in_sentences=True)


def _opens(text: str, start: int) -> bool:
    return not text[text.rfind("\n", 0, start) + 1 : start].strip()


def _values(text: str, openers: str) -> Iterator[tuple[int, int, Any]]:
    """Yields the start, end and value of each outermost JSON value. Values nested in a malformed one are skipped."""
    opener, position = re.compile(f"[{re.escape(openers)}]"), 0
    for _ in range(_MOST_TRIES):
        if not (found := opener.search(text, position)):
            return
        try:
            value, position = _DECODER.raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            has_begun = text[found.end() : error.pos].strip()  # unlike a brace in prose
            position = _past_closing_bracket(text, found.start()) if has_begun else found.end()
        except (ValueError, RecursionError):
            return
        else:
            yield found.start(), position, value


def _past_closing_bracket(text: str, start: int) -> int:
    depth = 0
    for bracket in re.compile(r"[\[\]{}]").finditer(text, start):
        if (depth := depth + (1 if bracket[0] in "[{" else -1)) == 0:
            return bracket.end()
    return len(text)
