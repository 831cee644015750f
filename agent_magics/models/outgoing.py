"""A request as it goes to one endpoint: its protocol, its prompt and its other fields."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import to_json

from agent_magics.core.json_text import as_json
from agent_magics.core.redaction import redact
from agent_magics.models import json_tools, prices, prompt_pictures, small_model_prompts
from agent_magics.models.endpoints import Endpoint
from agent_magics.models.prompt import PromptMessage, Request, shape
from agent_magics.models.protocols import PROTOCOLS, WireProtocol
from agent_magics.models.schema_outline import outline

SYSTEM_ROLE = "the system role"
"""The entry in `Endpoint.refused` for a server that rejects system messages."""
TOKENS_A_PICTURE = 1600
_SIGNED = ("thinking_blocks", "reasoning_details")
_NO_SETTINGS = ("tools", "response_format", "stream", "stream_options", "return_progress")


@dataclass(frozen=True)
class Outgoing:
    request: Request
    endpoint: Endpoint
    wire: WireProtocol
    prompt: str
    """The messages as JSON, in the common shape that every protocol encodes from."""
    fields: dict[str, Any]

    @classmethod
    def of(cls, request: Request, endpoint: Endpoint) -> Outgoing:
        provider = endpoint.provider
        # If enforcing a schema would prevent tool calls, tools win, except in a correction, which gets only the schema.
        if request.is_correction and provider.tools == "native" and not provider.schema_beside_tools:
            request = replace(request, tools=())
        wire = PROTOCOLS[endpoint.protocols(has_tools=bool(request.tools))[0]]
        fields = wire.fields(request, endpoint) | endpoint.parameters.get("extra_body", {})
        fields = {name: value for name, value in fields.items() if name not in endpoint.refused}
        return cls(request, endpoint, wire, _prompt_json(request, endpoint, wire), fields)

    @property
    def whole_prompt(self) -> str:
        """The prompt with its pictures' data in place of their references."""
        return prompt_pictures.with_data(self.prompt, self.request.pictures)

    @property
    def signed_reasoning(self) -> list[str]:
        """The names under which `Endpoint.refused` would list the signed reasoning of the prompt's messages."""
        return [_signed(message) for message in json.loads(self.prompt) if not message.keys().isdisjoint(_SIGNED)]

    @property
    def estimated_tokens(self) -> int:
        """An estimate of the prompt's tokens, for when the server reports none."""
        pictures = TOKENS_A_PICTURE * self.prompt.count(f'"{prompt_pictures.SCHEME}')
        return prices.estimated_tokens([self.prompt, as_json(self.request.tools)]) + pictures

    @property
    def details(self) -> str:
        """What `ChatResult.request` shows beside the messages, as JSON."""
        settings = {name: value for name, value in self.fields.items() if name not in _NO_SETTINGS}
        endpoint = self.endpoint
        settings |= {
            "model": endpoint.model or endpoint.label,
            "provider": endpoint.provider.name,
            "wire": self.wire.name,
        }
        return as_json({"tools": self.request.tools, "schema": self.request.schema, "settings": settings})


def _signed(message: PromptMessage) -> str:
    return f"the reasoning before {message['tool_calls'][0]['id']}"


def _prompt_json(request: Request, endpoint: Endpoint, wire: WireProtocol) -> str:
    provider, guidance = endpoint.provider, []
    if request.tools and provider.tools != "native":
        guidance.append(json_tools.guidance(request.tools, with_plan=provider.tools == "schema"))
    if request.schema is not None:  # also where the server enforces it, since only this says what fields mean
        when = "Once you need no more tools, give" if request.tools else "Give"
        if provider.small:
            guidance.append(f"{when} your reply as one JSON object, and nothing else. {outline(request.schema)}")
        else:
            schema = json.dumps(request.schema, ensure_ascii=False)
            guidance.append(f"{when} your reply as one JSON object that fits this schema, and nothing else:\n{schema}")
    if provider.small and endpoint.reasoning_level not in (None, "off"):
        guidance.append(small_model_prompts.THINK_FIRST)
    messages = shape(request, provider.on_wire(wire.name), "\n\n".join(guidance), sees=endpoint.sees)
    for message in messages if endpoint.refused else ():
        for name in _SIGNED if "tool_calls" in message and _signed(message) in endpoint.refused else ():
            message.pop(name, None)
    if SYSTEM_ROLE in endpoint.refused and messages[0]["role"] == "system":
        system, first = f"{messages.pop(0)['content']}\n\n", messages[0]["content"]
        messages[0]["content"] = (
            system + first if isinstance(first, str) else [{"type": "text", "text": system}, *first]
        )
    return redact(to_json(messages).decode())
