"""Works out from a server's error which part of a request it won't take, so that the rest can be sent again."""

from __future__ import annotations

import re
from typing import NamedTuple

from agent_magics.models import body
from agent_magics.models.endpoints import Endpoint
from agent_magics.models.faults import Fault
from agent_magics.models.prompt import Request

# A chat can do without these, so an error that names one is enough, whatever else it says.
_SAMPLING = (
    *("top_k", "top_p", "min_p", "temperature", "frequency_penalty", "presence_penalty", "repetition_penalty"),
    *("logit_bias", "seed", "random_seed", "stop", "verbosity"),
)
# Errors name these for other reasons too, such as a broken schema, so there the error must say that it is unknown.
_OPTIONAL = ("stream_options", "response_format", "tool_choice", "parallel_tool_calls", "user")
_IS_UNKNOWN = re.compile("support|extra|unknown|unrecogni|unavail|deprecat", re.I)
_IS_OUT_OF_RANGE = re.compile(r"[<>≤≥]=? ?-?\d|[\[(]-?[\d.]+, ?[\d.]+[\])]|\d\.\.\d|between -?\d|(less|greater) than")
_BLAMES_ROLE = re.compile(
    r"\bsystem\b.{0,20}\b(role|message|prompt|instruction)|\broles?\b|developer instruction", re.I
)


class Refusal(NamedTuple):
    part: str
    note: str = ""


def refused_part(fault: Fault, request: Request, endpoint: Endpoint, prompt: str) -> Refusal | None:
    """None if sending less wouldn't help."""
    # llama.cpp reports a chat template's complaint as its own failure.
    is_refusal = fault.kind == "invalid" or (fault.kind == "model" and fault.status in (400, 422))
    if is_refusal and (refusal := _refused_field(fault, request, endpoint)):
        return refusal
    has_system = prompt.startswith('[{"role":"system"')
    if (is_refusal or fault.status == 500) and has_system and _BLAMES_ROLE.search(fault.detail):
        return Refusal(body.SYSTEM_ROLE, f"{endpoint.label} takes no system message, so it goes before the first one.")
    return None


def _refused_field(fault: Fault, request: Request, endpoint: Endpoint) -> Refusal | None:
    sent, words = body.fields(request, endpoint), set(re.findall(r"\w+", f"{fault.detail} {fault.field}".lower()))
    named = {name for name in sent if name in words or name.replace("_", "") in words}

    def noted(part: str) -> Refusal:
        return Refusal(part, f"{endpoint.label} doesn't take {part}, so it is left out ({fault.summary(endpoint)}).")

    if not _IS_OUT_OF_RANGE.search(fault.detail) and (sampling := [name for name in _SAMPLING if name in named]):
        return noted(sampling[0])
    if (asked := body.reasoning_fields(endpoint)) and words & {*asked, "reasoning", "thinking", "think"}:
        return noted(body.REASONING) if "reasoning" in endpoint.parameters else None
    if not _IS_UNKNOWN.search(fault.detail):
        return None
    if (limits := named & set(body.TOKEN_LIMITS)) and endpoint.refused.isdisjoint(body.TOKEN_LIMITS):
        return Refusal(min(limits))  # the other name for the limit takes its place
    name = next((name for name in _OPTIONAL if name in named), None)
    return None if name is None else noted(name) if name in endpoint.parameters else Refusal(name)
