"""OpenAI's Responses API. Nothing is stored with the provider: each request holds the whole conversation."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from pydantic_core import to_json

from agent_magics.models.endpoints import TOKEN_LIMITS, Endpoint
from agent_magics.models.prices import count_in
from agent_magics.models.prompt import PromptMessage, Request
from agent_magics.models.protocols.base import SCHEMA, WireProtocol, enforced_schema
from agent_magics.models.provider_errors import ProviderError
from agent_magics.models.reply_builder import ReplyBuilder

_SAME = ("temperature", "top_p", "user")
_FEWEST_TOKENS = 16  # the server refuses a lower limit


class ResponsesWire(WireProtocol):
    name, path = "responses", "/responses"
    lacks = ("stop", "seed", "top_k", "frequency_penalty", "presence_penalty", "logit_bias")
    optional_parts: ClassVar = {
        "include": ("include", "encrypted"),
        "summary": ("summary", "summaries"),
        SCHEMA: ("format", "response_format", "json_schema"),
    }

    def fields(self, request: Request, endpoint: Endpoint) -> dict[str, Any]:
        options = endpoint.options()
        body = {name: options[name] for name in _SAME if name in options}
        if limits := [options[name] for name in TOKEN_LIMITS if name in options]:
            body["max_output_tokens"] = max(limits[-1], _FEWEST_TOKENS)
        level = endpoint.reasoning_level
        if effort := ("none" if level == "off" else level) or options.get("reasoning_effort"):
            shows = effort != "none" and "summary" not in endpoint.refused
            body["reasoning"] = {"effort": effort} | ({"summary": "auto"} if shows else {})
        if request.tools:
            body |= _tool_fields(request, options)
        text = {"verbosity": options["verbosity"]} if "verbosity" in options else {}
        if (schema := enforced_schema(request, endpoint)) == {"type": "object"}:
            text["format"] = {"type": "json_object"}
        elif schema is not None:
            text["format"] = {"type": "json_schema", "name": "reply", "schema": schema, "strict": False}
        return body | ({"text": text} if text else {}) | {"model": endpoint.model, "stream": True, "store": False}

    def encode(self, prompt: str, fields: Mapping[str, Any]) -> bytes:
        return to_json({"input": [item for message in json.loads(prompt) for item in _items(message)], **fields})

    def read(self, event: dict[str, Any], reply: ReplyBuilder) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                reply.add_text(event.get("delta"))
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                reply.add_reasoning(event.get("delta"))
            case "response.reasoning_summary_part.added" if reply.reasoning:
                reply.add_reasoning("\n\n")
            case "response.output_item.done":
                _read_item(event["item"], reply)
            case "response.completed" | "response.incomplete" | "response.failed":
                _read_end(event["response"], reply)
            case "error":
                raise ProviderError.from_error(None, event)
            case None if event.get("object") == "response":
                for item in event.get("output") or ():
                    _read_unstreamed_text(item, reply)
                    _read_item(item, reply)
                _read_end(event, reply)

    def finish(self, fields: Mapping[str, Any], reply: ReplyBuilder) -> None:
        """Detects a reply cut off by the token limit, which Ollama reports as complete."""
        written = count_in(reply.usage, "completion_tokens")
        if reply.finish == "stop" and written >= fields.get("max_output_tokens", math.inf):
            reply.finish = "max_output_tokens"


def _tool_fields(request: Request, options: Mapping[str, Any]) -> dict[str, Any]:
    # Left to itself, this API makes a tool strict, and so makes each of its optional arguments required.
    tools = [{"type": "function", "parameters": None, "strict": False, **tool["function"]} for tool in request.tools]
    fields: dict[str, Any] = {"tools": tools, "include": ["reasoning.encrypted_content"]}
    if choice := options.get("tool_choice"):
        fields["tool_choice"] = {"type": "function", **choice["function"]} if isinstance(choice, Mapping) else choice
    if "parallel_tool_calls" in options:
        fields["parallel_tool_calls"] = options["parallel_tool_calls"]
    return fields


def _items(message: PromptMessage) -> Iterator[dict[str, Any]]:
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
        return
    yield from message.get("reasoning_items", ())
    if content := message["content"]:
        content = content if isinstance(content, str) else list(map(_input_block, content))
        phase = {"phase": message["phase"]} if "phase" in message else {}
        yield {"type": "message", "role": message["role"], "content": content, **phase}
    for call in message.get("tool_calls", ()):
        item_id = {"id": call["item_id"]} if "item_id" in call and "reasoning_items" in message else {}
        yield {"type": "function_call", "call_id": call["id"], **call["function"], **item_id}


def _input_block(block: Mapping[str, Any]) -> dict[str, Any]:
    if block["type"] == "text":
        return {"type": "input_text", "text": block["text"]}
    return {"type": "input_image", "image_url": block["image_url"]["url"], "detail": "auto"}


def _read_item(item: dict[str, Any], reply: ReplyBuilder) -> None:
    if item["type"] == "function_call":
        call = reply.start_call(None, item.get("call_id") or "", item.get("name") or "")
        reply.add_arguments(call, item.get("arguments"))
        call.opaque = {"item_id": item["id"]} if item.get("id") else {}
    elif item["type"] == "reasoning" and (item.get("encrypted_content") or item.get("content")):
        # Keep only items with content: a bare id can't be looked up by a server that stores nothing.
        kept = {name: item[name] for name in ("type", "id", "content", "encrypted_content") if item.get(name)}
        reply.opaque.setdefault("reasoning_items", []).append(kept | {"summary": item.get("summary") or []})
    elif item["type"] == "message" and item.get("phase"):
        reply.opaque["phase"] = item["phase"]


def _read_unstreamed_text(item: dict[str, Any], reply: ReplyBuilder) -> None:
    add = reply.add_reasoning if item["type"] == "reasoning" else reply.add_text
    for part in item.get("summary") or item.get("content") or ():
        add(part.get("text") or part.get("refusal"))


def _read_end(response: dict[str, Any], reply: ReplyBuilder) -> None:
    if response.get("error") or response.get("status") == "failed":
        raise ProviderError.from_error(None, response.get("error"))
    reply.model = response.get("model") or reply.model
    is_incomplete = response.get("status") == "incomplete"
    reply.finish = (response.get("incomplete_details") or {}).get("reason") or (
        "incomplete" if is_incomplete else "stop"
    )
    if isinstance(usage := response.get("usage"), dict):
        reply.usage = {
            "prompt_tokens": usage.get("input_tokens"),
            "completion_tokens": usage.get("output_tokens"),
            "prompt_tokens_details": usage.get("input_tokens_details"),
            **{name: usage[name] for name in ("cost", "cost_details", "is_byok") if name in usage},
        }
