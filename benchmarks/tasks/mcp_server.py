"""Serves the functions of a half's list SERVED over MCP: python mcp_server.py HALF"""

import importlib
import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer

sys.path.insert(0, str(Path(__file__).parents[2]))
server = MCPServer(sys.argv[1], log_level="ERROR")
for function in importlib.import_module(f"benchmarks.tasks.{sys.argv[1]}").SERVED:
    server.tool()(function)
server.run()
