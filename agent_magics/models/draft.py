"""Puts a reply together from the chunks of its stream."""

from __future__ import annotations

import json
import re
from typing import Any

from agent_magics import limits
from agent_magics.messages import Reply, ToolCall, Usage
from agent_magics.models import json_tools, prices
from agent_magics.models.endpoints import Endpoint
from agent_magics.models.faults import Fault
from agent_magics.models.prompt import Request
from agent_magics.redaction import clean

_THINKING = re.compile(r"\s*<(think|thought|thinking)>(.*?)(?:</\1>\s*|\Z)", re.S)
# Some chat templates open the thought themselves, so only its end is in the reply.
_THINKING_ALREADY_OPEN = re.compile(r"()((?:(?!<think>|```).)*?)^</think>\s*", re.S | re.M)


def split_reasoning(content: str) -> tuple[str, str]:
    found = _THINKING.match(content) or ("</think>" in content and _THINKING_ALREADY_OPEN.match(content))
    return (found[2].strip(), content[found.end() :]) if found else ("", content)


class Draft:
    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.reasoning: list[str] = []
        self.finish: str | None = None
        self._calls: list[dict[str, Any]] = []
        self._call_at: dict[Any, dict[str, Any]] = {}
        self._details: list[dict[str, Any]] = []
        self._usage: dict[str, Any] = {}
        self._model = ""
        self.size = 0

    def add(self, chunk: dict[str, Any]) -> None:
        groq = chunk.get("x_groq") or {}
        if error := chunk.get("error") or groq.get("error"):
            raise Fault.from_error(None, error)
        self._model = chunk.get("model") or self._model
        self._usage = chunk.get("usage") or groq.get("usage") or self._usage
        for choice in (chunk.get("choices") or ())[:1]:
            if choice.get("error") or choice.get("finish_reason") == "error":
                raise Fault.from_error(None, choice.get("error") or "the reply broke off")
            self.finish = choice.get("finish_reason") or self.finish
            self._add_delta(choice.get("delta") or choice.get("message") or {})
        if self.size > limits.MESSAGE_CHARS:
            raise Fault("invalid", f"the reply passed {limits.MESSAGE_CHARS:,} characters; set max_tokens")

    def _add_delta(self, delta: dict[str, Any]) -> None:
        content = delta.get("content") or delta.get("refusal")
        if isinstance(content, str):
            self._keep(self.pieces, content)
        elif content:  # Mistral's reasoning models send typed parts
            for part in content:
                self._keep(self.pieces, part.get("text"))
                for thought in part.get("thinking") or ():
                    self._keep(self.reasoning, thought.get("text"))
        self._keep(self.reasoning, delta.get("reasoning_content") or delta.get("reasoning"))
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        for fragment in delta.get("tool_calls") or ():
            self._add_call(fragment)

    def _keep(self, pieces: list[str], text: Any) -> None:
        if text and isinstance(text, str):
            pieces.append(text)
            self.size += len(text)

    def _add_detail(self, detail: dict[str, Any]) -> None:
        last = self._details[-1] if self._details else {}
        if "data" in detail or not last or any(last.get(key) != detail.get(key) for key in ("type", "index")):
            self._details.append(dict(detail))
            return
        for key, value in detail.items():
            if value:
                last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value

    def _add_call(self, fragment: dict[str, Any]) -> None:
        function, index = fragment.get("function") or {}, fragment.get("index")
        call = self._call_at.get(index)
        # Gemini numbers no calls, so there a name starts the next one.
        is_other = call and function.get("name") and (index is None or fragment.get("id") not in (None, "", call["id"]))
        if call is None or is_other:
            call = self._call_at[index] = {"id": "", "name": "", "arguments": [], "extra": {}}
            self._calls.append(call)
        call["id"] = call["id"] or fragment.get("id") or ""
        call["name"] = call["name"] or function.get("name") or ""
        arguments = function.get("arguments")
        self._keep(call["arguments"], json.dumps(arguments) if isinstance(arguments, dict) else arguments)
        known = ("id", "index", "type", "function")
        call["extra"] |= {key: value for key, value in fragment.items() if key not in known and value}

    def reply(self, request: Request, endpoint: Endpoint) -> Reply:
        if self.finish == "content_filter":
            raise Fault("filter", "its content filter stopped the reply")
        thought, content = split_reasoning(clean("".join(self.pieces)))
        if request.tools and endpoint.provider.tools != "native":
            content, function = json_tools.read(content)
            if function:
                self._add_call({"function": function})
        calls: dict[str, ToolCall] = {}
        extras = {}
        for number, call in enumerate(self._calls):
            identifier = clean(str(call["id"]))
            if not identifier or identifier in calls:
                identifier = f"call_{len(request.turns)}_{number}"
            calls[identifier] = ToolCall(identifier, clean(str(call["name"])), clean("".join(call["arguments"])))
            extras[identifier] = call["extra"]
        reasoning = clean("".join(self.reasoning))
        opaque = {"reasoning_content": reasoning, "reasoning_details": self._details}
        wanted = {name: opaque[name] for name in endpoint.provider.echo if opaque[name]}
        echo = {"provider": endpoint.provider.name, "message": wanted, "calls": extras}
        return Reply(
            content or (None if calls else ""),
            self._priced(endpoint),
            tuple(calls.values()),
            reasoning or thought,
            self.finish == "length",
            clean(json.dumps(echo)) if calls else "",
        )

    def _priced(self, endpoint: Endpoint) -> Usage:
        named_by_server = self._model and endpoint.provider.name != "local"
        model = clean(str(self._model)) if named_by_server else endpoint.label
        tokens = int(self._usage.get("prompt_tokens") or 0), int(self._usage.get("completion_tokens") or 0)
        return Usage(model, *tokens, prices.cost(endpoint, model, self._usage))
