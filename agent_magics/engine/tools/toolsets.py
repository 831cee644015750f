"""Tools, and the sets in which agents are given them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Tool:
    """One agent's model may be offered a tool that another agent runs, so either half may be missing."""

    name: str
    function: Callable[..., Any] | None = None
    """It may be async. It returns any value, or a ToolResult to say more."""
    schema: Mapping[str, Any] | None = None
    """What a model is told, from `schemas.describe`."""


class Toolset:
    """A source of tools. It is entered before its tools are first listed, and left when the session closes."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        return None

    def tools(self) -> Sequence[Tool]:
        """Asked at every turn, so the list may change."""
        raise NotImplementedError


class ToolList(Toolset):
    """Tools that need nothing opened or closed."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = tools

    def tools(self) -> Sequence[Tool]:
        return self._tools
