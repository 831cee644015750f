"""AgentScope 1.x's names, under its usual modules."""

from agent_magics.api.session import ignore

__version__ = "1.0.21"
"""The release of AgentScope whose names and behaviour these follow."""


def init(**options: object) -> None:
    """There is nothing to set up: no studio, tracing or log files."""
    ignore("agentscope.init", {name: value for name, value in options.items() if name not in ("project", "name")})
