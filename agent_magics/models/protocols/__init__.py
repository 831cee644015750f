"""The protocols that models are reached by. Each encodes a request and reads a stream."""

from agent_magics.models.protocols.anthropic import AnthropicWire
from agent_magics.models.protocols.base import WireProtocol
from agent_magics.models.protocols.chat import ChatWire
from agent_magics.models.protocols.responses import ResponsesWire

__all__ = ["PROTOCOLS", "WireProtocol"]

PROTOCOLS: dict[str, WireProtocol] = {wire.name: wire for wire in (ChatWire(), ResponsesWire(), AnthropicWire())}
