"""What is sent to one endpoint: the prompt, and the other fields as that provider and model want them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

from agent_magics.models import json_tools
from agent_magics.models.endpoints import Endpoint
from agent_magics.models.prompt import Request, shape
from agent_magics.models.providers import MODEL_RULES
from agent_magics.redaction import redact

OPTIONAL_FIELDS = ("stream_options", "response_format", "temperature", "top_p", "stop", "seed", "tool_choice")
TOKEN_LIMITS = ("max_tokens", "max_completion_tokens")


def prompt_json(request: Request, endpoint: Endpoint) -> str:
    guidance = []
    if request.tools and endpoint.provider.tools != "native":
        guidance.append(json_tools.guidance(request.tools))
    if request.schema is not None:  # also where the server enforces it, since only this says what fields mean
        schema = json.dumps(request.schema, ensure_ascii=False)
        guidance.append(f"Give your reply as one JSON object that fits this schema, and nothing else:\n{schema}")
    return redact(to_json(shape(request, endpoint.provider, "\n\n".join(guidance))).decode())


def fields(request: Request, endpoint: Endpoint) -> dict[str, Any]:
    provider = endpoint.provider
    rule = next((rule for rule in MODEL_RULES if rule.names.match(endpoint.model)), None)
    body = {**provider.defaults, **endpoint.parameters}
    extra = body.pop("extra_body", {})
    if given := [body.pop(name) for name in TOKEN_LIMITS if name in body]:
        preferred = rule.token_limit if rule else provider.token_limit
        names = [name for name in (preferred, *TOKEN_LIMITS) if name not in endpoint.refused]
        body |= dict.fromkeys(names[:1], given[-1])
    if request.tools and provider.tools == "native":
        body = {**(rule.with_tools if rule else {}), **body, "tools": request.tools}
    else:
        body.pop("tool_choice", None)
        body.pop("parallel_tool_calls", None)
    if request.tools and provider.tools == "schema":
        body["response_format"] = _json_schema(json_tools.schema(request, endpoint.parameters.get("tool_choice")))
    elif request.schema is not None and provider.json_mode != "prompt":
        is_free_form = provider.json_mode == "object" or request.schema == {"type": "object"}
        body["response_format"] = {"type": "json_object"} if is_free_form else _json_schema(request.schema)
    if request.choices and provider.small:
        body["grammar"] = "root ::= " + " | ".join(json.dumps(name, ensure_ascii=False) for name in request.choices)
    elif provider.small and request.style == "folded" and "response_format" not in body:
        body["grammar"] = "root ::= [^<] .*"  # or it imitates the history's tags
    body |= {"model": endpoint.model, "stream": True, "stream_options": {"include_usage": True}}
    for name in (*provider.refuses, *(rule.refuses if rule else ()), *endpoint.refused):
        body.pop(name, None)
    return {**body, **extra}


def _json_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


def encode(prompt: str, other_fields: dict[str, Any]) -> bytes:
    """The prompt is most of a body, and is JSON already."""
    return b"".join((b'{"messages":', prompt.encode(), b",", to_json(other_fields)[1:]))
