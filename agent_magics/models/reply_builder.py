"""Puts a reply together from what a protocol reads in its stream."""

from __future__ import annotations

import functools
import itertools
import json
import re
from collections.abc import Callable
from typing import Any, Literal

from agent_magics.core import limits
from agent_magics.core.errors import one_line
from agent_magics.core.fences import find_fences
from agent_magics.core.messages import Reply, Usage
from agent_magics.core.parts import ToolCall
from agent_magics.core.redaction import clean
from agent_magics.models import json_tools, prices
from agent_magics.models.endpoints import Endpoint
from agent_magics.models.prompt import Request
from agent_magics.models.provider_errors import ProviderError
from agent_magics.models.providers import CLASS, Provider
from agent_magics.models.tool_calls import PartialCall, without_repeats, written_as_text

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
    "cut": "length|model_length|max_tokens|max_output_tokens|model_context_window_exceeded|incomplete",
    "filter": "content_filter.*|safety|prohibited_content|blocklist|recitation|spii|refusal|sensitive",
    "broken": "insufficient_system_resource|.*error|abort|timeout|.*malformed_function_call|schema_enforcement_failed",
}


@functools.lru_cache(maxsize=32)
def _ending_of(reason: str) -> str | None:
    return next((ending for ending, reasons in _FINISHES.items() if re.fullmatch(reasons, reason.lower())), None)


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


def _new_call_id(request: Request, number: int) -> str:
    """A compacted history has had each of its lengths before, so it may hold the first choice already."""
    taken = {call.id for item in request.history for call in item.message.tool_calls}
    return next(
        one for place in itertools.count(len(request.history)) if (one := f"call_{place}_{number}") not in taken
    )


