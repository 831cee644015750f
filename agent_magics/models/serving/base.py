"""The interface of a protocol's serving side."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, Literal, TypeAlias

from pydantic_core import to_json

from agent_magics.core.ids import new_id
from agent_magics.core.messages import Reply
from agent_magics.models.serving.incoming import Incoming

Event: TypeAlias = dict[str, Any]
Channel: TypeAlias = Literal["reasoning", "text"]


class ServedProtocol(ABC):
    """Answers one request. A stream is `start`, any number of `add`, and `finish`."""

    wire: ClassVar[str]
    """The name of the client's side, in `PROTOCOLS`."""
    path: ClassVar[str]
    id_prefix: ClassVar[str]

    def __init__(self, body: Mapping[str, Any], earlier: Mapping[str, Incoming]) -> None:
        """`earlier` has finished conversations by the ids of their last replies."""
        self.body, self._earlier = body, earlier
        self.id, self.created = self.id_prefix + new_id(), int(time.time())
        self.incoming = Incoming(str(body.get("model") or ""), bool(body.get("stream")))
        self.model = self.incoming.model
        """The model that the answer names."""
        self.more_usage: dict[str, Any] = {}
        """Further fields for the answer's usage."""
        try:
            self.decode()
        except (LookupError, TypeError, AttributeError, ValueError):
            self.incoming = incoming = Incoming(self.model, self.incoming.is_streamed)
            incoming.say("user", [incoming.other("a malformed or unknown part", body)])

    @classmethod
    @abstractmethod
    def is_request(cls, body: Mapping[str, Any]) -> bool:
        """Whether a body that was sent to `path` is this protocol's, and not some other service's."""

    @abstractmethod
    def decode(self) -> None:
        """Fills in `incoming`."""

    @abstractmethod
    def whole(self, reply: Reply) -> dict[str, Any]:
        """The answer to a request that isn't streamed."""

    @abstractmethod
    def start(self) -> Iterator[Event]: ...

    @abstractmethod
    def add(self, channel: Channel, piece: str) -> Iterator[Event]: ...

    @abstractmethod
    def finish(self, reply: Reply) -> Iterator[Event]:
        """Ends a stream that has had all of the reply's reasoning and text."""

    def encode(self, events: Iterable[Event], *, is_last: bool = False) -> bytes:
        return b"".join(b"event: %s\ndata: %s\n\n" % (event["type"].encode(), to_json(event)) for event in events)


def error_body(kind: str, message: str) -> bytes:
    """An error in a form that the clients of all three protocols read."""
    return to_json({"type": "error", "error": {"type": kind, "code": kind, "message": message, "param": None}})
