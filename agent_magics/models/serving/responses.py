"""Serves OpenAI's Responses API."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from agent_magics.core.ids import new_id
from agent_magics.core.messages import Reply
from agent_magics.core.parts import ToolCall
from agent_magics.models.serving.base import Channel, Event, ServedProtocol
from agent_magics.models.serving.chat import BOOKKEEPING
from agent_magics.models.serving.incoming import Block, Incoming, text_block

_PARAMETERS = {name: name for name in ("temperature", "top_p", "parallel_tool_calls")}
_PARAMETERS["max_output_tokens"] = "max_tokens"
_READ = (
    "model",
    "input",
    "instructions",
    "previous_response_id",
    "tools",
    "tool_choice",
    "text",
    "reasoning",
    "stream",
)
_ECHOED = ("instructions", "previous_response_id", "temperature", "top_p", "max_output_tokens", "metadata")
UNKNOWN_PREVIOUS = "a previous_response_id from outside this kernel"


class ResponsesServer(ServedProtocol):
    wire, path, id_prefix = "responses", "/responses", "resp_"

    def __init__(self, body: Mapping[str, Any], earlier: Mapping[str, Incoming]) -> None:
        super().__init__(body, earlier)
        self._items: list[dict[str, Any]] = []
        self._open: tuple[Channel, str, list[str]] | None = None
        """The item that is being streamed: its kind, its id and its pieces."""
        self._numbers = itertools.count()

    @classmethod
    def is_request(cls, body: Mapping[str, Any]) -> bool:
        return "model" in body and not body.keys().isdisjoint(("input", "previous_response_id", "prompt"))

    def decode(self) -> None:
        body, incoming = self.body, self.incoming
        incoming.take_fields(body, _PARAMETERS, (*_READ, *BOOKKEEPING, "include", "truncation"))
        incoming.take_effort((body.get("reasoning") or {}).get("effort"))
        if any("logprobs" in name for name in body.get("include") or ()):
            incoming.uncarried["logprobs"] = True
        if body.get("instructions"):
            incoming.say("system", [text_block(body["instructions"])], is_instructions=True)
        if earlier := self._earlier.get(body.get("previous_response_id") or ""):
            incoming.messages += [turn for turn in earlier.messages if "is_instructions" not in turn]
            incoming.pictures |= earlier.pictures
        elif body.get("previous_response_id"):
            incoming.uncarried[UNKNOWN_PREVIOUS] = True
        given = body.get("input") or ()
        for item in [{"role": "user", "content": given}] if isinstance(given, str) else given:
            self._read_item(item)
        self._read_tools()
        text = body.get("text") or {}
        incoming.take_fields(text, {"verbosity": "verbosity"}, ("format",))
        match text.get("format") or {}:
            case {"type": "json_object"}:
                incoming.schema = {"type": "object"}
            case {"type": "json_schema", "schema": _} as wanted:
                incoming.take_schema(wanted)

    def _read_tools(self) -> None:
        incoming = self.incoming
        for tool in self.body.get("tools") or ():
            if tool["type"] == "function":
                incoming.add_tool(tool["name"], tool.get("description"), tool.get("parameters"), tool.get("strict"))
            else:
                incoming.uncarried[f"the tool {tool['type']}"] = tool
        incoming.take_tool_choice(self.body.get("tool_choice"))

    def _read_item(self, item: Mapping[str, Any]) -> None:
        incoming = self.incoming
        match item.get("type") or ("message" if "role" in item else "item_reference"):
            case "message":
                incoming.say(item["role"], self._blocks(item["content"]))
            case "function_call":
                incoming.add_call(item["call_id"], item["name"], item["arguments"] or "{}")
            case "function_call_output":
                incoming.say("tool", self._blocks(item["output"]), tool_call_id=str(item["call_id"]))
            case "reasoning":
                pass  # only the model that thought it can read it
            case kind:
                incoming.say("user", [incoming.other(f"an item of type {kind}", item)])

    def _blocks(self, content: Any) -> Iterator[Block]:
        for block in [content] if isinstance(content, str) else content:
            match block:
                case str(text) | {"type": "input_text" | "output_text" | "text", "text": text} | {"refusal": text}:
                    yield text_block(text)
                case {"type": "input_image", "image_url": str(address)}:
                    yield self.incoming.picture(address)
                case _:
                    yield self.incoming.other(f"content of type {block['type']}", block)

    def whole(self, reply: Reply) -> dict[str, Any]:
        texts: dict[Channel, str | None] = {"reasoning": reply.reasoning, "text": reply.content}
        items = [_item(channel, _item_id(channel), text) for channel, text in texts.items() if text]
        return self._response([*items, *map(_call_item, reply.tool_calls)], reply)

    def _response(self, items: list[dict[str, Any]], reply: Reply | None) -> dict[str, Any]:
        body, is_cut = self.body, bool(reply and reply.truncated)
        return {
            **{name: body.get(name) for name in _ECHOED},
            "id": self.id,
            "object": "response",
            "created_at": self.created,
            "model": self.model,
            "status": "incomplete" if is_cut else "completed" if reply else "in_progress",
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "error": None,
            "output": items,
            "usage": reply and _usage(reply),
            "text": {"format": {"type": "text"}, **(body.get("text") or {})},
            "tools": [{"strict": False, "parameters": None, **tool} for tool in body.get("tools") or ()],
            "tool_choice": body.get("tool_choice") or "auto",
            "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
        }

    def _event(self, kind: str, **fields: Any) -> Event:
        return {"type": f"response.{kind}", "output_index": len(self._items), **fields}

    def start(self) -> Iterator[Event]:
        for kind in ("created", "in_progress"):
            yield {"type": f"response.{kind}", "response": self._response([], None)}

    def add(self, channel: Channel, piece: str) -> Iterator[Event]:
        if not self._open or self._open[0] != channel:
            yield from self._close()
            self._open = channel, _item_id(channel), []
            yield self._event("output_item.added", item=_item(channel, self._open[1], None))
            yield self._part_event("part.added", part=_part(channel, ""))
        self._open[2].append(piece)
        yield self._part_event("text.delta", delta=piece)

    def _part_event(self, kind: str, **fields: Any) -> Event:
        assert self._open
        channel, item_id, _ = self._open
        if channel == "reasoning":
            return self._event(f"reasoning_summary_{kind}", item_id=item_id, summary_index=0, **fields)
        kind, more = (f"content_{kind}", {}) if "part" in fields else (f"output_{kind}", dict[str, Any](logprobs=[]))
        return self._event(kind, item_id=item_id, content_index=0, **fields, **more)

    def _close(self) -> Iterator[Event]:
        if self._open:
            channel, item_id, text = *self._open[:2], "".join(self._open[2])
            yield self._part_event("text.done", text=text)
            yield self._part_event("part.done", part=_part(channel, text))
            yield self._event("output_item.done", item=(item := _item(channel, item_id, text)))
            self._items.append(item)
            self._open = None

    def finish(self, reply: Reply) -> Iterator[Event]:
        yield from self._close()
        for call in reply.tool_calls:
            item = _call_item(call)
            yield self._event("output_item.added", item=item | {"arguments": "", "status": "in_progress"})
            yield self._event("function_call_arguments.delta", item_id=item["id"], delta=call.arguments)
            yield self._event(
                "function_call_arguments.done", item_id=item["id"], name=call.name, arguments=call.arguments
            )
            yield self._event("output_item.done", item=item)
            self._items.append(item)
        response = self._response(self._items, reply)
        yield {"type": f"response.{response['status']}", "response": response}

    def encode(self, events: Iterable[Event], *, is_last: bool = False) -> bytes:
        return super().encode({**event, "sequence_number": next(self._numbers)} for event in events)


def _item_id(channel: Channel) -> str:
    return f"{'rs' if channel == 'reasoning' else 'msg'}_{new_id()}"


def _part(channel: Channel, text: str) -> dict[str, Any]:
    if channel == "reasoning":
        return {"type": "summary_text", "text": text}
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _item(channel: Channel, item_id: str, text: str | None) -> dict[str, Any]:
    """`text` is None for an item that has only begun."""
    parts = [] if text is None else [_part(channel, text)]
    if channel == "reasoning":
        return {"type": "reasoning", "id": item_id, "summary": parts}
    status = "completed" if parts else "in_progress"
    return {"type": "message", "id": item_id, "role": "assistant", "status": status, "content": parts}


def _call_item(call: ToolCall) -> dict[str, Any]:
    names = {"type": "function_call", "id": f"fc_{new_id()}", "call_id": call.id, "name": call.name}
    return {**names, "arguments": call.arguments, "status": "completed"}


def _usage(reply: Reply) -> dict[str, Any]:
    read, written = reply.usage.prompt_tokens, reply.usage.completion_tokens
    return {
        "input_tokens": read,
        "output_tokens": written,
        "total_tokens": read + written,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
