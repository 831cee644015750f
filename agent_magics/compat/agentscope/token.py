"""AgentScope's token counters, by which a formatter shortens a prompt."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from agent_magics.compat.agentscope.left_out import placeholder

AnthropicTokenCounter = placeholder("agentscope.token.AnthropicTokenCounter")
GeminiTokenCounter = placeholder("agentscope.token.GeminiTokenCounter")
HuggingFaceTokenCounter = placeholder("agentscope.token.HuggingFaceTokenCounter")
OpenAITokenCounter = placeholder("agentscope.token.OpenAITokenCounter")


class TokenCounterBase(ABC):
    @abstractmethod
    async def count(self, messages: list[dict[str, Any]], **kwargs: Any) -> int:
        """The size of messages that a formatter has laid out."""


class CharTokenCounter(TokenCounterBase):
    """Counts characters in place of tokens."""

    async def count(self, messages: list[dict[str, Any]], tools: Any = None, **kwargs: Any) -> int:
        return len("\n".join(map(str, [*messages, tools] if tools else messages)))
