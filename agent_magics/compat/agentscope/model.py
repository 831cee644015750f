"""AgentScope's chat models. Each is an `llm_config` for one provider."""

from __future__ import annotations

import json
import time
import types
import uuid
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from agent_magics.agents.agent import BaseAgent
from agent_magics.api.async_bridge import in_turn
from agent_magics.api.llm_configs import own_config
from agent_magics.api.message_dicts import as_items
from agent_magics.api.session import ignore
from agent_magics.api.single_reply import call_model
from agent_magics.compat.agentscope.message import blocks_of, timestamp_now
from agent_magics.core.history import History
from agent_magics.models.config import ModelSettings

_RENAMED = {"num_predict": "max_tokens", "max_output_tokens": "max_tokens", "host": "base_url"}


def as_tool_choice(given: str | None) -> Any:
    """A mode, or the name of the one tool that must be called."""
    return given if given in (None, "auto", "none", "required") else {"type": "function", "function": {"name": given}}


class ChatResponse(dict[str, Any]):
    """A model's reply, whose keys are also attributes."""

    def __init__(self, content: Any = (), **fields: Any) -> None:
        usual = {"id": uuid.uuid4().hex, "created_at": timestamp_now(), "type": "chat", "usage": None, "metadata": None}
        super().__init__({"content": content, **usual, **fields})

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class ChatModelBase:
    api_type: ClassVar[str | None] = None

    def __init__(self, model_name: str, api_key: str | None = None, stream: bool = True, **options: Any) -> None:
        self.model_name, self.stream = model_name, stream
        config = {"model": model_name, "api_key": api_key, "api_type": self.api_type}
        if options.pop("client_type", None) == "azure":
            config["api_type"] = "azure"
        if address := options.pop("base_http_api_url", None):
            config["base_url"] = address.removesuffix("/api/v1")
        for nested in ("client_kwargs", "client_args", "generate_kwargs", "options"):
            options |= options.pop(nested, None) or {}
        if (thinks := options.pop("enable_thinking", None)) is not None:
            options["extra_body"] = {"enable_thinking": thinks, **(options.get("extra_body") or {})}
        config |= {_RENAMED.get(name, name): value for name, value in options.items()}
        self._config = own_config({name: value for name, value in config.items() if value is not None})
        self._lasting = BaseAgent(model_name)

    @property
    def llm_config(self) -> Any:
        """The same model as classic AutoGen's agents take it."""
        return self._config.value

    @llm_config.setter
    def llm_config(self, llm_config: Any) -> None:
        self._config = own_config(llm_config)

    def model_settings(self) -> ModelSettings:
        """Its config, as the engine reads it."""
        return self._config.settings or ModelSettings()

    async def __call__(
        self,
        messages: Sequence[dict[str, Any]],
        tools: list[dict[str, Any]] | None = None,
        tool_choice: str | None = None,
        structured_model: Any = None,
        **parameters: Any,
    ) -> ChatResponse | AsyncIterator[ChatResponse]:
        """A streaming model gives an iterator whose one chunk is the whole reply."""
        choice = as_tool_choice(tool_choice)
        model = self.model_settings().with_options(tool_choice=choice, response_format=structured_model, **parameters)
        ignore("llm_config", ModelSettings(parameters).unsupported_keys())
        model = replace(model, tools=tuple(tools or ()))
        history, started = History(as_items([_plain(one) for one in messages])), time.monotonic()
        owner = self._lasting.for_one_call(self.model_name, "", model)
        owner.usages = []  # of this call alone
        message = await in_turn(lambda: call_model(owner, model, history))
        tokens = [
            sum(getattr(usage, kind) for usage in owner.usages) for kind in ("prompt_tokens", "completion_tokens")
        ]
        response = ChatResponse(
            content=blocks_of(message) if message else [],
            metadata=message.metadata or None if message else None,
            usage=types.SimpleNamespace(
                input_tokens=tokens[0], output_tokens=tokens[1], time=time.monotonic() - started
            ),
        )

        async def chunks() -> AsyncIterator[ChatResponse]:
            yield response

        return chunks() if self.stream else response


def _plain(turn: dict[str, Any]) -> dict[str, Any]:
    """From any formatter's layout."""
    content = turn.get("parts", turn.get("content"))
    if isinstance(content, list):
        is_media = ("image", "image_url", "audio", "video")
        content = [
            {"type": "image", "source": part["inline_data"]} if "inline_data" in part else part for part in content
        ]
        content = [
            part if "text" in part or part.get("type") in is_media else {"text": json.dumps(part)} for part in content
        ]
    role = "assistant" if turn.get("role") == "model" else turn.get("role", "user")
    others = {key: value for key, value in turn.items() if key not in ("parts", "name")}
    return others | {"role": role, "content": content}


class OpenAIChatModel(ChatModelBase):
    """A model served by OpenAI, for a `ReActAgent` or to be awaited with a list of messages.

    Args:
        model_name: The model's name there.
        api_key: Its key. By default it is looked for in the environment and in `.env`.
        stream: Whether a direct call gives an iterator of replies.
        **options: AgentScope's own, such as `generate_kwargs={"temperature": 0}`.

    Example:
        >>> model = OpenAIChatModel("gpt-6-luna")
    """


class DashScopeChatModel(ChatModelBase):
    """A model served by DashScope, for a `ReActAgent` or to be awaited with a list of messages.

    Args:
        model_name: The model's name there.
        api_key: Its key. By default it is looked for in the environment and in `.env`.
        stream: Whether a direct call gives an iterator of replies.
        **options: AgentScope's own, such as `generate_kwargs={"temperature": 0}`.

    Example:
        >>> model = DashScopeChatModel("qwen-plus")
    """

    api_type = "dashscope"


class AnthropicChatModel(ChatModelBase):
    """A model served by Anthropic, for a `ReActAgent` or to be awaited with a list of messages.

    Args:
        model_name: The model's name there.
        api_key: Its key. By default it is looked for in the environment and in `.env`.
        stream: Whether a direct call gives an iterator of replies.
        **options: AgentScope's own, such as `generate_kwargs={"temperature": 0}`.

    Example:
        >>> model = AnthropicChatModel("claude-haiku-4-5")
    """

    api_type = "anthropic"


class GeminiChatModel(ChatModelBase):
    """A model served by Gemini, for a `ReActAgent` or to be awaited with a list of messages.

    Args:
        model_name: The model's name there.
        api_key: Its key. By default it is looked for in the environment and in `.env`.
        stream: Whether a direct call gives an iterator of replies.
        **options: AgentScope's own, such as `generate_kwargs={"temperature": 0}`.

    Example:
        >>> model = GeminiChatModel("gemini-2.5-flash")
    """

    api_type = "gemini"


class OllamaChatModel(ChatModelBase):
    """A model served by Ollama, for a `ReActAgent` or to be awaited with a list of messages.

    Args:
        model_name: The model's name there.
        stream: Whether a direct call gives an iterator of replies.
        **options: AgentScope's own, such as `generate_kwargs={"temperature": 0}`.

    Example:
        >>> model = OllamaChatModel("llama3.2")
    """

    api_type = "ollama"

    def __init__(self, model_name: str, stream: bool = False, **options: Any) -> None:
        ignore("OllamaChatModel", {"enable_thinking": options.pop("enable_thinking", None)})
        super().__init__(model_name, stream=stream, **options)
