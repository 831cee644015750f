"""Lessons written for classic AutoGen and AgentScope, unchanged, in a real kernel."""

import subprocess
import sys

import pytest

from tests.support.old_lessons import LESSONS, ONE_ADDED_CELL


@pytest.mark.kernel
@pytest.mark.parametrize("name", LESSONS)
def test_an_old_lesson_runs(kernel, server, name):
    lesson = LESSONS[name]
    server.say(*lesson.script)
    kernel.run(ONE_ADDED_CELL.format(model="m"))
    running = kernel.start(lesson.source)
    for answer in lesson.answers:
        kernel.click("End chat") if answer == "exit" else kernel.send(answer)
    assert kernel.finish(running).traceback is None and "not supported" not in running.text
    assert kernel.value("outcome") == lesson.outcome and {request["model"] for request in server.requests} == {"m"}


def test_the_alias_in_a_script(server):
    program = """
import asyncio, agent_magics
agent_magics.alias("autogen")
from autogen.agentchat.conversable_agent import ConversableAgent
import autogen.coding
make = lambda name: autogen.AssistantAgent(name, llm_config={"model": "m"})
async def main():
    return await asyncio.gather(*(make("a").a_initiate_chat(make("b"), message="Go.", max_turns=1) for _ in "12"))
print(sorted(result.summary for result in asyncio.run(main())), ConversableAgent is agent_magics.ConversableAgent)
try:
    import autogen.agentchat.contrib.web_surfer
except ImportError as error:
    print(error)"""
    *_, results, missing = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert results == "['reply 1', 'reply 2'] True" and "isn't provided" in missing
