"""A tool-calling agent in each library, on its default client. A cell defines it, and two more run it."""

from typing import NamedTuple

TOOL = '''
import uuid
added = []
def add(a: int, b: int) -> int:
    """Adds two numbers.

    Args:
        a: The first.
        b: The second.
    """
    added.append((a, b))
    return a + b
task = f"What is 17 + 25? This is request {uuid.uuid4()}."
shape = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}, "required": ["a", "b"]}
'''


class Library(NamedTuple):
    defines: str
    plain: str
    streamed: str
    speaker: str
    speaker_in_a_stream: str = ""


LIBRARIES = {
    "openai": Library(
        """
import json, openai
client, tools = openai.OpenAI(), [{"type": "function", "function": {"name": "add", "parameters": shape}}]
def solve(ask):
    messages = [{"role": "user", "content": task}]
    while (message := ask(model="gpt-4o", messages=messages, tools=tools).choices[0].message).tool_calls:
        messages.append(message.model_dump(include={"role", "content", "tool_calls"}))
        for call in message.tool_calls:
            result = add(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": str(result)})
    return message.content
def streaming(**request):
    with client.chat.completions.stream(**request) as stream:
        return stream.get_final_completion()
""",
        "answer = solve(client.chat.completions.create)",
        "answer = solve(streaming)",
        "assistant",
    ),
    "openai_on_aiohttp": Library(
        """
import json, openai
client = openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient())
tools = [{"type": "function", "name": "add", "parameters": shape}]
async def solve(ask):
    response = await ask(model="gpt-4o", input=task, tools=tools)
    while calls := [item for item in response.output if item.type == "function_call"]:
        results = [(call.call_id, str(add(**json.loads(call.arguments)))) for call in calls]
        items = [{"type": "function_call_output", "call_id": id, "output": output} for id, output in results]
        response = await ask(model="gpt-4o", input=items, tools=tools, previous_response_id=response.id)
    return response.output_text
async def streaming(**request):
    async with client.responses.stream(**request) as stream:
        return await stream.get_final_response()
""",
        "answer = await solve(client.responses.create)",
        "answer = await solve(streaming)",
        "assistant",
    ),
    "anthropic": Library(
        """
import anthropic
client, tools = anthropic.Anthropic(), [{"name": "add", "input_schema": shape}]
def solve(ask):
    messages = [{"role": "user", "content": task}]
    request = {"model": "claude-haiku-4-5", "max_tokens": 99, "tools": tools}
    while (reply := ask(messages=messages, **request)).stop_reason == "tool_use":
        calls = [block for block in reply.content if block.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": one.id, "content": str(add(**one.input))} for one in calls]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    return reply.content[0].text
def streaming(**request):
    with client.messages.stream(**request) as stream:
        return stream.get_final_message()
""",
        "answer = solve(client.messages.create)",
        "answer = solve(streaming)",
        "assistant",
    ),
    "langgraph": Library(
        """
from langchain.agents import create_agent
agent = create_agent("openai:gpt-4o", [add], name="adder")
""",
        'answer = agent.invoke({"messages": task})["messages"][-1].text',
        """
pieces = [piece async for piece, _ in agent.astream({"messages": task}, stream_mode="messages")]
answer = "".join(piece.text for piece in pieces if piece.type != "tool")
""",
        "adder",
    ),
    "langgraph_on_anthropic": Library(
        """
from langchain.agents import create_agent
agent = create_agent("anthropic:claude-haiku-4-5", [add])
""",
        'answer = (await agent.ainvoke({"messages": task}))["messages"][-1].text',
        """
pieces = [piece for piece, _ in agent.stream({"messages": task}, stream_mode="messages")]
answer = "".join(piece.text for piece in pieces if piece.type != "tool")
""",
        "model",
    ),
    "smolagents": Library(
        """
from smolagents import InferenceClientModel, ToolCallingAgent, tool
make = lambda **options: ToolCallingAgent([tool(add)], InferenceClientModel(), name="adder", **options)
""",
        "answer = make().run(task)",
        "answer = make(stream_outputs=True).run(task)",
        "adder",
    ),
    "openai_agents": Library(
        """
from agents import Agent, Runner, function_tool
agent = Agent("adder", tools=[function_tool(add)])
""",
        "answer = (await Runner.run(agent, task)).final_output",
        """
run = Runner.run_streamed(agent, task)
events = [event async for event in run.stream_events()]
answer = run.final_output
""",
        "adder",
    ),
    "pydantic_ai": Library(
        """
from pydantic_ai import Agent
agent = Agent("openai:gpt-4o", tools=[add], name="adder")
""",
        "answer = (await agent.run(task)).output",
        """
async with agent.run_stream(task) as run:
    answer = await run.get_output()
""",
        "adder",
    ),
    "llama_index": Library(
        """
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI
make = lambda **options: FunctionAgent(name="adder", tools=[add], llm=OpenAI(model="gpt-4o"), **options)
""",
        "answer = str(await make(streaming=False).run(task))",
        "answer = str(await make().run(task))",
        "adder",
    ),
    "autogen_agentchat": Library(
        """
import warnings
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient
warnings.filterwarnings("error", "Resolved model mismatch")
client = OpenAIChatCompletionClient(model="gpt-4o")
def make(**options):
    agent = AssistantAgent("adder", client, tools=[add], reflect_on_tool_use=True, **options)
    return RoundRobinGroupChat([agent], max_turns=1)
""",
        "answer = (await make().run(task=task)).messages[-1].content",
        "answer = (await make(model_client_stream=True).run(task=task)).messages[-1].content",
        "adder",
    ),
    "agent_framework": Library(
        """
from agent_framework import Agent
from agent_framework.openai import OpenAIChatClient
agent = Agent(OpenAIChatClient(model="gpt-4o"), name="adder", tools=[add])
""",
        "answer = (await agent.run(task)).text",
        "answer = (await agent.run(task, stream=True).get_final_response()).text",
        "adder",
        "assistant",  # its agent has returned by the time that the stream is read
    ),
    "crewai": Library(
        """
from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool
async def solve(**options):
    agent = Agent(role="adder", goal="Add.", backstory="None.", tools=[tool(add)], **options)
    crew = Crew(agents=[agent], tasks=[Task(description=task, expected_output="The sum.", agent=agent)])
    return (await crew.kickoff_async()).raw
""",
        "answer = await solve()",
        'answer = await solve(llm=LLM("gpt-4o", stream=True))',
        "adder",
    ),
}
