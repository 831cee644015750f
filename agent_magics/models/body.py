"""What is sent to one endpoint: the prompt, and the other fields as that provider and model want them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic_core import to_json

from agent_magics.models import coaching, json_tools, reasoning
from agent_magics.models.endpoints import Endpoint
from agent_magics.models.prompt import Request, shape, writes_code
from agent_magics.models.providers import MODEL_RULES, Provider
from agent_magics.redaction import redact

TOKEN_LIMITS = ("max_tokens", "max_completion_tokens")
# Beside the names of fields, these may stand in `Endpoint.refused`.
SYSTEM_ROLE, REASONING = "the system role", "reasoning"


def prompt_json(request: Request, endpoint: Endpoint) -> str:
    request, guidance = _as_offered(request, endpoint), []
    if request.tools and endpoint.provider.tools != "native":
        guidance.append(json_tools.guidance(request.tools, with_plan=endpoint.provider.tools == "schema"))
    if request.schema is not None:  # also where the server enforces it, since only this says what fields mean
        schema = json.dumps(request.schema, ensure_ascii=False)
        when = "Once you need no more tools, give" if request.tools else "Give"
        guidance.append(f"{when} your reply as one JSON object that fits this schema, and nothing else:\n{schema}")
    if endpoint.provider.small and _reasoning_level(endpoint) not in (None, "off"):
        guidance.append(coaching.THINK_FIRST)
    turns = shape(request, endpoint.provider, "\n\n".join(guidance))
    if SYSTEM_ROLE in endpoint.refused and turns[0]["role"] == "system":
        turns[:2] = [{**turns[1], "content": f"{turns[0]['content']}\n\n{turns[1]['content']}"}]
    return redact(to_json(turns).decode())


def _as_offered(request: Request, endpoint: Endpoint) -> Request:
    """Where a schema would shut tools out, they come first. A reply that must be corrected gets the schema alone."""
    is_either_or = endpoint.provider.tools == "native" and not endpoint.provider.schema_beside_tools
    return replace(request, tools=()) if is_either_or and request.is_correction else request


def reasoning_fields(endpoint: Endpoint) -> dict[str, Any]:
    level = _reasoning_level(endpoint)
    return reasoning.fields(endpoint.provider.reasoning_style, level) if level else {}


def _reasoning_level(endpoint: Endpoint) -> str | None:
    level: str | None = endpoint.parameters.get("reasoning", endpoint.provider.defaults.get("reasoning"))
    return None if REASONING in endpoint.refused else level


def fields(request: Request, endpoint: Endpoint) -> dict[str, Any]:
    request, provider = _as_offered(request, endpoint), endpoint.provider
    rule = next((rule for rule in MODEL_RULES if rule.names.match(endpoint.model)), None)
    body = {**provider.defaults, **endpoint.parameters, **reasoning_fields(endpoint)}
    extra = body.pop("extra_body", {})
    body.pop("reasoning", None)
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
        body["response_format"] = response_format
    elif provider.small and not (request.tools or thought_tokens) and (grammar := _grammar(request, provider)):
        body["grammar"] = grammar
    body |= {"model": endpoint.model, "stream": True, "stream_options": {"include_usage": True}}
    for name in (*provider.refuses, *(rule.refuses if rule else ())):
        body.pop(name, None)
    body = {provider.renames.get(name, name): value for name, value in body.items()} | extra
    return {name: value for name, value in body.items() if name not in endpoint.refused}


def _response_format(request: Request, endpoint: Endpoint) -> dict[str, Any] | None:
    provider = endpoint.provider
    if request.tools and provider.tools == "schema":
        return _json_schema(json_tools.schema(request, endpoint.parameters.get("tool_choice")))
    if request.schema is None or provider.json_mode == "prompt" or (request.tools and not provider.schema_beside_tools):
        return None
    is_free_form = provider.json_mode == "object" or request.schema == {"type": "object"}
    return {"type": "json_object"} if is_free_form else _json_schema(request.schema)


def _grammar(request: Request, provider: Provider) -> str | None:
    """What llama.cpp holds a small model's text to."""
    if request.choices:
        return "root ::= " + " | ".join(json.dumps(name, ensure_ascii=False) for name in request.choices)
    if request.style == "folded":
        return "root ::= [^<] .*"  # or it imitates the history's tags
    return coaching.ONE_PROGRAM if writes_code(request, provider) else None


def _json_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


def encode(prompt: str, other_fields: dict[str, Any]) -> bytes:
    """The prompt is most of a body, and is JSON already."""
    return b"".join((b'{"messages":', prompt.encode(), b",", to_json(other_fields)[1:]))
