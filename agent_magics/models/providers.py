"""How providers and their models differ, as data."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from agent_magics.core.messages import SCRIPTED
from agent_magics.models import reasoning
from agent_magics.models.config import PARAMETERS

DEFAULT_OPENAI_MODEL = "gpt-6-luna"


@dataclass(frozen=True)
class Provider:
    name: str
    base_url: str = ""
    keys: tuple[str, ...] = ()
    needs_key: bool = True
    other_addresses: tuple[str, ...] = ()
    """Further addresses that belong to it, as for other regions."""
    wire: str = "chat"
    """The protocol that it is reached by, unless a config or a model's rule names another."""
    has_responses: bool = False
    """Whether it is known to serve OpenAI's Responses API too."""
    address_variable: str = ""
    path: str = ""
    """The URL path to add to an address that names only a host."""
    variable_is_root: bool = False
    """Whether its own SDK adds `path` to whatever address the variable holds."""
    price_id: str | None = None
    free: bool = False
    token_limit: str = "max_tokens"
    json_mode: Literal["schema", "object", "prompt"] = "schema"
    tools: Literal["native", "schema", "prompt"] = "native"
    """Without native tools, calls are asked for as JSON: forced by a schema, or only by the prompt."""
    schema_beside_tools: bool = False
    """Whether a tool can still be called while a schema is enforced. Most servers force every token to fit it."""
    reasoning_style: reasoning.Style = "effort"
    renames: Mapping[str, str] = field(default_factory=dict)
    """Its own names for OpenAI's fields."""
    wants_back: tuple[str, ...] = ()
    """Fields of a reply that it wants back with the tool results."""
    message_defaults: Mapping[str, Any] = field(default_factory=dict)
    """Fields that each of the model's earlier messages must have, in a request with tools."""
    call_defaults: Mapping[str, Any] = field(default_factory=dict)
    """Placeholders for the provider's opaque fields in tool calls that another model made."""
    call_id: str = r"[\w-]{1,40}"
    refuses: tuple[str, ...] = ()
    small: bool = False
    defaults: Mapping[str, Any] = field(default_factory=dict)
    timeout: float = 600
    """Seconds of silence. A model that reasons may say nothing for minutes, so this is the official SDKs' limit."""

    @property
    def fixed_addresses(self) -> tuple[str, ...]:
        return (self.base_url, *self.other_addresses) if self.base_url else ()

    def on_wire(self, wire: str) -> Provider:
        return self if wire == self.wire else replace(self, wire=wire)

    @property
    def dialect(self) -> str:
        """Marks a reply's opaque fields, which go back only to where they came from."""
        return self.name if self.wire == "chat" else f"{self.name}/{self.wire}"


