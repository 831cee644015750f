"""AgentScope's formatters, and the token counters by which they shorten a prompt.

An agent takes from its formatter only whether the history is folded and how long it may be, since every provider gets
the one prompt shape. `format` still gives each provider's own layout, for lessons that print it.
"""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import dropwhile, groupby
from typing import Any, ClassVar

from agent_magics.api.session import ignore
from agent_magics.compat.agentscope.message import Block, Msg, listed, text_block
from agent_magics.core.content import as_blocks, names_picture, read_content, read_tool_content
from agent_magics.core.errors import UsageError
from agent_magics.core.json_text import as_json
from agent_magics.core.parts import pictures_in, text_in
from agent_magics.models.prompt import fold

Turn = dict[str, Any]


def _flat(content: Any) -> Any:
    """Text as a string. With a picture, the blocks stay."""
    parts = read_content(content)
    return content if pictures_in(parts) else text_in(parts)


def _output(result: Block) -> Any:
    parts = read_tool_content(output := result["output"])
    if not pictures_in(parts):
        return text_in(parts) or ""
    return [text_block(as_json(block)) if names_picture(block) else block for block in output]


def _blocks(output: Any) -> list[Block]:
    return [text_block(output)] if isinstance(output, str) else list(output)


def _is_tool_work(msg: Msg) -> bool:
    return bool(msg.get_content_blocks(("tool_use", "tool_result")))


def plain_turns(msg: Msg, changes: Turn | None = None) -> list[Turn]:
    """In the chat-completions layout, with text as a string. `changes` go into all but tools' results."""
    results = msg.get_content_blocks("tool_result")
    turns = [
        {"role": "tool", "tool_call_id": item["id"], "content": _output(item), "name": item["name"]} for item in results
    ]
    others = [
        block for block in msg.get_content_blocks() if block.get("type") not in ("tool_use", "tool_result", "thinking")
    ]
    calls = [
        {
            "id": call["id"],
            "type": "function",
            "function": {"name": call["name"], "arguments": json.dumps(call["input"], ensure_ascii=False)},
        }
        for call in msg.get_content_blocks("tool_use")
    ]
    if others or calls:
        said = {"role": msg.role, "content": _flat(others) or None, **({"tool_calls": calls} if calls else {})}
        turns.append(said | (changes or {}))
    return turns


def _without_oldest(msgs: list[Msg]) -> list[Msg]:
    """A call goes together with its results."""
    return list(dropwhile(lambda msg: msg.has_content_blocks("tool_result"), msgs[1:]))


class FormatterBase:
    folds: ClassVar[bool] = False
    _folded_blocks: ClassVar[tuple[str, ...]] = ("text", "image")
    token_counter: Any = None
    max_tokens: int | None = None

    def __init__(self, *, token_counter: Any = None, max_tokens: int | None = None, **unsupported: Any) -> None:
        ignore(
            type(self).__name__, unsupported | ({} if token_counter else {"max_tokens without a counter": max_tokens})
        )
        self.token_counter, self.max_tokens = token_counter, max_tokens

    @property
    def has_limit(self) -> bool:
        """Whether it was given both a `token_counter` and `max_tokens`."""
        return self.token_counter is not None and self.max_tokens is not None

    async def within_limit(self, msgs: Sequence[Msg]) -> list[Msg]:
        """Without as many of the oldest messages as it takes to fit `max_tokens`. The system message stays.

        Args:
            msgs: The messages, in order.
        """
        system = [msg for msg in msgs[:1] if msg.role == "system"]
        rest = list(msgs[len(system) :])
        while self.has_limit and await self.token_counter.count(self._laid_out(system + rest)) > self.max_tokens:
            if not (rest := _without_oldest(rest)):
                raise UsageError(f"Not even the latest message fits in max_tokens={self.max_tokens}. Raise that.")
        return system + rest

    async def format(self, msgs: Sequence[Msg]) -> list[Turn]:
        """The messages in the provider's own layout.

        Args:
            msgs: The messages, in order.
        """
        return self._laid_out(await self.within_limit(listed(msgs)))

    def _laid_out(self, msgs: list[Msg]) -> list[Turn]:
        if not self.folds:
            return [turn for place, msg in enumerate(msgs) for turn in self._turns(msg, is_first=place == 0)]
        system = msgs[:1] if msgs and msgs[0].role == "system" and not _is_tool_work(msgs[0]) else []
        turns = [self._nameless(msg) for msg in system]
        for is_tool_work, same in groupby(msgs[len(system) :], _is_tool_work):
            if is_tool_work:
                turns += [turn for msg in same for turn in self._turns(msg, is_first=False)]
            else:
                said = [(msg.name, block) for msg in same for block in msg.get_content_blocks(self._folded_blocks)]
                lines = [f"{name}: {block['text']}" for name, block in said if block["type"] == "text"]
                pictures = [block for _, block in said if block["type"] == "image"]
                turns.append(self._nameless(Msg("", [text_block(fold(lines)), *pictures], "user")))
        return turns

    def _nameless(self, msg: Msg) -> Turn:
        return {key: value for key, value in self._turns(msg, is_first=True)[0].items() if key != "name"}

    def _turns(self, msg: Msg, is_first: bool) -> list[Turn]:
        return plain_turns(msg)


class DashScopeChatFormatter(FormatterBase):
    """Lays out one message after another, as DashScope takes them.

    Example:
        >>> await DashScopeChatFormatter().format([Msg("ann", "Hello.", "user")])
    """


