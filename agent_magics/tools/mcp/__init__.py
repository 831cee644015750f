"""The tools of MCP servers. The `mcp` package is imported with `connection`, only once a chat goes live."""
