import asyncio
import shlex
import socket
import subprocess
import time
from pathlib import Path

import pytest

from agent_magics.compat.agentscope.mcp import HttpStatefulClient, HttpStatelessClient, StdIOStatefulClient
from agent_magics.compat.agentscope.message import Msg
from agent_magics.compat.agentscope.tool import Toolkit
from tests.support.agentscope_lessons import offered, responses, tool_results
from tests.support.programs import SHOP, free_port, has_ended
from tests.support.server import call

PYTHON, *ARGUMENTS = shlex.split(SHOP)


def test_a_stateful_client_serves_an_agent_and_a_replay_needs_no_server(react, server, start_replay):
    async def lesson(command):
        client, toolkit = StdIOStatefulClient("shop", command, ARGUMENTS), Toolkit()
        with pytest.raises(RuntimeError, match="connect"):
            await toolkit.register_mcp_client(client)
        await client.connect()
        presets = {"order": {"item": "tea"}}
        await toolkit.register_mcp_client(client, enable_funcs=["count", "order"], preset_kwargs_mapping=presets)
        reply = await react(toolkit=toolkit)(Msg("me", "Go.", "user"))
        await client.close()
        return reply.get_text_content()

    server.say(call("count"), call("count"), call("order"), "Done.")
    assert asyncio.run(lesson(PYTHON)) == "Done." and has_ended(int(Path("started.txt").read_text()))
    assert [result[:7] for result in tool_results(server)] == ["call 1 ", "call 2 ", "Ordered"]
    assert server.offered() == ["count", "order"] and "item" not in str(server.requests[0]["tools"])
    start_replay()
    assert asyncio.run(lesson("missing")) == "Done." and Path("orders.txt").read_text() == "tea\n"


def test_a_server_that_cannot_start_is_named():
    client = StdIOStatefulClient("shop", "no-such-program")
    with pytest.raises(ValueError, match="shop can't start, because there is no program"):
        asyncio.run(client.connect())
    assert not client.is_connected


@pytest.fixture
def address(request):
    port = free_port()
    with subprocess.Popen([PYTHON, *ARGUMENTS, request.param, str(port)]) as process:
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)):
                assert process.poll() is None
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.mark.parametrize("address", ["streamable-http"], indirect=True)
def test_a_stateless_client(address):
    async def main():
        client, toolkit = HttpStatelessClient("shop", "streamable_http", f"{address}/mcp"), Toolkit()
        listed = {tool.name: tool for tool in await client.list_tools()}
        assert listed["order"].inputSchema["required"] == ["item"]
        order = await client.get_callable_function("order")
        assert (await order(item="jam")).content == [{"type": "text", "text": "Ordered jam."}]
        assert (order.name, order.json_schema["function"]["name"]) == ("order", "order")
        refused = await (await client.get_callable_function("refuse", wrap_tool_result=False))()
        assert "The shop is shut." in refused.content[0].text and refused.model_dump(by_alias=True)["isError"]
        with pytest.raises(ValueError, match="ordre"):
            await client.get_callable_function("ordre")
        await toolkit.register_mcp_client(client, disable_funcs=["die"])
        assert len(offered(toolkit)) == len(listed) - 1
        assert (await responses(toolkit, "photo"))[0].content[1]["type"] == "image"
        await toolkit.remove_mcp_clients(["shop"])
        assert offered(toolkit) == []

    asyncio.run(main())


@pytest.mark.parametrize("address", ["sse"], indirect=True)
def test_a_call_over_sse_and_its_timeout(address):
    async def main():
        client, toolkit = HttpStatefulClient("shop", "sse", f"{address}/sse"), Toolkit()
        await client.connect()
        await toolkit.register_mcp_client(client, enable_funcs=["count"])
        await toolkit.register_mcp_client(client, enable_funcs=["hang"], execution_timeout=0.3)
        said = [(await responses(toolkit, name))[0].content[0]["text"] for name in ("count", "hang")]
        await client.close()
        return said

    counted, hung = asyncio.run(main())
    assert counted.startswith("call 1") and hung.startswith("Error") and "0.3 seconds" in hung


def test_a_closed_client_connects_again_to_a_new_server():
    async def session(client):
        await client.connect()
        counted = await (await client.get_callable_function("count"))()
        await client.close()
        return str(counted)[:6], has_ended(int(Path("started.txt").read_text()))

    client = StdIOStatefulClient("shop", PYTHON, ARGUMENTS)
    assert [asyncio.run(session(client)) for _ in range(2)] == [("call 1", True)] * 2
