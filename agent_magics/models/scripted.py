"""A model that says what it is told to."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from agent_magics.core.errors import ModelError, UsageError
from agent_magics.core.json_text import as_json
from agent_magics.core.messages import SCRIPTED


class Script:
    def __init__(self, replies: Iterator[Any] | Callable[[list[dict[str, Any]]], Any]) -> None:
        self._replies = replies
        self.prompts: list[list[dict[str, Any]]] = []

    def answer(self, prompt: str) -> tuple[str, list[tuple[str, str]]]:
        """The next reply's text, and the name and arguments of each of its calls."""
        self.prompts.append(json.loads(prompt))
        try:
            reply = self._replies(json.loads(prompt)) if callable(self._replies) else next(self._replies)
        except StopIteration:
            raise ModelError(
                f"The ScriptedModel has no reply left for call {len(self.prompts)}. Give it more, or a function."
            ) from None
        if isinstance(reply, BaseException):
            raise reply
        several = reply if isinstance(reply, list | tuple) and reply else [reply]
        if all(isinstance(one, Mapping) and "tool" in one and one.keys() <= {"tool", "arguments"} for one in several):
            return "", [(str(call["tool"]), as_json(call.get("arguments", {}))) for call in several]
        return reply if isinstance(reply, str) else "" if reply is None else as_json(reply), []


class ScriptedModel(Mapping[str, Any]):
    """A model for tests and demonstrations. It goes wherever an `llm_config` does, and needs no key or network.

    A reply is text; or a tool call, `{"tool": NAME, "arguments": {...}}`, or a list of those; or an exception, which
    is raised. Any other value, such as a dict or a pydantic object, is said as JSON. Its replies are never cached, and
    the `override` setting leaves it alone.

    Args:
        replies: The replies in order. Or a function that takes the prompt, a list of dicts with "role" and "content",
            and gives the reply.

    Example:
        >>> poet = ConversableAgent("poet", llm_config=ScriptedModel(["Roses are red."]))
        >>> poet.generate_reply([{"role": "user", "content": "A poem, please."}])
        'Roses are red.'
    """

    def __init__(self, replies: Iterable[Any] | Callable[[list[dict[str, Any]]], Any]) -> None:
        if not (callable(replies) or isinstance(replies, Iterable)):
            raise UsageError(f"ScriptedModel takes a list of replies or a function, not {replies!r:.60}.")
        listed = [replies] if isinstance(replies, str | Mapping) else replies
        self._script = Script(listed if callable(listed) else iter(listed))
        self._config = {"model": SCRIPTED, "script": self._script}

    @property
    def prompts(self) -> list[list[dict[str, Any]]]:
        """The messages of each call so far."""
        return self._script.prompts

    def __getitem__(self, key: str) -> Any:
        return self._config[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._config)

    def __len__(self) -> int:
        return len(self._config)

    def __repr__(self) -> str:
        return f"<ScriptedModel, called {len(self.prompts)} times>"
