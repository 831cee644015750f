"""Works out from a server's error which part of a request it won't take, so that the rest can be sent again."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from agent_magics.models import reasoning
from agent_magics.models.endpoints import PICTURES, REASONING, TOKEN_LIMITS
from agent_magics.models.outgoing import SYSTEM_ROLE, Outgoing
from agent_magics.models.provider_errors import ProviderError

# Sampling parameters. A chat can do without them, so one is dropped if an error merely names it.
_SAMPLING = (
    *("top_k", "top_p", "min_p", "temperature", "frequency_penalty", "presence_penalty", "repetition_penalty"),
    *("logit_bias", "seed", "random_seed", "stop", "stop_sequences", "verbosity"),
)
# Fields that errors also name for other reasons, such as a bad schema. Dropped only if called unsupported.
_OPTIONAL = ("stream_options", "response_format", "tool_choice", "parallel_tool_calls", "user")
_REASONING_WORDS = ("reasoning", "thinking", "think")
_IS_UNKNOWN = re.compile("support|extra|unknown|unrecogni|unavail|deprecat", re.I)
_IS_OUT_OF_RANGE = re.compile(r"[<>≤≥]=? ?-?\d|[\[(]-?[\d.]+, ?[\d.]+[\])]|\d\.\.\d|between -?\d|(less|greater) than")
_WANTS_RESPONSES = re.compile(r"v1/responses|responses (api|endpoint)", re.I)
_BLAMES_SIGNED_REASONING = re.compile(r"signature.{0,80}thinking|thinking.{0,120}(signature|bound|modified)", re.I)
# An error about pictures means a text-only model only if it isn't about their number, size or format.
_IS_BLIND = re.compile(r"support|accept|allow|unknown|not an? |enabled|capab|mmproj|a string|at most 0|missing", re.I)
_BLAMES_THESE_PICTURES = re.compile(
    r"too (many|large|big|small)|exceed|maximum|limit|at most [1-9]|up to|\bsize|dimension|pixel|resolution|"
    r"format|mime|media.type|decod|corrupt|animated|invalid.(image|base64)|unsupported image\b(?!.(input|content|url))",
    re.I,
)
_BLAMES_ROLE = re.compile(
    r"\bsystem\b.{0,20}\b(role|message|prompt|instruction)|\broles?\b|developer instruction", re.I
)


class Refusal(NamedTuple):
    parts: Collection[str]
    """What to add to `Endpoint.refused`."""
    note: str = ""


def refused_part(fault: ProviderError, sent: Outgoing) -> Refusal | None:
    """The part of the request that the server rejected. None if sending less, or another protocol, wouldn't help."""
    endpoint = sent.endpoint
    if _needs_other_wire(fault, sent):
        return Refusal([f"wire:{sent.wire.name}"])
    if _BLAMES_SIGNED_REASONING.search(fault.detail) and fault.status == 400:
        # Claude's signed thinking is tied to the prompt before it, so it is invalid once that is changed or trimmed.
        return Refusal(signed) if (signed := sent.signed_reasoning) else None
    if sent.request.pictures and endpoint.sees and fault.blames_pictures:
        note = f"{endpoint.label} takes no pictures ({fault.summary(endpoint)})."
        return Refusal([PICTURES], note) if _says_model_is_blind(fault) else None
    is_refusal = fault.kind == "invalid" or (fault.kind == "model" and fault.status in (400, 422))
    if is_refusal and (refusal := _refused_field(fault, sent)):
        return refusal
    has_system = sent.prompt.startswith('[{"role":"system"')
    # llama.cpp reports a chat template's error as status 500.
    if (is_refusal or fault.status == 500) and has_system and _BLAMES_ROLE.search(fault.detail):
        return Refusal([SYSTEM_ROLE], f"{endpoint.label} takes no system message, so it goes before the first one.")
    return None


def _says_model_is_blind(fault: ProviderError) -> bool:
    """Whether the error means a text-only model. llama.cpp and Ollama say so with 500, OpenRouter with 404."""
    is_refusal = fault.kind in ("invalid", "model", "passing") and fault.status in (400, 404, 415, 422, 500)
    return is_refusal and bool(_IS_BLIND.search(fault.detail)) and not _BLAMES_THESE_PICTURES.search(fault.detail)


def _needs_other_wire(fault: ProviderError, sent: Outgoing) -> bool:
    endpoint = sent.endpoint
    protocols = endpoint.protocols(has_tools=bool(sent.request.tools))
    if sent.wire.name == "chat":
        is_our_effort = "reasoning_effort" in sent.fields.keys() - endpoint.parameters.keys() and sent.request.tools
        must_think = is_our_effort and endpoint.provider.has_responses and "reasoning_effort" in fault.detail
        is_asked = bool(must_think or _WANTS_RESPONSES.search(fault.detail))
        return "responses" in protocols and fault.status in (400, 404) and is_asked
    is_gateway = endpoint.base_url != endpoint.provider.base_url  # a gateway may serve only Chat Completions
    return "chat" in protocols and is_gateway and fault.status in (404, 405) and "model" not in fault.detail.lower()


def _refused_field(fault: ProviderError, sent: Outgoing) -> Refusal | None:
    endpoint, words = sent.endpoint, set(re.findall(r"\w+", f"{fault.detail} {fault.field}".lower()))
    named = {name for name in sent.fields if name in words or name.replace("_", "") in words}

    def noted(part: str) -> Refusal:
        """A refusal with a notice, for an option that the user set. Later cells name it, but can't give the reason."""
        return Refusal([part], f"{endpoint.label} turned down {part} ({fault.summary(endpoint)}).")

    if not _IS_OUT_OF_RANGE.search(fault.detail) and (sampling := [name for name in _SAMPLING if name in named]):
        return noted(sampling[0])
    for part, blaming in sent.wire.optional_parts.items():
        if part not in endpoint.refused and words.intersection(blaming):
            return Refusal([part])
    level = endpoint.reasoning_level
    if level and words & {*reasoning.fields(endpoint.provider.reasoning_style, level), *_REASONING_WORDS}:
        return noted(REASONING) if "reasoning" in endpoint.parameters else None
    if not _IS_UNKNOWN.search(fault.detail) or (named & set(TOKEN_LIMITS) and "too large" in fault.detail):
        return None
    if (limits := named & set(TOKEN_LIMITS)) and endpoint.refused.isdisjoint(TOKEN_LIMITS):
        return Refusal([min(limits)])  # the other name for the limit takes its place
    name = next((name for name in _OPTIONAL if name in named), None)
    return None if name is None else noted(name) if name in endpoint.parameters else Refusal([name])