class OllamaChatFormatter(FormatterBase):
    """Lays out one message after another, as Ollama takes them.

    Example:
        >>> await OllamaChatFormatter().format([Msg("ann", "Hello.", "user")])
    """


class OpenAIChatFormatter(FormatterBase):
    """Lays out one message after another, as OpenAI takes them.

    Example:
        >>> await OpenAIChatFormatter().format([Msg("ann", "Hello.", "user")])
    """

    def _turns(self, msg: Msg, is_first: bool) -> list[Turn]:
        blocks = msg.get_content_blocks(("text", "image"))
        content = [sent for block in blocks for sent in as_blocks(read_content([block]))]
        return plain_turns(msg, {"name": msg.name, "content": content or None})


class AnthropicChatFormatter(FormatterBase):
    """Lays out one message after another, as Anthropic takes them.

    Example:
        >>> await AnthropicChatFormatter().format([Msg("ann", "Hello.", "user")])
    """

    def _turns(self, msg: Msg, is_first: bool) -> list[Turn]:
        results = [
            {"type": "tool_result", "tool_use_id": result["id"], "content": _blocks(_output(result))}
            for result in msg.get_content_blocks("tool_result")
        ]
        role = "user" if results or (msg.role == "system" and not is_first) else msg.role
        return [{"role": role, "content": [*results, *msg.get_content_blocks(("text", "image", "tool_use"))]}]


class GeminiChatFormatter(FormatterBase):
    """Lays out one message after another, as Gemini takes them.

    Example:
        >>> await GeminiChatFormatter().format([Msg("ann", "Hello.", "user")])
    """

    def _turns(self, msg: Msg, is_first: bool) -> list[Turn]:
        parts: list[Turn] = [{"text": block["text"]} for block in msg.get_content_blocks("text")]
        for picture in pictures_in(read_content(msg.get_content_blocks("image"))):
            parts.append({"inline_data": {"mime_type": picture.media_type, "data": picture.in_base64}})
        for call in msg.get_content_blocks("tool_use"):
            parts.append({"function_call": {"id": None, "name": call["name"], "args": call["input"]}})
        for result in msg.get_content_blocks("tool_result"):
            response = {"id": result["id"], "name": result["name"], "response": {"output": _output(result)}}
            parts.append({"function_response": response})
        return [{"role": "model" if msg.role == "assistant" else "user", "parts": parts}]


class DeepSeekChatFormatter(FormatterBase):
    """Lays out one message after another, as DeepSeek takes them: with their reasoning, and without pictures.

    Example:
        >>> await DeepSeekChatFormatter().format([Msg("ann", "Hello.", "user")])
    """

    _folded_blocks = ("text",)

    def _turns(self, msg: Msg, is_first: bool) -> list[Turn]:
        blocks = msg.get_content_blocks(("text", "tool_use"))
        for result in msg.get_content_blocks("tool_result"):
            blocks.append(result | {"output": [one for one in _blocks(result["output"]) if one["type"] == "text"]})
        thoughts = "\n".join(block["thinking"] for block in msg.get_content_blocks("thinking"))
        return plain_turns(Msg(msg.name, blocks, msg.role), {"reasoning_content": thoughts} if thoughts else None)


class DashScopeMultiAgentFormatter(DashScopeChatFormatter):
    """Folds several agents' messages into one, with each speaker's name, for DashScope.

    Example:
        >>> await DashScopeMultiAgentFormatter().format([Msg("ann", "Hello.", "user")])
    """

    folds = True


class OllamaMultiAgentFormatter(OllamaChatFormatter):
    """Folds several agents' messages into one, with each speaker's name, for Ollama.

    Example:
        >>> await OllamaMultiAgentFormatter().format([Msg("ann", "Hello.", "user")])
    """

    folds = True


class OpenAIMultiAgentFormatter(OpenAIChatFormatter):
    """Folds several agents' messages into one, with each speaker's name, for OpenAI.

    Example:
        >>> await OpenAIMultiAgentFormatter().format([Msg("ann", "Hello.", "user")])
    """

    folds = True


class AnthropicMultiAgentFormatter(AnthropicChatFormatter):
    """Folds several agents' messages into one, with each speaker's name, for Anthropic.

    Example:
        >>> await AnthropicMultiAgentFormatter().format([Msg("ann", "Hello.", "user")])
    """

    folds = True


class GeminiMultiAgentFormatter(GeminiChatFormatter):
    """Folds several agents' messages into one, with each speaker's name, for Gemini.

    Example:
        >>> await GeminiMultiAgentFormatter().format([Msg("ann", "Hello.", "user")])
    """

    folds = True


class DeepSeekMultiAgentFormatter(DeepSeekChatFormatter):
    """Folds several agents' messages into one, with each speaker's name, for DeepSeek.

    Example:
        >>> await DeepSeekMultiAgentFormatter().format([Msg("ann", "Hello.", "user")])
    """

    folds = True


class TokenCounterBase(ABC):
    @abstractmethod
    async def count(self, messages: list[dict[str, Any]], **kwargs: Any) -> int:
        """The size of messages that a formatter has laid out."""


class CharTokenCounter(TokenCounterBase):
    """Counts characters in place of tokens."""

    async def count(self, messages: list[dict[str, Any]], tools: Any = None, **kwargs: Any) -> int:
        return len("\n".join(map(str, [*messages, tools] if tools else messages)))
