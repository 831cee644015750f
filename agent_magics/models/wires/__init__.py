"""The protocols that models are reached by. A wire encodes a request and reads a stream."""

from agent_magics.models.wires.anthropic import AnthropicWire
from agent_magics.models.wires.base import Wire
from agent_magics.models.wires.chat import ChatWire
from agent_magics.models.wires.responses import ResponsesWire

__all__ = ["WIRES", "Wire"]

WIRES: dict[str, Wire] = {wire.name: wire for wire in (ChatWire(), ResponsesWire(), AnthropicWire())}
