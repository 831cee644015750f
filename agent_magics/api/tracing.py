"""The listener that turns events into OpenTelemetry spans, under its conventions for generative AI.

No message's text goes into a span, since those conventions leave content out unless it is asked for.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from agent_magics import __version__
from agent_magics.core.errors import UsageError
from agent_magics.core.events import Event
from agent_magics.core.messages import Reply
from agent_magics.models.providers import telemetry_name

try:
    from opentelemetry import trace
except ImportError:
    raise UsageError(
        "trace=otel needs OpenTelemetry: pip install opentelemetry-sdk. To do without: %agent_config trace=off"
    ) from None

_OPERATIONS = {
    "chat": "invoke_workflow",
    "turn": "invoke_agent",
    "model_call": "chat",
    "tool_call": "execute_tool",
    "block": "execute_tool",
}
_REQUEST_SETTINGS = {name: name for name in ("model", "temperature", "top_p", "seed", "max_tokens")}
_REQUEST_SETTINGS |= dict.fromkeys(("max_completion_tokens", "max_output_tokens"), "max_tokens")


class Tracer:
    def __init__(self) -> None:
        self._tracer = trace.get_tracer("agent_magics", __version__)
        self._open: dict[str, tuple[trace.Span, str]] = {}
        """Each span that hasn't ended, with the id of its outermost chat."""

    def __call__(self, event: Event) -> None:
        if event.phase == "start":
            self._start(event)
            return
        span, _ = self._open.pop(event.id)
        if attributes := _of_model_call(event.data):
            span.set_attributes(attributes)
            span.update_name(f"chat {attributes['gen_ai.request.model']}")
        if "stop_reason" in event.data:
            span.set_attribute("agent_magics.stop_reason", event.data["stop_reason"])
        result = event.data.get("result")
        if event.error or getattr(result, "is_error", False) or getattr(result, "exit_code", 0):
            span.set_attribute("error.type", event.error.partition(":")[0] if event.error else "tool_error")
            span.set_status(trace.StatusCode.ERROR, event.error)
        span.end(int(event.time * 1e9))

    def _start(self, event: Event) -> None:
        parent, chat = self._open.get(event.parent_id or "", (None, event.id))
        operation, name = _OPERATIONS[event.kind], "run_code" if event.kind == "block" else event.name
        attributes = {"gen_ai.operation.name": operation, "gen_ai.conversation.id": chat}
        named = {"invoke_workflow": "gen_ai.workflow.name", "execute_tool": "gen_ai.tool.name"}
        attributes[named.get(operation, "gen_ai.agent.name")] = name
        if call := event.data.get("call"):
            attributes |= {"gen_ai.tool.call.id": call.id, "gen_ai.tool.type": "function"}
        span = self._tracer.start_span(
            operation if event.kind == "model_call" else f"{operation} {name}",
            trace.set_span_in_context(parent) if parent else None,
            trace.SpanKind.CLIENT if event.kind == "model_call" else trace.SpanKind.INTERNAL,
            attributes,
            start_time=int(event.time * 1e9),
        )
        self._open[event.id] = span, chat


def _of_model_call(data: Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(reply := data.get("reply"), Reply):
        return _of_reply(reply)
    if "model" not in data:
        return {}
    return {"gen_ai.request.model": data["model"], "gen_ai.provider.name": telemetry_name(data["provider"])}


def _of_reply(reply: Reply) -> dict[str, Any]:
    usage, is_known = reply.usage, reply.request and reply.request.is_whole
    settings = json.loads(reply.request.text())["settings"] if reply.request and is_known else {"model": usage.model}
    asked = {f"gen_ai.request.{name}": settings[key] for key, name in _REQUEST_SETTINGS.items() if key in settings}
    return asked | {
        "gen_ai.provider.name": telemetry_name(settings.get("provider", "")),
        "gen_ai.response.model": usage.model,
        "gen_ai.response.finish_reasons": [
            "length" if reply.truncated else "tool_call" if reply.tool_calls else "stop"
        ],
        "gen_ai.usage.input_tokens": usage.prompt_tokens,
        "gen_ai.usage.output_tokens": usage.completion_tokens,
        "agent_magics.origin": usage.origin,
    }
