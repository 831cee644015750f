"""The guards and the approvals that an agent works under."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple


class Guard(NamedTuple):
    name: str
    find: Callable[[], Callable[..., Any]]
    """Gives the function. A magic's guard is looked up by its name each time, so an edit takes effect at once."""


@dataclass(frozen=True)
class Oversight:
    guards: tuple[Guard, ...] = ()
    input_guards: tuple[Guard, ...] = ()
    tool_guards: tuple[Guard, ...] = ()
    confirmed: tuple[str, ...] = ()
    """The names of the tools whose calls the person approves."""

    def __or__(self, other: Oversight) -> Oversight:
        """Both sets of rules. A function that both name runs once."""
        if other == NO_OVERSIGHT:
            return self
        return Oversight(
            _joined(self.guards, other.guards),
            _joined(self.input_guards, other.input_guards),
            _joined(self.tool_guards, other.tool_guards),
            tuple(dict.fromkeys(self.confirmed + other.confirmed)),
        )

    @property
    def of_tools(self) -> Oversight:
        """The rules for tool calls, which also hold in any chat that the agent starts."""
        return Oversight(tool_guards=self.tool_guards, confirmed=self.confirmed)

    @property
    def all_guards(self) -> tuple[Guard, ...]:
        return *self.guards, *self.input_guards, *self.tool_guards


def _joined(first: tuple[Guard, ...], second: tuple[Guard, ...]) -> tuple[Guard, ...]:
    known = [guard.find() for guard in first]
    return *first, *(guard for guard in second if guard.find() not in known)


NO_OVERSIGHT = Oversight()
