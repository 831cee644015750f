"""What went wrong with a server, in words for the person and the model."""

from __future__ import annotations

from agent_magics.core.errors import one_line
from agent_magics.core.redaction import clean
from agent_magics.tools.mcp.entry import Server

REFUSALS = (401, 403)


class ServerTrouble(Exception):
    """An MCP server's failure. The message completes a sentence that starts "The MCP server NAME"."""

    def __init__(self, text: str, fix: str = "") -> None:
        super().__init__(text)
        self.fix = fix


def quoted(words: object, length: int = 300) -> str:
    """A server's text on one line. Masked before it is shortened, since part of a secret wouldn't be recognised."""
    return one_line(clean(str(words)), length)


def of_status(server: Server, status: int) -> ServerTrouble:
    if status not in REFUSALS:
        may_be_token = status == 400 and server.headers  # some servers answer a malformed token with 400
        return ServerTrouble(
            f"answered with the status {status}", "Check its token and address." if may_be_token else ""
        )
    if server.headers:
        names = " and ".join(name for name, _ in server.headers)
        fix = f"Check the token in its header {names}: it may be wrong, have expired or lack a right."
        return ServerTrouble(f"refused its token (status {status})", fix)
    fix = (
        'Check any token in its address, or give one in a file, as "headers": {"Authorization": "Bearer ${NAME}"}. '
        "Signing in with OAuth is not supported."
    )
    return ServerTrouble(f"wants a valid token (status {status})", fix)
