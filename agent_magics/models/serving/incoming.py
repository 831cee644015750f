"""Another program's request for a reply, in one form for all protocols."""

from __future__ import annotations

import base64
import binascii
import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from agent_magics.core.history import HistoryItem
from agent_magics.core.ids import digest
from agent_magics.core.messages import Message, Reply, Source
from agent_magics.core.parts import Picture, Text, ToolCall, ToolResult
from agent_magics.models.prompt import PromptMessage, Request
from agent_magics.models.prompt_pictures import SCHEME
from agent_magics.models.reasoning import LEVELS

Block = dict[str, Any]
_EMBEDDED = re.compile(r"data:(image/(?:png|jpeg));base64,")
_NEAREST_LEVEL = {"none": "off", "minimal": "low", "xhigh": "high", "max": "high"}
_SOURCES: dict[str, Source] = {"user": "human", "tool": "tool"}


@dataclass
class Incoming:
    model: str
    is_streamed: bool
    messages: list[PromptMessage] = field(default_factory=list)
    """As Chat Completions takes them. A picture is a reference to one of `pictures`."""
    pictures: dict[str, Picture] = field(default_factory=dict)
    tools: list[dict[str, Any]] = field(default_factory=list)
    schema: Mapping[str, Any] | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    """Under their names in an `llm_config`."""
    uncarried: dict[str, Any] = field(default_factory=dict)
    """What only the model that was asked for could honour, by its name."""
    is_invented: bool = False
    """Of a finished conversation, whether its provider never saw it, since we gave the last reply."""

    def take_fields(self, body: Mapping[str, Any], renamed: Mapping[str, str], known: Collection[str]) -> None:
        """Takes the parameters in `renamed`. Any other field that isn't `known`, and asks for something, is noted."""
        for name, value in body.items():
            if name in renamed and value not in (None, [], {}):
                self.parameters[renamed[name]] = value
            elif value and name not in known:
                self.uncarried[name] = value
        if not all(isinstance(stop, str) for stop in self.stops):
            self.uncarried["a stop sequence that is no text"] = self.parameters.pop("stop")

    def take_effort(self, effort: str | None) -> None:
        if (level := _NEAREST_LEVEL.get(effort or "", effort)) in LEVELS:
            self.parameters["reasoning"] = level
        elif effort:
            self.uncarried["the reasoning effort"] = effort

    def add_tool(
        self, name: str, description: str | None, parameters: Mapping[str, Any] | None, strict: bool | None
    ) -> None:
        function = {"name": name, "description": description or "", "parameters": parameters or {"type": "object"}}
        self.tools.append({"type": "function", "function": function | ({"strict": True} if strict else {})})

    def take_schema(self, wanted: Mapping[str, Any]) -> None:
        """`wanted` has the schema, and perhaps a description of it."""
        described = {"description": wanted["description"]} if wanted.get("description") else {}
        self.schema = {**described, **wanted["schema"]}

    def take_tool_choice(self, choice: Any) -> None:
        """As either of OpenAI's protocols writes it."""
        match choice:
            case "required" | "none":
                self.parameters["tool_choice"] = choice
            case {"function": {"name": name}} | {"type": "function", "name": name}:
                self.force_tool(name)
            case _ if choice not in (None, "auto"):
                self.uncarried["this kind of tool_choice"] = choice

    def force_tool(self, name: str) -> None:
        self.parameters["tool_choice"] = {"type": "function", "function": {"name": name}}

    def say(self, role: str, blocks: Iterable[Block], **more: Any) -> None:
        blocks = list(blocks)
        is_text = all(block["type"] == "text" for block in blocks)
        content = "\n".join(block["text"] for block in blocks) if is_text else blocks
        given = {name: value for name, value in more.items() if value}
        self.messages.append({"role": "system" if role == "developer" else role, "content": content, **given})

    def add_call(self, call_id: str, name: str, arguments: str) -> None:
        """Adds a tool call to the assistant's message that has just been added, or else to a new one."""
        if not (self.messages and self.messages[-1]["role"] == "assistant"):
            self.say("assistant", ())
        last = self.messages[-1]
        self.messages[-1] = {**last, "tool_calls": [*last.get("tool_calls", ()), _call(call_id, name, arguments)]}

    def picture(self, address: str) -> Block:
        """A picture that the request holds. One on the web is never fetched."""
        if not (found := _EMBEDDED.match(address)):
            kind = "a picture that is no PNG or JPEG" if address.startswith("data:") else "a picture's web address"
            return self.other(kind, address)
        try:
            picture = Picture(found[1], base64.b64decode(address[found.end() :]))
        except binascii.Error:
            return self.other("a damaged picture", address)
        self.pictures[picture.digest] = picture
        return {"type": "image_url", "image_url": {"url": SCHEME + picture.digest}}

    def other(self, kind: str, content: Any) -> Block:
        """Stands for content that has no form here, such as sound."""
        self.uncarried[kind] = True
        return text_block(f"({kind}, {digest(json.dumps(content, sort_keys=True), 8)})")

    def message(self, turn: PromptMessage, name: str, tool_names: Mapping[str, str]) -> Message:
        """One of `messages` as our own type. `tool_names` has the name of each call by its id."""
        content = turn["content"] if isinstance(turn["content"], list) else [text_block(turn["content"])]
        parts: list[Any] = [
            Text(one["text"]) if one["type"] == "text" else self.pictures[one["image_url"]["url"].removeprefix(SCHEME)]
            for one in content
            if one.get("text") != ""
        ]
        if turn["role"] == "tool":
            text = "\n".join(part.text for part in parts if isinstance(part, Text))
            pictures, call = tuple(part for part in parts if isinstance(part, Picture)), turn["tool_call_id"]
            parts = [ToolResult(call, tool_names.get(call, ""), text, bool(turn.get("is_error")), pictures)]
        parts += [ToolCall(call["id"], **call["function"]) for call in turn.get("tool_calls", ())]
        return Message(name, source=_SOURCES.get(turn["role"], "given"), parts=tuple(parts))

    def tool_names(self) -> dict[str, str]:
        return {call["id"]: call["function"]["name"] for turn in self.messages for call in turn.get("tool_calls", ())}

    def request(self, replies: Mapping[str, Reply]) -> Request:
        """The request for another model. `replies` has earlier ones by their calls' ids, for their signed reasoning."""
        history, names = [], self.tool_names()
        for turn in self.messages:
            if turn["role"] == "user" and "name" in turn and isinstance(turn["content"], str):
                turn = {**turn, "content": f"{turn['name']}: {turn['content']}"}  # no prompt of ours has names
            message = self.message(turn, "", names)
            if reply := next((replies.get(call.id) for call in message.tool_calls), None):
                message = message.with_new_id(reply=reply)
            history.append(HistoryItem(message, turn["role"]))
        forced = self.forced_tool
        tools = [tool for tool in self.tools if forced in ("", tool["function"]["name"])]
        has_system = history[1:] and history[0].role == "system" and not history[0].message.pictures
        system = (history.pop(0).message.content or "") if has_system else ""
        return Request(system, history, "", tools=tools, schema=self.schema, may_drop=False)

    @property
    def forced_tool(self) -> str:
        choice = self.parameters.get("tool_choice")
        return str(choice["function"]["name"]) if isinstance(choice, Mapping) else ""

    @property
    def stops(self) -> list[str]:
        stop = self.parameters.get("stop") or []
        return [one for one in ([stop] if isinstance(stop, str) else stop) if one]


def text_block(text: str) -> Block:
    if not isinstance(text, str):
        raise TypeError("a text is no string")
    return {"type": "text", "text": text}


def as_turn(reply: Reply) -> PromptMessage:
    """The reply as the next request would hold it."""
    calls = [_call(call.id, call.name, call.arguments) for call in reply.tool_calls]
    return {"role": "assistant", "content": reply.content or ""} | ({"tool_calls": calls} if calls else {})


def _call(call_id: str, name: str, arguments: str) -> dict[str, Any]:
    return {"id": str(call_id), "type": "function", "function": {"name": str(name), "arguments": str(arguments)}}
