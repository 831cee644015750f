"""Anthropic's Messages API."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from pydantic_core import to_json

from agent_magics.models import reasoning
from agent_magics.models.endpoints import TOKEN_LIMITS, Endpoint
from agent_magics.models.prompt import PromptMessage, Request
from agent_magics.models.protocols.base import SCHEMA, WireProtocol, enforced_schema
from agent_magics.models.provider_errors import ProviderError
from agent_magics.models.reply_builder import ReplyBuilder

VERSION = "2023-06-01"
DEFAULT_TOKENS = 16_000
"""The default `max_tokens`. The protocol requires a limit, which thinking counts against."""
_SAME = ("temperature", "top_p", "top_k")
_THINKS_BY_BUDGET = re.compile(r"claude-(3|\w+-4(-[0-5])?(?!-?\d(?!\d)))")
_SMALLEST_BUDGET = 1024
_ENFORCEABLE = ("type", "enum", "const", "required", "description", "title", "$ref")


class AnthropicWire(WireProtocol):
    name, path = "anthropic", "/messages"
    lacks = ("seed", "frequency_penalty", "presence_penalty", "logit_bias", "verbosity")
    optional_parts: ClassVar = {"cache_control": ("cache_control",), SCHEMA: ("format", "schema", "grammar")}

    def headers(self, key: str) -> dict[str, str]:
        return {"x-api-key": key or "none", "anthropic-version": VERSION}

    def fields(self, request: Request, endpoint: Endpoint) -> dict[str, Any]:
        options = endpoint.options()
        body = {name: options[name] for name in _SAME if name in options}
        body["max_tokens"] = [DEFAULT_TOKENS, *(options[name] for name in TOKEN_LIMITS if name in options)][-1]
        if stop := options.get("stop"):
            body["stop_sequences"] = [stop] if isinstance(stop, str) else stop
        if "user" in options:
            body["metadata"] = {"user_id": options["user"]}
        body |= _thinking_fields(endpoint, body["max_tokens"])
        if effort := options.get("reasoning_effort"):
            body.setdefault("output_config", {"effort": effort})
        if request.tools:
            body |= _tool_fields(request, options)
        if (schema := enforced_schema(request, endpoint)) and (enforceable := _enforceable(schema)):
            body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": enforceable}
        # Turn on prompt caching, or each turn of a chat pays in full for all the turns before it.
        return body | {"cache_control": {"type": "ephemeral"}, "model": endpoint.model, "stream": True}

    def encode(self, prompt: str, fields: Mapping[str, Any]) -> bytes:
        body: dict[str, Any] = {"messages": []}
        for message in json.loads(prompt):
            role = "user" if message["role"] == "tool" else message["role"]
            if role == "system":
                body["system"] = message["content"]
            elif body["messages"] and body["messages"][-1]["role"] == role:  # a round's results go in one message
                body["messages"][-1]["content"] += _blocks(message)
            else:
                body["messages"].append({"role": role, "content": list(_blocks(message))})
        return to_json(body | dict(fields))

    def read(self, event: dict[str, Any], reply: ReplyBuilder) -> None:
        match event.get("type"):
            case "message_start" | "message":
                message = event.get("message") or event
                for index, block in enumerate(message.get("content") or ()):
                    _start_block(index, block, reply)
                reply.model, reply.finish = message.get("model") or "", message.get("stop_reason")
                _read_usage(message.get("usage"), reply)
            case "content_block_start":
                _start_block(event["index"], event["content_block"], reply)
            case "content_block_delta":
                _read_delta(event["index"], event["delta"], reply)
            case "message_delta":
                reply.finish = event["delta"].get("stop_reason") or reply.finish
                _read_usage(event.get("usage"), reply)
            case "error":
                raise ProviderError.from_error(None, event)


def _thinking_fields(endpoint: Endpoint, most_tokens: int) -> dict[str, Any]:
    level = endpoint.reasoning_level
    if level in (None, "off"):
        return {"thinking": {"type": "disabled"}} if level else {}
    if _THINKS_BY_BUDGET.match(endpoint.model):
        budget = max(reasoning.TOKEN_BUDGETS[level], _SMALLEST_BUDGET)
        return {"thinking": {"type": "enabled", "budget_tokens": budget}, "max_tokens": most_tokens + budget}
    return {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": level}}


def _tool_fields(request: Request, options: Mapping[str, Any]) -> dict[str, Any]:
    tools = [
        {"name": function["name"], "input_schema": {"type": "object", **function.get("parameters", {})}}
        | ({"description": function["description"]} if function.get("description") else {})
        for function in (tool["function"] for tool in request.tools)
    ]
    given = options.get("tool_choice") or "auto"
    choice: dict[str, Any] = (
        {"type": "tool", "name": given["function"]["name"]}
        if isinstance(given, Mapping)
        else {"type": "any" if given == "required" else given}
    )
    if options.get("parallel_tool_calls") is False and given != "none":
        choice["disable_parallel_tool_use"] = True
    return {"tools": tools} | ({} if choice == {"type": "auto"} else {"tool_choice": choice})


def _enforceable(schema: Mapping[str, Any]) -> dict[str, Any] | None:
    """The schema without limits such as `minimum`, which the server refuses and we check. None if free-form."""
    try:
        return _closed(schema)
    except LookupError:
        return None


def _closed(schema: Any) -> dict[str, Any]:
    if not isinstance(schema, Mapping) or schema.keys().isdisjoint(("type", "$ref", "enum", "const", "anyOf", "oneOf")):
        raise LookupError("it allows anything")
    closed = {name: schema[name] for name in _ENFORCEABLE if name in schema}
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        closed["anyOf"] = [_closed(choice) for choice in choices]
    if "$defs" in schema:
        closed["$defs"] = {name: _closed(inner) for name, inner in schema["$defs"].items()}
    if schema.get("type") == "object":
        properties = {name: _closed(inner) for name, inner in schema["properties"].items()}
        closed |= {"properties": properties, "additionalProperties": False}
    if schema.get("type") == "array":
        closed["items"] = _closed(schema["items"])
    return closed


def _blocks(message: PromptMessage) -> Iterator[dict[str, Any]]:
    if message["role"] == "tool":
        yield {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}
        return
    thoughts = list(message.get("thinking_blocks", ()))
    calls = [
        {"type": "tool_use", "id": call["id"], "name": function["name"], "input": json.loads(function["arguments"])}
        for call in message.get("tool_calls", ())
        if (function := call["function"])
    ]
    if isinstance(content := message["content"] or "", list):
        yield from (block if block["type"] == "text" else _picture(block) for block in content)
    elif ordered := _interleaved(message.get("block_order"), thoughts, content, calls):
        yield from ordered
    else:
        yield from (*thoughts, *([{"type": "text", "text": content}] if content else []), *calls)


def _interleaved(order: Any, thoughts: list[Any], text: str, calls: list[Any]) -> list[dict[str, Any]]:
    """A reply's blocks in the order in which they came. Empty if it has been changed, so that the order doesn't fit."""
    order = order if isinstance(order, list) else []
    counts = order.count("thinking"), order.count("call"), sum(one for one in order if isinstance(one, int))
    if counts != (len(thoughts), len(calls), len(text)):
        return []
    blocks, unplaced = [], {"thinking": iter(thoughts), "call": iter(calls)}
    for one in order:
        if isinstance(one, int):
            blocks += [{"type": "text", "text": text[:one]}] if text[:one].strip() else []
            text = text[one:]
        elif one in ("thinking", "call"):
            blocks.append(next(unplaced[one]))
    return blocks


def _picture(block: Mapping[str, Any]) -> dict[str, Any]:
    media_type, _, data = block["image_url"]["url"].removeprefix("data:").partition(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def _start_block(index: int, block: dict[str, Any], reply: ReplyBuilder) -> None:
    """Starts a content block, and notes it in `block_order` as "thinking", "call", or the length of a text."""
    order = reply.opaque.setdefault("block_order", [])
    match block.get("type"):
        case "text":
            order.append(len(block.get("text") or ""))
            reply.add_text(block.get("text"))
        case "tool_use":
            order.append("call")
            reply.add_arguments(reply.start_call(index, block.get("id") or "", block["name"]), block.get("input") or "")
        case "thinking":
            order.append("thinking")
            reply.add_reasoning(block.get("thinking"))
            started = {name: block.get(name) or "" for name in ("type", "thinking", "signature")}
            reply.opaque.setdefault("thinking_blocks", []).append(started)
        case "redacted_thinking":
            order.append("thinking")
            reply.opaque.setdefault("thinking_blocks", []).append(block)


def _read_delta(index: int, delta: dict[str, Any], reply: ReplyBuilder) -> None:
    match delta.get("type"):
        case "text_delta":
            reply.add_text(delta["text"])
            if (order := reply.opaque.get("block_order")) and isinstance(order[-1], int):
                order[-1] += len(delta["text"])
        case "input_json_delta" if index in reply.call_at:
            reply.add_arguments(reply.call_at[index], delta["partial_json"])
        case "thinking_delta":
            reply.add_reasoning(delta["thinking"])
            reply.opaque["thinking_blocks"][-1]["thinking"] += delta["thinking"]
        case "signature_delta":
            reply.opaque["thinking_blocks"][-1]["signature"] += delta["signature"]


def _read_usage(usage: Mapping[str, Any] | None, reply: ReplyBuilder) -> None:
    """Reads token counts, which are running totals. `input_tokens` leaves out cache reads and writes."""
    reply.usage |= {
        name: count for name, count in (usage if isinstance(usage, Mapping) else {}).items() if isinstance(count, int)
    }
    if reply.usage:
        kinds = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        reply.usage["prompt_tokens"] = sum(reply.usage.get(kind, 0) for kind in kinds)
        reply.usage["completion_tokens"] = reply.usage.get("output_tokens", 0)
