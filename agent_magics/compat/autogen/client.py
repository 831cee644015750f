"""Classic AutoGen's `OpenAIWrapper`: one model call with no agent, answered in the form of OpenAI's library."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.api.calls import opened
from agent_magics.api.llm_configs import choice_of, own_config
from agent_magics.api.message_dicts import as_items
from agent_magics.api.single_reply import call_model
from agent_magics.api.usage import usage_by_model
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import Blocked, Stopped, UsageError
from agent_magics.core.history import History
from agent_magics.core.messages import Reply, paid
from agent_magics.display.words import spending
from agent_magics.models.config import ModelSettings

if TYPE_CHECKING:
    from openai.types.chat import ChatCompletion


class OpenAIWrapper:
    """Takes what an `llm_config` holds, as keywords."""

    def __init__(self, **llm_config: Any) -> None:
        given = {key: value for key, value in llm_config.items() if key != "config_list" or value is not None}
        self._owner = BaseAgent("OpenAIWrapper", model=own_config(given).settings)

    @classmethod
    def of(cls, agent: BaseAgent) -> OpenAIWrapper:
        wrapper = cls()
        wrapper._owner = agent
        return wrapper

    def create(
        self,
        messages: Sequence[Mapping[str, Any]] | None = None,
        prompt: str | None = None,
        cache: Any = None,
        **options: Any,
    ) -> ChatCompletion:
        """`options` win over the wrapper's own. The response also has `cost`, in dollars."""
        from openai.types.chat import ChatCompletion

        if messages is None and prompt is None:
            raise UsageError('create needs messages, like [{"role": "user", "content": "Hello"}].')
        history = History(as_items([{"role": "user", "content": prompt}] if messages is None else messages))
        given = {key: value for key, value in options.items() if value is not None or key == "cache_seed"}
        model = (self._owner.model_settings() or ModelSettings()).under(own_config(given).settings or ModelSettings())
        with opened() as context, context.entered(cache=choice_of(cache) or context.cache):
            message = call_model(self._owner, model, history)
            log = context.log.steps[-1] if context.log else context.run.logs[-1]
        if isinstance(log, ChatLog) and log.stop_reason == "blocked":
            raise Blocked(log.detail)
        if not (message and message.reply):
            raise Stopped
        return ChatCompletion.model_validate(as_completion(message.reply))

    @classmethod
    def extract_text_or_completion_object(cls, response: ChatCompletion) -> list[Any]:
        return [one.message if one.message.tool_calls else one.message.content for one in response.choices]

    @property
    def total_usage_summary(self) -> dict[str, Any] | None:
        return usage_by_model(usages) if (usages := self._owner.usages) else None

    @property
    def actual_usage_summary(self) -> dict[str, Any] | None:
        return usage_by_model(usages) if (usages := paid(self._owner.usages)) else None

    def print_usage_summary(self, mode: str | Sequence[str] = ("actual", "total")) -> None:
        """With "actual" alone, cached calls are left out."""
        modes = {mode} if isinstance(mode, str) else set(mode)
        if not modes or modes - {"actual", "total"}:
            raise UsageError(f'mode is "actual", "total" or a list of both, not {mode!r:.40}.')
        usages = self._owner.usages if "total" in modes else paid(self._owner.usages)
        print(" · ".join(spending(usages)) or "no model calls")

    def clear_usage_summary(self) -> None:
        self._owner.usages.clear()

    def register_model_client(self, *arguments: Any, **options: Any) -> None:
        raise UsageError("Custom model clients aren't supported. Wrap yours in agent_magics.ScriptedModel(function).")


def as_completion(reply: Reply) -> dict[str, Any]:
    usage = reply.usage
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in reply.tool_calls
    ]
    message = {"role": "assistant", "content": reply.content, "tool_calls": calls or None}
    ending = "tool_calls" if calls else "length" if reply.truncated else "stop"
    return {
        "id": reply.id,
        "object": "chat.completion",
        "created": int(time.time()),
        "model": usage.model,
        "choices": [{"index": 0, "message": message, "finish_reason": ending}],
        "usage": {
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.completion_tokens,
            "total_tokens": usage.prompt_tokens + usage.completion_tokens,
        },
        "cost": usage.cost or 0.0,
    }
