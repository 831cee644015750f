"""The tools of MCP servers. Only `connection` imports the `mcp` package, and only once a chat goes live."""
