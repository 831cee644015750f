"""Serves OpenAI's Chat Completions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic_core import to_json

from agent_magics.core.messages import Reply
from agent_magics.models.serving.base import Channel, Event, ServedProtocol
from agent_magics.models.serving.incoming import Block, as_turn, text_block

_SAME = ("temperature", "top_p", "top_k", "stop", "seed", "frequency_penalty", "presence_penalty", "verbosity")
_PARAMETERS = {name: name for name in (*_SAME, "parallel_tool_calls", "max_tokens")}
_PARAMETERS["max_completion_tokens"] = "max_tokens"
_READ = ("model", "messages", "tools", "tool_choice", "response_format", "reasoning_effort", "stream", "n")
BOOKKEEPING = (
    *("user", "safety_identifier", "metadata", "store", "service_tier", "stream_options"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
)
"""Fields that say nothing about the reply."""
_FIELDS = {"text": "content", "reasoning": "reasoning_content"}


class ChatServer(ServedProtocol):
    wire, path, id_prefix = "chat", "/chat/completions", "chatcmpl-"
    _wants_usage = False

    @classmethod
    def is_request(cls, body: Mapping[str, Any]) -> bool:
        return isinstance(body.get("messages"), list)

    def decode(self) -> None:
        body, incoming = self.body, self.incoming
        incoming.take_fields(body, _PARAMETERS, (*_READ, *BOOKKEEPING, "prediction"))
        incoming.take_effort(body.get("reasoning_effort"))
        self._wants_usage = bool((body.get("stream_options") or {}).get("include_usage"))
        if (body.get("n") or 1) > 1:
            incoming.uncarried["n"] = body["n"]
        for message in body["messages"]:
            self._read_message(message)
        for tool in body.get("tools") or ():
            if function := tool.get("function"):
                incoming.add_tool(
                    function["name"], function.get("description"), function.get("parameters"), function.get("strict")
                )
            else:
                incoming.uncarried[f"the tool {tool['type']}"] = tool
        incoming.take_tool_choice(body.get("tool_choice"))
        match body.get("response_format"):
            case {"type": "json_object"}:
                incoming.schema = {"type": "object"}
            case {"type": "json_schema", "json_schema": {"schema": _} as wanted}:
                incoming.take_schema(wanted)
            case {"type": kind} as other if kind != "text":
                incoming.uncarried["this kind of response_format"] = other

    def _read_message(self, message: Mapping[str, Any]) -> None:
        incoming, role, content = self.incoming, message["role"], message.get("content") or message.get("refusal") or ()
        blocks = [text_block(content)] if isinstance(content, str) else list(map(self._block, content))
        blocks += [incoming.other(name, message[name]) for name in ("function_call", "audio") if message.get(name)]
        if role == "tool":
            incoming.say(role, blocks, tool_call_id=str(message["tool_call_id"]))
        else:
            incoming.say(role, blocks, name=str(message.get("name") or ""))
        for call in message.get("tool_calls") or ():
            function = call.get("function") or {"name": call["custom"]["name"], "arguments": call["custom"]["input"]}
            arguments = function.get("arguments") or "{}"
            incoming.add_call(
                call["id"], function["name"], arguments if isinstance(arguments, str) else to_json(arguments).decode()
            )

    def _block(self, block: Any) -> Block:
        match block:
            case str(text) | {"type": "text", "text": text} | {"type": "refusal", "refusal": text}:
                return text_block(text)
            case {"type": "image_url", "image_url": {"url": str(address)} | str(address)}:
                return self.incoming.picture(address)
        return self.incoming.other(f"content of type {block['type']}", block)

    def whole(self, reply: Reply) -> dict[str, Any]:
        message = as_turn(reply) | {"content": reply.content, "refusal": None}
        message |= {"reasoning_content": reply.reasoning} if reply.reasoning else {}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish_reason(reply)}
        return {**self._head("chat.completion"), "choices": [choice], "usage": _usage(reply) | self.more_usage}

    def _head(self, kind: str) -> dict[str, Any]:
        return {"id": self.id, "object": kind, "created": self.created, "model": self.model, "system_fingerprint": None}

    def _chunk(self, finish_reason: str | None = None, **delta: Any) -> Event:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
        return {**self._head("chat.completion.chunk"), "choices": [choice]}

    def start(self) -> Iterator[Event]:
        yield self._chunk(role="assistant", content="")

    def add(self, channel: Channel, piece: str) -> Iterator[Event]:
        yield self._chunk(None, **{_FIELDS[channel]: piece})

    def finish(self, reply: Reply) -> Iterator[Event]:
        for index, call in enumerate(as_turn(reply).get("tool_calls", ())):
            yield self._chunk(tool_calls=[{"index": index, **call}])
        yield self._chunk(_finish_reason(reply))
        if self._wants_usage:
            yield {**self._head("chat.completion.chunk"), "choices": [], "usage": _usage(reply) | self.more_usage}

    def encode(self, events: Iterable[Event], *, is_last: bool = False) -> bytes:
        return b"".join(b"data: %s\n\n" % to_json(event) for event in events) + b"data: [DONE]\n\n" * is_last


def _finish_reason(reply: Reply) -> str:
    return "length" if reply.truncated else "tool_calls" if reply.tool_calls else "stop"


def _usage(reply: Reply) -> dict[str, int]:
    read, written = reply.usage.prompt_tokens, reply.usage.completion_tokens
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
