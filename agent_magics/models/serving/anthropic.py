"""Serves Anthropic's Messages API."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from agent_magics.core.messages import Reply
from agent_magics.core.parts import ToolCall
from agent_magics.models.prompt import arguments_json
from agent_magics.models.reasoning import TOKEN_BUDGETS
from agent_magics.models.serving.base import Channel, Event, ServedProtocol
from agent_magics.models.serving.incoming import Block, text_block

_PARAMETERS = {name: name for name in ("temperature", "top_p", "top_k", "max_tokens")} | {"stop_sequences": "stop"}
_READ = ("model", "messages", "system", "tools", "tool_choice", "thinking", "output_config", "output_format", "stream")
_BOOKKEEPING = ("metadata", "service_tier", "cache_control", "inference_geo")
_BLOCKS = {"text": "text", "reasoning": "thinking"}
_SIGNATURE = "unsigned"


class AnthropicServer(ServedProtocol):
    wire, path, id_prefix = "anthropic", "/messages", "msg_"
    _open: Channel | None = None
    _index = 0

    @classmethod
    def is_request(cls, body: Mapping[str, Any]) -> bool:
        return isinstance(body.get("messages"), list) and {"model", "max_tokens"} <= body.keys()

    def decode(self) -> None:
        body, incoming = self.body, self.incoming
        incoming.take_fields(body, _PARAMETERS, (*_READ, *_BOOKKEEPING))
        if body.get("system"):
            incoming.say("system", self._blocks(body["system"]))
        for message in body["messages"]:
            self._read_message(message["role"], message["content"])
        if incoming.messages[-1]["role"] == "assistant":
            incoming.uncarried["the start of the reply, as the last message"] = True
        self._read_tools()
        output = body.get("output_config") or {}
        incoming.schema = (output.get("format") or body.get("output_format") or {}).get("schema")
        match body.get("thinking"):
            case {"type": "enabled", "budget_tokens": budget}:
                incoming.take_effort(min(TOKEN_BUDGETS, key=lambda level: abs(TOKEN_BUDGETS[level] - budget)))
            case {"type": kind}:
                incoming.take_effort("none" if kind == "disabled" else output.get("effort") or "medium")
            case _:
                incoming.take_effort(output.get("effort"))

    def _read_tools(self) -> None:
        incoming, choice = self.incoming, self.body.get("tool_choice") or {}
        for tool in self.body.get("tools") or ():
            if "input_schema" in tool:
                incoming.add_tool(tool["name"], tool.get("description"), tool["input_schema"], tool.get("strict"))
            else:
                incoming.uncarried[f"the tool {tool['type']}"] = tool
        if choice.get("type") == "tool":
            incoming.force_tool(choice["name"])
        elif choice.get("type") in ("any", "none"):
            incoming.parameters["tool_choice"] = "required" if choice["type"] == "any" else "none"
        if choice.get("disable_parallel_tool_use"):
            incoming.parameters["parallel_tool_calls"] = False

    def _read_message(self, role: str, content: Any) -> None:
        incoming, blocks = self.incoming, [text_block(content)] if isinstance(content, str) else content
        results, calls = ([one for one in blocks if one["type"] == kind] for kind in ("tool_result", "tool_use"))
        for result in results:
            said = self._blocks(result.get("content") or "")
            incoming.say("tool", said, tool_call_id=str(result["tool_use_id"]), is_error=result.get("is_error"))
        # Only the model that thought a thought can read it back.
        rest = [
            one for one in blocks if one["type"] not in ("tool_result", "tool_use", "thinking", "redacted_thinking")
        ]
        if rest or not results:
            incoming.say(role, self._blocks(rest))
        for call in calls:
            incoming.add_call(call["id"], call["name"], json.dumps(call["input"], ensure_ascii=False))

    def _blocks(self, content: Any) -> Iterator[Block]:
        for block in [content] if isinstance(content, str) else content:
            match block:
                case str(text) | {"type": "text", "text": text}:
                    yield text_block(text)
                case {"type": "image", "source": {"media_type": media_type, "data": data}}:
                    yield self.incoming.picture(f"data:{media_type};base64,{data}")
                case {"type": "image", "source": {"url": address}}:
                    yield self.incoming.picture(address)
                case _:
                    yield self.incoming.other(f"content of type {block['type']}", block)

    def whole(self, reply: Reply) -> dict[str, Any]:
        texts: dict[Channel, str | None] = {"reasoning": reply.reasoning, "text": reply.content}
        blocks = [_block(channel, text) for channel, text in texts.items() if text]
        blocks += [_call_block(call, json.loads(arguments_json(call))) for call in reply.tool_calls]
        return {**self._head(), "content": blocks, **_ending(reply), "usage": _usage(reply)}

    def _head(self) -> dict[str, Any]:
        return {"id": self.id, "type": "message", "role": "assistant", "model": self.model}

    def _event(self, kind: str, **fields: Any) -> Event:
        return {"type": f"content_block_{kind}", "index": self._index, **fields}

    def start(self) -> Iterator[Event]:
        unknown = {"stop_reason": None, "stop_sequence": None, "usage": {"input_tokens": 0, "output_tokens": 0}}
        yield {"type": "message_start", "message": {**self._head(), "content": [], **unknown}}

    def add(self, channel: Channel, piece: str) -> Iterator[Event]:
        if self._open != channel:
            yield from self._close()
            self._open = channel
            yield self._event("start", content_block=_block(channel, ""))
        yield self._event("delta", delta={"type": f"{_BLOCKS[channel]}_delta", _BLOCKS[channel]: piece})

    def _close(self) -> Iterator[Event]:
        if self._open == "reasoning":
            yield self._event("delta", delta={"type": "signature_delta", "signature": _SIGNATURE})
        if self._open:
            yield self._event("stop")
            self._open, self._index = None, self._index + 1

    def finish(self, reply: Reply) -> Iterator[Event]:
        yield from self._close()
        for call in reply.tool_calls:
            yield self._event("start", content_block=_call_block(call, {}))
            yield self._event("delta", delta={"type": "input_json_delta", "partial_json": arguments_json(call)})
            yield self._event("stop")
            self._index += 1
        yield {"type": "message_delta", "delta": _ending(reply), "usage": _usage(reply)}
        yield {"type": "message_stop"}


def _block(channel: Channel, text: str) -> dict[str, Any]:
    signature = {"signature": _SIGNATURE if text else ""} if channel == "reasoning" else {}
    return {"type": _BLOCKS[channel], _BLOCKS[channel]: text, **signature}


def _call_block(call: ToolCall, arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def _ending(reply: Reply) -> dict[str, Any]:
    reason = "max_tokens" if reply.truncated else "tool_use" if reply.tool_calls else "end_turn"
    return {"stop_reason": reason, "stop_sequence": None}


def _usage(reply: Reply) -> dict[str, int]:
    return {"input_tokens": reply.usage.prompt_tokens, "output_tokens": reply.usage.completion_tokens}
