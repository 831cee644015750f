"""Tool calls as they arrive in a stream, in which some servers repeat a call or its arguments."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass
class PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    opaque: dict[str, Any] = field(default_factory=dict)
    """Fields that the provider wants back with the call."""

    @property
    def whole_arguments(self) -> str:
        """The call's arguments, without the duplicate that some servers send after the pieces."""
        text = "".join(self.arguments)
        if self.arguments[1:] and _parsed(text) is None:
            last = self.arguments[-1]
            if _parsed(last) is not None and last.startswith(text.removesuffix(last)):
                return last
        with contextlib.suppress(ValueError, RecursionError):
            first, end = json.JSONDecoder().raw_decode(text)
            if (second := _parsed(text[end:])) is not None and first in (second, {}):
                return text[end:].strip()
        return text


def without_repeats(calls: Sequence[PartialCall]) -> list[PartialCall]:
    """Merges the pieces of a call that came at several indexes. Different calls that share an id stay apart."""
    distinct: list[PartialCall] = []
    latest: dict[str, PartialCall] = {}
    for call in calls:
        if (earlier := latest.get(str(call.id))) and call.id and _goes_on_with(earlier, call):
            earlier.name = earlier.name or call.name
            earlier.arguments += call.arguments
            earlier.opaque |= call.opaque
        else:
            distinct.append(call)
            latest[str(call.id)] = call
    return distinct


def _goes_on_with(earlier: PartialCall, call: PartialCall) -> bool:
    if earlier.name and call.name and earlier.name != call.name:
        return False
    before, now = _parsed(earlier.whole_arguments), _parsed(call.whole_arguments)
    return not (before and now) or before == now


def _parsed(text: str) -> dict[str, Any] | None:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return None
