"""Has one of our models answer another program's request, and streams the answer in that program's protocol."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from agent_magics.core.errors import ModelError, UsageError
from agent_magics.core.events import Activity, Caller
from agent_magics.core.ids import new_id
from agent_magics.core.messages import Reply
from agent_magics.core.redaction import redact_unfinished
from agent_magics.models import client, json_tools
from agent_magics.models.endpoints import Endpoint, FallbackChain
from agent_magics.models.reply_builder import split_reasoning
from agent_magics.models.serving.base import Channel, ServedProtocol
from agent_magics.models.serving.incoming import Incoming

_OUR_CALL_ID = re.compile(r"call_\d+_\d+")
_FENCED = re.compile(r"\s*```(?:json)?\n(.*)\n```\s*", re.S)
_PIECES = 200


def check_carried(incoming: Incoming, endpoint: Endpoint) -> None:
    """Raises UsageError if the request asks for something that the model wouldn't be given."""
    if incoming.uncarried:
        names = ", ".join(incoming.uncarried)
        raise UsageError(
            f"This request has {names:.300}, which can't be carried to {endpoint.label}. "
            "Take that out, or give the library a real key and set no override."
        )
    if incoming.pictures and not endpoint.sees:
        raise UsageError(
            f"This request has a picture, and {endpoint.label} can't see. "
            "Name a model that does, as in %agent_config override=local:vision."
        )


def translated(
    incoming: Incoming,
    chain: FallbackChain,
    replies: Mapping[str, Reply],
    activity: Activity,
    caller: Caller,
    meter: client.Meter,
) -> tuple[Reply, Endpoint]:
    """The reply, and who gave it. `check_answered` says whether it is what was asked for."""
    check_carried(incoming, chain.endpoints[0])
    # The forced tool is the only one that is offered, and more servers take "required" than a name.
    parameters = incoming.parameters | ({"tool_choice": "required"} if incoming.forced_tool else {})
    for endpoint in chain.endpoints:
        endpoint.parameters = {**endpoint.parameters, **parameters}
    completion = client.complete(chain, incoming.request(replies), activity, caller, meter)
    reply = completion.reply
    calls = [replace(one, id=f"call_{new_id()}") if _OUR_CALL_ID.fullmatch(one.id) else one for one in reply.tool_calls]
    calls = calls[:1] if parameters.get("parallel_tool_calls") is False else calls
    content = reply.content and _before_stop(reply.content, incoming)
    if content and incoming.schema and (fenced := _FENCED.fullmatch(content)):
        content = fenced[1]
    return replace(reply, content=content, tool_calls=tuple(calls)), chain.endpoints[completion.endpoint_index]


def check_tool_choice(incoming: Incoming, reply: Reply, endpoint: Endpoint) -> None:
    choice, called = incoming.parameters.get("tool_choice"), {call.name for call in reply.tool_calls}
    is_other_tool = incoming.forced_tool and called != {incoming.forced_tool}
    if choice and incoming.tools and not reply.truncated and (is_other_tool or bool(called) == (choice == "none")):
        raise ModelError(f"{endpoint.label} didn't keep to this request's tool_choice. Name another model.")


def check_answered(incoming: Incoming, reply: Reply, endpoint: Endpoint) -> None:
    check_carried(incoming, endpoint)  # a fallback may have answered, or the server may have refused the pictures
    check_tool_choice(incoming, reply, endpoint)
    if incoming.schema and not (reply.tool_calls or reply.truncated):
        try:
            json.loads(reply.content or "")
        except (ValueError, RecursionError):
            raise ModelError(f"{endpoint.label} gave no JSON for this request's schema. Name another model.") from None


def _before_stop(text: str, incoming: Incoming) -> str:
    """Some models take no stop sequences, so they are applied here too."""
    return min((text.partition(stop)[0] for stop in incoming.stops), key=len, default=text)


def _may_lose_its_start(text: str, incoming: Incoming) -> bool:
    """The whole reply drops a tag around thoughts or a call, a fence around JSON, and empty lines."""
    return text.lstrip().startswith(("<", "`") if incoming.schema else "<") or text.startswith("\n")


class ReplyStream:
    """Sends each part of a reply once, as soon as it is sure to stay."""

    def __init__(self, protocol: ServedProtocol, send: Callable[[bytes], None]) -> None:
        self._protocol, self._send = protocol, send
        self._sent: dict[Channel, str] = {"reasoning": "", "text": ""}
        self._has_started = False

    def catch_up(self, activity: Activity) -> None:
        incoming = self._protocol.incoming
        text = split_reasoning(redact_unfinished("".join(activity.pieces)))[1]
        thought = redact_unfinished("".join(activity.thoughts))
        if incoming.tools and text.lstrip().startswith(("{", "[", "`")):  # perhaps a call, written as text
            said, call = json_tools.read(text)
            text = "" if call or said == text or incoming.schema else said[:-1]
        elif _may_lose_its_start(text, incoming):
            text = ""
        text = _before_stop(text, incoming)
        text = text[: max(len(text) - max(map(len, incoming.stops), default=0), 0)].rstrip()
        for channel, so_far in zip(self._sent, (thought, text), strict=True):
            if len(so_far) > len(self._sent[channel]) and so_far.startswith(self._sent[channel]):
                self._add(channel, so_far)

    def finish(self, reply: Reply) -> None:
        text = reply.content or ""
        if not (text.startswith(self._sent["text"]) or reply.tool_calls):
            raise ModelError("The model's reply broke off after a part of it was streamed. Run the cell again.")
        for channel, whole in zip(self._sent, (reply.reasoning, text), strict=True):
            if whole.startswith(self._sent[channel]):
                self._add(channel, whole)
        self._send(self._start() + self._protocol.encode(self._protocol.finish(reply), is_last=True))

    def _add(self, channel: Channel, so_far: str) -> None:
        """A reply that is there at once, as in a replay, still comes word by word."""
        words = re.findall(r"\s*\S+|\s+", so_far[len(self._sent[channel]) :])
        step, self._sent[channel] = len(words) // _PIECES + 1, so_far
        pieces = ["".join(words[start : start + step]) for start in range(0, len(words), step)]
        if pieces:
            events = (event for piece in pieces for event in self._protocol.add(channel, piece))
            self._send(self._start() + self._protocol.encode(events))

    def _start(self) -> bytes:
        was_started, self._has_started = self._has_started, True
        return b"" if was_started else self._protocol.encode(self._protocol.start())
