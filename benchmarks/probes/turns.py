"""CPU seconds per turn, in this process, for a chat of N messages between two agents.

usage: turns.py LIBRARY URL N. Nothing is printed or cached, and a short chat first pays for imports.
"""

import asyncio
import sys
import time

LIBRARY, URL, MESSAGES = sys.argv[1], sys.argv[2], int(sys.argv[3])
SYSTEM = "You are talking with a friend."
MODEL = "gpt-4o-mini-2024-07-18"  # without the date, autogen-agentchat spends time on a warning in each call


def classic(library, count):
    config = {"config_list": [{"model": MODEL, "api_key": "key", "base_url": URL}], "cache_seed": None}
    options = {"llm_config": config, "human_input_mode": "NEVER", "max_consecutive_auto_reply": count}
    ann, bob = (library.ConversableAgent(name, SYSTEM, **options) for name in ("ann", "bob"))
    return len(ann.initiate_chat(bob, message="Go.", max_turns=count // 2, silent=True).chat_history)


def ours(count):
    import agent_magics

    agent_magics.configure(max_calls="none", budget="none")
    return classic(agent_magics, count)


def autogen(count):
    import autogen

    return classic(autogen, count)


async def autogen_agentchat(count):
    from autogen_agentchat.agents import AssistantAgent
    from autogen_agentchat.conditions import MaxMessageTermination
    from autogen_agentchat.teams import RoundRobinGroupChat
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    client = OpenAIChatCompletionClient(model=MODEL, api_key="key", base_url=URL)
    agents = [AssistantAgent(name, client, system_message=SYSTEM) for name in ("ann", "bob")]
    team = RoundRobinGroupChat(agents, termination_condition=MaxMessageTermination(count))
    return len((await team.run(task="Go.")).messages)


async def agentscope(count):
    from agentscope import agent, formatter, message, model

    client = model.OpenAIChatModel(MODEL, "key", stream=False, client_kwargs={"base_url": URL})
    pair = [agent.ReActAgent(name, SYSTEM, client, formatter.OpenAIChatFormatter()) for name in ("ann", "bob")]
    said = [message.Msg("ann", "Go.", "user")]
    while len(said) < count:
        speaker = pair[len(said) % 2]
        speaker.set_console_output_enabled(False)
        said.append(await speaker(said[-1]))
    return len(said)


def bare(count):
    """Streamed as ours is, through `post`, which skips the client's slow check of the whole history."""
    import openai

    client = openai.OpenAI(api_key="key", base_url=URL)
    history = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "Go."}]
    while len(history) <= count:
        body = {"model": MODEL, "messages": history, "stream": True, "stream_options": {"include_usage": True}}
        chunks = client.post(
            "/chat/completions", cast_to=object, body=body, stream=True, stream_cls=openai.Stream[object]
        )
        text = "".join(choice["delta"].get("content") or "" for chunk in chunks for choice in chunk["choices"])
        history.append({"role": "user" if len(history) % 2 else "assistant", "content": text})
    return len(history) - 1


def chat(count):
    said = globals()[LIBRARY.replace("-", "_")](count)
    assert (said if isinstance(said, int) else asyncio.run(said)) == count


chat(4)
started = time.process_time()
chat(MESSAGES)
print((time.process_time() - started) / (MESSAGES - 1))