class ReplyBuilder:
    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.reasoning: list[str] = []
        self.call_at: dict[Any, PartialCall] = {}
        """The latest call at each of the stream's indexes."""
        self.opaque: dict[str, Any] = {}
        """Fields that the provider may want back with the tool results, such as its signed reasoning."""
        self.finish: str | None = None
        self.usage: dict[str, Any] = {}
        """Token counts, under the names that Chat Completions uses, such as `prompt_tokens`."""
        self.model = self.fingerprint = ""
        self.size = 0
        self.may_be_billed = False
        """Whether the server has, or may have, started work on the request."""
        self.notes: list[str] = []
        """Notices for the person about how the reply was read."""
        self.on_reading: Callable[[int, int, int], None] = lambda known, read, total: None
        """Is told how many of the prompt's tokens the server knew already, has read by now, and has in all."""
        self.on_growth: Callable[[], None] = lambda: None
        self._calls: list[PartialCall] = []

    def add_text(self, text: Any) -> None:
        self._keep(self.pieces, text)

    def add_reasoning(self, text: Any) -> None:
        self._keep(self.reasoning, text)

    def start_call(self, index: Any = None, identifier: str = "", name: str = "") -> PartialCall:
        call = self.call_at[index] = PartialCall(identifier, name)
        self._calls.append(call)
        return call

    def add_arguments(self, call: PartialCall, arguments: Any) -> None:
        self._keep(call.arguments, json.dumps(arguments) if isinstance(arguments, dict) else arguments)

    def _keep(self, pieces: list[str], text: Any) -> None:
        if text and isinstance(text, str):
            pieces.append(text)
            self.size += len(text)
            if self.size > limits.MESSAGE_CHARS:
                raise ProviderError("invalid", f"the reply passed {limits.MESSAGE_CHARS:,} characters; set max_tokens")
            self.on_growth()

    @property
    def _ending(self) -> str | None:
        return _ending_of(str(self.finish or "stop"))

    @property
    def has_known_end(self) -> bool:
        return self._ending is not None

    @property
    def has_plain_end(self) -> bool:
        return self._ending in ("whole", "cut")

    def verbatim(self, endpoint: Endpoint) -> Reply:
        """The reply as the server gave it, for a program that reads it in its own way."""
        calls = tuple(ToolCall(str(call.id), str(call.name), "".join(call.arguments)) for call in self._calls)
        content = "".join(self.pieces) or (None if calls else "")
        return Reply(content, self._priced(endpoint), calls, "".join(self.reasoning), self._ending == "cut")

    def _take_calls_from(self, content: str, request: Request, endpoint: Endpoint) -> str:
        """Extracts tool calls that were written as text, and returns the remaining text."""
        if endpoint.provider.tools != "native":
            content, function = json_tools.read(content)
            if function:
                self.add_arguments(self.start_call(name=function["name"]), function["arguments"])
        if self._calls or self._ending == "cut" or endpoint.parameters.get("tool_choice") == "none":
            return content
        for function in written_as_text(content, [tool["function"]["name"] for tool in request.tools]):
            self.add_arguments(self.start_call(name=function["name"]), function["arguments"])
            self.notes.append(f"{endpoint.label} wrote its call of {function['name']} as text. It is taken as a call.")
        return "" if self._calls else content

    def reply(self, request: Request, endpoint: Endpoint, wire: str) -> Reply:
        if self._ending == "filter":
            raise ProviderError("filter", f"its content filter stopped the reply: {self.finish}")
        if self._ending == "broken":
            raise ProviderError("passing", f"the reply broke off: {self.finish}")
        if self._ending is None:
            self.notes.append(f"{endpoint.label} ended a reply with {self.finish!r:.60}, so it may not be whole.")
        if endpoint.provider is CLASS and isinstance(notes := self.usage.get("notes"), list):
            self.notes += [one_line(note, 400) for note in notes[:5]]
        thought, content = split_reasoning("".join(self.pieces))
        if endpoint.provider.small:  # llama.cpp leaves the line break that follows a thought
            content = content.strip("\n")
        if request.tools:
            content = self._take_calls_from(content, request, endpoint)
        calls: dict[str, ToolCall] = {}
        self._calls = without_repeats(self._calls)
        for number, call in enumerate(self._calls):
            if not call.id or str(call.id) in calls:
                call.id = _new_call_id(request, number)
            calls[str(call.id)] = ToolCall(str(call.id), str(call.name), call.whole_arguments)
        reasoning = "".join(self.reasoning)
        return Reply(
            content or (None if calls else ""),
            self._priced(endpoint),
            tuple(calls.values()),
            reasoning or thought,
            self._ending == "cut",
            self._provider_fields(endpoint.provider.on_wire(wire), reasoning) if calls else "",
        )

    def _provider_fields(self, provider: Provider, reasoning: str) -> str:
        wanted = self.opaque
        if provider.wire == "chat":  # such servers differ in what they want back, and refuse the rest
            offered = {"reasoning": reasoning, "reasoning_content": reasoning, **self.opaque}
            wanted = {name: offered[name] for name in provider.wants_back if offered.get(name)}
        calls = {str(call.id): call.opaque for call in self._calls}
        return json.dumps({"provider": provider.dialect, "message": wanted, "calls": calls})

    def _priced(self, endpoint: Endpoint) -> Usage:
        named_by_server = self.model and endpoint.provider.name != "local"
        model = clean(str(self.model)) if named_by_server else endpoint.label
        tokens = (prices.count_in(self.usage, kind) for kind in ("prompt_tokens", "completion_tokens"))
        cost, left = prices.cost(endpoint, model, self.usage), prices.number_in(self.usage, "allowance_left")
        return Usage(model, next(tokens), next(tokens), cost, allowance_left=left)

    def estimated_tokens(self) -> int:
        """An estimate of the tokens received so far."""
        arguments = (piece for call in self._calls for piece in call.arguments)
        return prices.estimated_tokens([*self.pieces, *self.reasoning, *arguments])

    def usage_so_far(self, endpoint: Endpoint, prompt_tokens: int) -> Usage:
        """The usage of a reply that may have broken off, with estimates where the server reported no counts."""
        read, written = (prices.count_in(self.usage, kind) for kind in ("prompt_tokens", "completion_tokens"))
        if not (self.finish and read and written):
            read, written = read or prompt_tokens, max(written, self.estimated_tokens())
            self.usage = {**self.usage, "prompt_tokens": read, "completion_tokens": written}
        return prices.with_stand_in(self._priced(endpoint), endpoint, lambda: (read, written))
