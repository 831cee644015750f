"""OpenAI's chat-completions protocol, which most servers speak, each in its own way."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

from agent_magics.models import json_tools, reasoning, small_model_prompts
from agent_magics.models.endpoints import TOKEN_LIMITS, Endpoint
from agent_magics.models.prices import count_in
from agent_magics.models.prompt import Request, writes_code
from agent_magics.models.protocols.base import SCHEMA, WireProtocol, enforced_schema
from agent_magics.models.provider_errors import ProviderError
from agent_magics.models.providers import Provider
from agent_magics.models.reply_builder import ReplyBuilder


class ChatWire(WireProtocol):
    name, path = "chat", "/chat/completions"

    def fields(self, request: Request, endpoint: Endpoint) -> dict[str, Any]:
        provider, rule, level = endpoint.provider, endpoint.rule, endpoint.reasoning_level
        body = endpoint.options() | (reasoning.fields(provider.reasoning_style, level) if level else {})
        thought_tokens = body.get("thinking_budget_tokens", 0)  # llama.cpp counts them against the reply's limit
        if given := [body.pop(name) for name in TOKEN_LIMITS if name in body]:
            preferred = rule.token_limit if rule else provider.token_limit
            names = [name for name in (preferred, *TOKEN_LIMITS) if name not in endpoint.refused]
            body |= dict.fromkeys(names[:1], given[-1] + thought_tokens if thought_tokens else given[-1])
        if request.tools and provider.tools == "native":
            body = {**(rule.with_tools if rule else {}), **body, "tools": request.tools}
        else:
            body.pop("tool_choice", None)
            body.pop("parallel_tool_calls", None)
        if response_format := _response_format(request, endpoint):
            body[SCHEMA] = response_format
        elif provider.small and not (request.tools or thought_tokens) and (grammar := _grammar(request, provider)):
            body["grammar"] = grammar
        body |= {"model": endpoint.model, "stream": True, "stream_options": {"include_usage": True}}
        body |= {"return_progress": True} if provider.name == "local" else {}
        return {provider.renames.get(name, name): value for name, value in body.items()}

    def encode(self, prompt: str, fields: Mapping[str, Any]) -> bytes:
        return b"".join((b'{"messages":', prompt.encode(), b",", to_json(fields)[1:]))

    def read(self, event: dict[str, Any], reply: ReplyBuilder) -> None:
        groq = event.get("x_groq") or {}
        if error := event.get("error") or groq.get("error"):
            raise ProviderError.from_error(None, error)
        if isinstance(progress := event.get("prompt_progress"), dict):
            reply.on_reading(*(count_in(progress, name) for name in ("cache", "processed", "total")))
        reply.model = event.get("model") or reply.model
        reply.fingerprint = event.get("system_fingerprint") or reply.fingerprint
        if (usage := event.get("usage") or groq.get("usage")) and isinstance(usage, dict):
            reply.usage = usage
        for choice in (event.get("choices") or ())[:1]:
            if choice.get("error"):
                raise ProviderError.from_error(None, choice["error"])
            reply.finish = choice.get("finish_reason") or reply.finish
            _read_delta(choice.get("delta") or choice.get("message") or {}, reply)


def _response_format(request: Request, endpoint: Endpoint) -> dict[str, Any] | None:
    provider, schema = endpoint.provider, enforced_schema(request, endpoint)
    if request.tools and provider.tools == "schema":
        schema = json_tools.schema(request, endpoint.parameters.get("tool_choice"))
    elif schema is None or provider.json_mode == "prompt":
        return None
    elif provider.json_mode == "object" or schema == {"type": "object"}:
        return {"type": "json_object"}
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


def _grammar(request: Request, provider: Provider) -> str | None:
    """The grammar that llama.cpp constrains a small model's reply to, if any."""
    if request.choices:
        return "root ::= " + " | ".join(json.dumps(name, ensure_ascii=False) for name in request.choices)
    if request.style == "folded":
        return "root ::= [^<] .*"  # or it imitates the history's tags
    return small_model_prompts.ONE_PROGRAM if writes_code(request, provider) else None


def _read_delta(delta: dict[str, Any], reply: ReplyBuilder) -> None:
    content = delta.get("content") or delta.get("refusal")
    if isinstance(content, str):
        reply.add_text(content)
    elif content:  # Mistral's reasoning models send typed parts
        for part in content:
            reply.add_text(part.get("text"))
            for thought in part.get("thinking") or ():
                reply.add_reasoning(thought.get("text"))
    if thought := delta.get("reasoning_content") or delta.get("reasoning"):
        reply.add_reasoning(thought)
    for detail in delta.get("reasoning_details") or ():
        _read_detail(detail, reply.opaque.setdefault("reasoning_details", []))
    for fragment in delta.get("tool_calls") or ():
        _read_call(fragment, reply)


def _read_detail(detail: dict[str, Any], details: list[dict[str, Any]]) -> None:
    """Joins a piece of `reasoning_details`, which OpenRouter streams in pieces and wants back whole."""
    last = details[-1] if details else {}
    if "data" in detail or not last or any(last.get(key) != detail.get(key) for key in ("type", "index")):
        details.append(dict(detail))
        return
    for key, value in detail.items():
        if value:
            last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value


def _read_call(fragment: dict[str, Any], reply: ReplyBuilder) -> None:
    function, index = fragment.get("function") or {}, fragment.get("index")
    call = reply.call_at.get(index)
    # Gemini gives calls no index, so a new function name starts the next call.
    is_other = call and function.get("name") and (index is None or fragment.get("id") not in (None, "", call.id))
    if call is None or is_other:
        call = reply.start_call(index)
    call.id = call.id or fragment.get("id") or ""
    call.name = call.name or function.get("name") or ""
    reply.add_arguments(call, function.get("arguments"))
    call.opaque |= {key: one for key, one in fragment.items() if key not in ("id", "index", "type", "function") and one}
