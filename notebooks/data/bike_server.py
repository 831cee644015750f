"""An MCP server for a made-up town's rental bikes."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("bikes", log_level="ERROR")
bikes = {"harbour": 13, "market": 4, "university": 0}


@server.tool()
def count_bikes(station: str) -> str:
    """Counts the free bikes at a station: harbour, market or university."""
    return f"{bikes[station.lower()]} bikes are free at the {station}."


@server.tool()
def reserve_bike(station: str) -> str:
    """Reserves one bike at a station: harbour, market or university."""
    if not bikes[station.lower()]:
        return f"No bike is free at the {station}."
    bikes[station.lower()] -= 1
    return f"One bike is reserved at the {station}."


server.run()