_ROWS = [
    Provider(
        "openai",
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        other_addresses=("https://eu.api.openai.com", "https://us.api.openai.com"),
        has_responses=True,
        price_id="openai",
        schema_beside_tools=True,
        token_limit="max_completion_tokens",
    ),
    Provider(
        "azure",
        keys=("AZURE_OPENAI_API_KEY",),
        address_variable="AZURE_OPENAI_ENDPOINT",
        path="/openai/v1",
        has_responses=True,
        price_id="azure",
        schema_beside_tools=True,
        token_limit="max_completion_tokens",
    ),
    Provider(
        "anthropic",
        "https://api.anthropic.com/v1",
        ("ANTHROPIC_API_KEY",),
        path="/v1",
        variable_is_root=True,
        wire="anthropic",
        price_id="anthropic",
        schema_beside_tools=True,
        reasoning_style="adaptive",
        json_mode="prompt",
    ),
    Provider(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        price_id="google",
        call_defaults={"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}},
    ),
    Provider(
        "dashscope",
        "https://dashscope.aliyuncs.com/compatible-mode/v1",
        ("DASHSCOPE_API_KEY",),
        other_addresses=("https://dashscope-intl.aliyuncs.com", "https://dashscope-us.aliyuncs.com"),
        path="/compatible-mode/v1",
        reasoning_style="switch",
        json_mode="object",
    ),
    Provider(
        "ollama",
        "http://localhost:11434/v1",
        ("OLLAMA_API_KEY",),
        needs_key=False,
        other_addresses=("https://ollama.com",),
        address_variable="OLLAMA_HOST",
        path="/v1",
        variable_is_root=True,
        free=True,
        wants_back=("reasoning",),
        refuses=("tool_choice",),
    ),
    Provider(
        "vllm",
        "http://localhost:8000/v1",
        ("VLLM_API_KEY",),
        needs_key=False,
        path="/v1",
        free=True,
        reasoning_style="template",
    ),
    Provider(
        "mistral",
        "https://api.mistral.ai/v1",
        ("MISTRAL_API_KEY",),
        path="/v1",
        price_id="mistral",
        renames={"seed": "random_seed"},
        call_id=r"[A-Za-z0-9]{9}",
    ),
    Provider(
        "deepseek",
        "https://api.deepseek.com",
        ("DEEPSEEK_API_KEY",),
        price_id="deepseek",
        reasoning_style="thinking",
        json_mode="object",
        wants_back=("reasoning_content",),
        message_defaults={"reasoning_content": ""},
    ),
    Provider(
        "openrouter",
        "https://openrouter.ai/api/v1",
        ("OPENROUTER_API_KEY",),
        price_id="openrouter",
        wants_back=("reasoning_details",),
    ),
    Provider(
        "groq",
        "https://api.groq.com/openai/v1",
        ("GROQ_API_KEY",),
        path="/openai/v1",
        variable_is_root=True,
        price_id="groq",
        token_limit="max_completion_tokens",
        json_mode="prompt",
    ),
    Provider("class", address_variable="AGENT_MAGICS_CLASS", path="/v1", schema_beside_tools=True),
    Provider("colab", needs_key=False, free=True, json_mode="prompt", tools="prompt", refuses=tuple(PARAMETERS)),
    Provider(
        "local",
        needs_key=False,
        free=True,
        tools="schema",
        small=True,
        reasoning_style="llama.cpp",
        defaults={"temperature": 0.3, "reasoning": "off"},
        timeout=900,
    ),
]
PROVIDERS = {row.name: row for row in _ROWS}
CLASS = PROVIDERS["class"]
"""The server of `agent-magics serve`. Its key is the token that `%agent_join` has stored for its address."""
API_TYPES = PROVIDERS | {"google": PROVIDERS["gemini"], **dict.fromkeys(("open_ai", "responses"), PROVIDERS["openai"])}
COMPATIBLE = Provider("the server", needs_key=False, wants_back=("reasoning_content", "reasoning_details"))
"""The provider for any other OpenAI-compatible server. It is never sent a key from the environment."""
SCRIPT = Provider(SCRIPTED, needs_key=False, free=True, json_mode="prompt", schema_beside_tools=True)


@dataclass(frozen=True)
class ModelRule:
    """The request rules of a family of OpenAI's models, wherever they are served."""

    names: re.Pattern[str]
    token_limit: str = "max_completion_tokens"
    refuses: tuple[str, ...] = ()
    with_tools: Mapping[str, Any] = field(default_factory=dict)
    """Extra fields that Chat Completions needs in a request with tools."""
    needs_responses: Literal["never", "for tools with reasoning", "for tools", "always"] = "never"


_SAMPLING = ("temperature", "top_p", "stop")
_NO_REASONING = {"reasoning_effort": "none"}
MODEL_RULES = [
    ModelRule(re.compile(r"(o\d|gpt-[5-9][\d.]*)-(pro|codex)|codex-"), refuses=_SAMPLING, needs_responses="always"),
    ModelRule(
        re.compile(r"gpt-(5\.[6-9]|6-(luna|sol))"),
        refuses=_SAMPLING,
        with_tools=_NO_REASONING,
        needs_responses="for tools with reasoning",
    ),
    ModelRule(re.compile(r"gpt-[6-9]"), refuses=_SAMPLING, with_tools=_NO_REASONING, needs_responses="for tools"),
    ModelRule(re.compile(r"gpt-5|o\d"), refuses=_SAMPLING),
    ModelRule(re.compile(r"gpt-4")),
]
BLIND_MODELS = re.compile(r"gpt-3\.5|gpt-4(-0314|-0613|-32k.*)?$|o[13]-mini|gpt-oss|deepseek-(chat|reasoner)$")


def telemetry_name(provider: str) -> str:
    """The provider's name in OpenTelemetry's conventions. An unknown server counts as OpenAI."""
    known = {"azure": "azure.ai.openai", "gemini": "gcp.gemini", "mistral": "mistral_ai"}
    return known.get(provider, provider if provider in (*PROVIDERS, SCRIPTED) else "openai")
