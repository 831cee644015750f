"""Small pieces of lessons in AgentScope's style."""

import asyncio

from agent_magics.compat.agentscope.message import Msg
from agent_magics.compat.agentscope.tool import Toolkit, ToolResponse


def text(words, **options):
    return ToolResponse([{"type": "text", "text": words}], **options)


def double(n: int):
    """Doubles a number."""
    return text(str(2 * n))


def toolkit_of(*functions, **options):
    toolkit = Toolkit()
    for function in functions:
        toolkit.register_tool_function(function, **options)
    return toolkit


def tell(agent, words="Go.", **options):
    return asyncio.run(agent(Msg("me", words, "user"), **options))


def together(*calls):
    return {"calls": [one["calls"][0] for one in calls]}


def tool_results(server):
    return [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]


async def responses(toolkit, name, /, **arguments):
    call = {"type": "tool_use", "id": "1", "name": name, "input": arguments}
    return [response async for response in await toolkit.call_tool_function(call)]


def use(toolkit, name, /, **arguments):
    """The text of each response."""
    return [response.content[0]["text"] for response in asyncio.run(responses(toolkit, name, **arguments))]


def offered(toolkit):
    return [schema["function"]["name"] for schema in toolkit.get_json_schemas()]
