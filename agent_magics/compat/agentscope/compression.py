"""AgentScope's settings for compressing a memory, which become those of `--compact`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from agent_magics.agents.agent import BaseAgent, Compactor
from agent_magics.api.session import ignore
from agent_magics.compat.agentscope.formatter import CharTokenCounter
from agent_magics.compat.agentscope.model import ChatModelBase
from agent_magics.core.errors import UsageError
from agent_magics.models.prices import BYTES_A_TOKEN


@dataclass(kw_only=True)
class CompressionConfig:
    """When a `ReActAgent` summarises older messages. Its memory stays whole.

    Args:
        enable: Whether it does.
        trigger_threshold: The most tokens of a prompt or, with a `CharTokenCounter`, the most characters.
        agent_token_counter: A `CharTokenCounter`, or None.
        keep_recent: The most messages that stay as they are.
        compression_prompt: The request for the summary, in place of the built-in one.
        summary_schema: A pydantic model, whose fields say what the summary is to cover.
        compression_model: Who writes the summary. By default, the agent's model.
        summary_template: Has no effect.
        compression_formatter: Has no effect.
    """

    enable: bool
    trigger_threshold: int
    agent_token_counter: Any = None
    keep_recent: int = 3
    compression_prompt: str = ""
    summary_schema: Any = None
    compression_model: ChatModelBase | None = None
    summary_template: str = ""
    compression_formatter: Any = None

    def __post_init__(self) -> None:
        for name, least in {"trigger_threshold": 1, "keep_recent": 0}.items():
            if not (type(count := getattr(self, name)) is int and count >= least):
                raise UsageError(f"{name} is a whole number from {least} up, not {count!r:.40}.")
        unused = {"summary_template": self.summary_template, "compression_formatter": self.compression_formatter}
        unused["agent_token_counter"] = None if self._counts_characters else self.agent_token_counter
        ignore("CompressionConfig", {name: value for name, value in unused.items() if value})

    @property
    def _counts_characters(self) -> bool:
        return isinstance(self.agent_token_counter, CharTokenCounter)

    def compactor(self, owner: BaseAgent) -> Compactor | None:
        if not self.enable:
            return None
        fields = getattr(self.summary_schema, "model_fields", {})
        topics = (f"Cover {name}. {field.description or ''}".strip() for name, field in fields.items())
        model = self.compression_model
        return Compactor(
            self.trigger_threshold // (BYTES_A_TOKEN if self._counts_characters else 1),
            self.keep_recent,
            " ".join(filter(None, [self.compression_prompt, *topics])),
            owner.for_one_call(owner.name, "", model.model_settings()) if model else None,
        )
