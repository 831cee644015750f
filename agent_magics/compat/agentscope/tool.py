"""AgentScope's tools."""

from agent_magics.compat.agentscope.sandbox_tools import (
    execute_python_code,
    execute_shell_command,
    insert_text_file,
    view_text_file,
    write_text_file,
)
from agent_magics.compat.agentscope.tool_response import ToolResponse
from agent_magics.compat.agentscope.toolkit import Toolkit

__all__ = [
    "ToolResponse",
    "Toolkit",
    "execute_python_code",
    "execute_shell_command",
    "insert_text_file",
    "view_text_file",
    "write_text_file",
]
