"""The interface of a protocol."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from agent_magics.models.endpoints import Endpoint
from agent_magics.models.prompt import Request
from agent_magics.models.reply_builder import ReplyBuilder

SCHEMA = "response_format"
"""The entry in `Endpoint.refused` for schema enforcement, whatever the protocol calls that."""


class WireProtocol(ABC):
    name: ClassVar[str]
    path: ClassVar[str]
    """Where requests go, after the server's address."""
    lacks: ClassVar[tuple[str, ...]] = ()
    """The keys of an `llm_config` that the protocol has no field for."""
    optional_parts: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """Parts that `fields` omits once in `Endpoint.refused`, each with the words that name it in a server's error."""

    @abstractmethod
    def fields(self, request: Request, endpoint: Endpoint) -> dict[str, Any]:
        """All of a request's body but its messages."""

    @abstractmethod
    def encode(self, prompt: str, fields: Mapping[str, Any]) -> bytes:
        """The body. `prompt` is the JSON of the messages, as `prompt.shape` lays them out."""

    @abstractmethod
    def read(self, event: dict[str, Any], reply: ReplyBuilder) -> None:
        """Reads one event of the stream, or a whole answer that wasn't streamed. May raise ProviderError."""

    def finish(self, fields: Mapping[str, Any], reply: ReplyBuilder) -> None:  # noqa: B027
        """Called when the stream has ended."""

    def headers(self, key: str) -> dict[str, str]:
        """The headers that carry the key, with their names in lower case."""
        return {"authorization": f"Bearer {key or 'none'}"}


def enforced_schema(request: Request, endpoint: Endpoint) -> Mapping[str, Any] | None:
    """The reply's schema, unless enforcing it would shut tools out, or the server has refused to."""
    shuts_out = request.tools and not endpoint.provider.schema_beside_tools
    return None if shuts_out or SCHEMA in endpoint.refused else request.schema
