"""Puts a reply together from the chunks of its stream."""

from __future__ import annotations

import itertools
import json
import re
from typing import Any, Literal

from agent_magics import limits
from agent_magics.fences import find_fences
from agent_magics.messages import Reply, ToolCall, Usage
from agent_magics.models import json_tools, prices, text_calls
from agent_magics.models.endpoints import Endpoint
from agent_magics.models.faults import Fault
from agent_magics.models.prompt import Request
from agent_magics.redaction import clean

_THINK = "(think|thought|thinking)"
_THINKING = re.compile(rf"\s*<{_THINK}>(.*?)(?:</\1>\s*|\Z)", re.S)
# Some chat templates open the thought themselves, so only its end is in the reply. That ends a line or follows a
# sentence; in the middle of one, the tag is being talked about.
_END_OF_THINKING = re.compile(
    rf"</{_THINK}>(?=[ \t\r]*$)\s*|(?:^|(?<=[.!?。！？])|(?<=```))[ \t]{{0,8}}</{_THINK}>\s*", re.M
)
_MOST_TAGS = 50
_FINISHES: dict[Literal["whole", "cut", "filter", "broken"], str] = {
    "whole": "stop|stop_sequence|end_turn|eos|eos_token|complete|tool_calls|tool_use|function_call",
    "cut": "length|model_length|max_tokens|max_output_tokens|model_context_window_exceeded",
    "filter": "content_filter.*|safety|prohibited_content|blocklist|recitation|spii|refusal|sensitive",
    "broken": "insufficient_system_resource|.*error|abort|timeout|.*malformed_function_call",
}


def split_reasoning(content: str) -> tuple[str, str]:
    if found := _THINKING.match(content):
        return found[2].strip(), content[found.end() :]
    if "</th" in content:
        # A draft block that was left open ends with the thought, though a later block's fence may seem to close it.
        blocks = [fence for fence in find_fences(content) if fence.closed and "\n```" not in f"\n{fence.code}"]
        for end in itertools.islice(_END_OF_THINKING.finditer(content), _MOST_TAGS):
            if not any(fence.start < end.start() < fence.end for fence in blocks):
                thought = content[: end.start()]
                return ("", content) if f"<{end[1] or end[2]}>" in thought else (thought.strip(), content[end.end() :])
    return "", content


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
        self.fingerprint = ""
        self.notes: list[str] = []
        """For the person, about how the reply was read."""

    def add(self, chunk: dict[str, Any]) -> None:
        groq = chunk.get("x_groq") or {}
        if error := chunk.get("error") or groq.get("error"):
            raise Fault.from_error(None, error)
        self._model = chunk.get("model") or self._model
        self.fingerprint = chunk.get("system_fingerprint") or self.fingerprint
        self._usage = chunk.get("usage") or groq.get("usage") or self._usage
        for choice in (chunk.get("choices") or ())[:1]:
            if choice.get("error"):
                raise Fault.from_error(None, choice["error"])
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

    @property
    def _ending(self) -> str | None:
        reason = str(self.finish or "stop").lower()
        return next((ending for ending, reasons in _FINISHES.items() if re.fullmatch(reasons, reason)), None)

    @property
    def has_known_end(self) -> bool:
        return self._ending is not None

    def _take_calls_from(self, content: str, request: Request, endpoint: Endpoint) -> str:
        """What is left of the text."""
        if endpoint.provider.tools != "native":
            content, function = json_tools.read(content)
            if function:
                self._add_call({"function": function})
        if self._calls or self._ending == "cut" or endpoint.parameters.get("tool_choice") == "none":
            return content
        for function in text_calls.read(content, [tool["function"]["name"] for tool in request.tools]):
            self._add_call({"function": function})
            self.notes.append(f"{endpoint.label} wrote its call of {function['name']} as text. It is taken as a call.")
        return "" if self._calls else content

    def reply(self, request: Request, endpoint: Endpoint) -> Reply:
        if self._ending == "filter":
            raise Fault("filter", f"its content filter stopped the reply: {self.finish}")
        if self._ending == "broken":
            raise Fault("passing", f"the reply broke off: {self.finish}")
        if self._ending is None:
            self.notes.append(f"{endpoint.label} ended a reply with {self.finish!r:.60}, so it may not be whole.")
        thought, content = split_reasoning(clean("".join(self.pieces)))
        if endpoint.provider.small:  # llama.cpp leaves the line break that follows a thought
            content = content.strip("\n")
        if request.tools:
            content = self._take_calls_from(content, request, endpoint)
        calls: dict[str, ToolCall] = {}
        extras = {}
        for number, call in enumerate(self._calls):
            identifier = clean(str(call["id"]))
            if not identifier or identifier in calls:
                identifier = f"call_{len(request.turns)}_{number}"
            calls[identifier] = ToolCall(identifier, clean(str(call["name"])), clean("".join(call["arguments"])))
            extras[identifier] = call["extra"]
        reasoning = clean("".join(self.reasoning))
        opaque = {"reasoning": reasoning, "reasoning_content": reasoning, "reasoning_details": self._details}
        wanted = {name: opaque[name] for name in endpoint.provider.echo if opaque[name]}
        echo = {"provider": endpoint.provider.name, "message": wanted, "calls": extras}
        return Reply(
            content or (None if calls else ""),
            self._priced(endpoint),
            tuple(calls.values()),
            reasoning or thought,
            self._ending == "cut",
            clean(json.dumps(echo)) if calls else "",
        )

    def _priced(self, endpoint: Endpoint) -> Usage:
        named_by_server = self._model and endpoint.provider.name != "local"
        model = clean(str(self._model)) if named_by_server else endpoint.label
        tokens = int(self._usage.get("prompt_tokens") or 0), int(self._usage.get("completion_tokens") or 0)
        return Usage(model, *tokens, prices.cost(endpoint, model, self._usage))
