"""The server's side of each protocol: it decodes another program's request, and encodes a reply or a stream for it."""

from agent_magics.models.serving.anthropic import AnthropicServer
from agent_magics.models.serving.base import ServedProtocol
from agent_magics.models.serving.chat import ChatServer
from agent_magics.models.serving.responses import ResponsesServer

__all__ = ["SERVED", "ServedProtocol"]
SERVED: tuple[type[ServedProtocol], ...] = (ChatServer, ResponsesServer, AnthropicServer)
