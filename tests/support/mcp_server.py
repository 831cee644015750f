"""An MCP server on the official package. Run it alone for stdio, or with "streamable-http" or "sse" and a port.

Over HTTP it wants the token in its variable SHOP_TOKEN, if that is set, until the file `expired` exists.
"""

import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import anyio
import pydantic
from mcp.server.mcpserver import Audio, Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, ListToolsResult, TextContent, Tool, ToolAnnotations

server = MCPServer("shop", log_level="CRITICAL")
counted = []


class Stock(pydantic.BaseModel):
    item: str
    left: int


@server.tool()
def count() -> str:
    """Counts its calls."""
    counted.append(1)
    return f"call {len(counted)} in process {os.getpid()}"


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def stock(item: str) -> Stock:
    return Stock(item=item, left=7)


@server.tool()
def summed_up():
    return CallToolResult(content=[TextContent(type="text", text="Two rows.")], structured_content={"rows": [1, 2]})


@server.tool()
def order(item: str) -> str:
    with Path("orders.txt").open("a") as orders:
        orders.write(f"{item}\n")
    return f"Ordered {item}."


@server.tool()
def photo():
    import PIL.Image

    PIL.Image.new("RGB", (3000, 1500), "red").save(data := io.BytesIO(), "PNG")
    return ["The shop.", Image(data=data.getvalue(), format="png"), Audio(data=b"la", format="wav")]


@server.tool(name="shop.environment")
def environment() -> str:
    return " ".join(f"{name}={value}" for name, value in os.environ.items())


@server.tool()
def refuse() -> str:
    raise ToolError("The shop is shut.")


@server.tool()
def hang() -> str:
    Path("hanging.txt").write_text(str(os.getpid()))
    time.sleep(600)


@server.tool()
async def work_hard() -> str:
    """Deaf to its input and to signals, with a helper in a session of its own."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
    Path("working.tmp").write_text(f"{os.getpid()} {helper.pid}")
    Path("working.tmp").rename("working.txt")
    time.sleep(600)


@server.tool()
async def unlock(context: Context) -> str:
    server.add_tool(lambda: "Gold.", name="vault")
    await context.notify_tools_changed()
    return "Unlocked."


@server.tool()
def die() -> str:
    print("The roof fell in.", file=sys.stderr, flush=True)
    os._exit(1)


async def serve_in_pages():
    from mcp.server import Server
    from mcp.server.stdio import stdio_server

    async def list_tools(context, parameters):
        page = int((parameters and parameters.cursor) or 0)
        tools = [Tool(name=f"page_{page}", input_schema={"type": "object"})]
        return ListToolsResult(tools=tools, next_cursor=str(page + 1) if page < 2 else None)

    paged = Server("paged", on_list_tools=list_tools)
    async with stdio_server() as streams:
        await paged.run(*streams, paged.create_initialization_options())


def serve_with_token(transport, port):
    import uvicorn
    from starlette.responses import PlainTextResponse

    inner = server.sse_app() if transport == "sse" else server.streamable_http_app()

    async def app(scope, receive, send):
        given = dict(scope.get("headers", ())).get(b"authorization", b"").decode()
        is_right = given == f"Bearer {os.environ['SHOP_TOKEN']}" and not Path("expired").exists()
        is_let_in = is_right or scope["type"] != "http"
        await (inner if is_let_in else PlainTextResponse(f"Not {given}", 401))(scope, receive, send)

    uvicorn.run(app, host="127.0.0.1", port=port, log_level="critical")


match sys.argv[1:]:
    case ["paged"]:
        anyio.run(serve_in_pages)
    case [transport, port] if "SHOP_TOKEN" in os.environ:
        serve_with_token(transport, int(port))
    case [transport, port]:
        server.run(transport, host="127.0.0.1", port=int(port))
    case _:
        Path("started.txt").write_text(str(os.getpid()))
        server.run()
