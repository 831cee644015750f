"""AgentScope's tools."""

from agent_magics.api.agentscope.sandbox_tools import (
    execute_python_code,
    execute_shell_command,
    insert_text_file,
    view_text_file,
    write_text_file,
)
from agent_magics.api.agentscope.tool_response import ToolResponse
from agent_magics.api.agentscope.toolkit import Toolkit

__all__ = [
    "ToolResponse",
    "Toolkit",
    "execute_python_code",
    "execute_shell_command",
    "insert_text_file",
    "view_text_file",
    "write_text_file",
]
