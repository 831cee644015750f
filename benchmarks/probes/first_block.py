"""Seconds from a writer's first message with code until it has the output, in a process's very first chat.

usage: first_block.py LIBRARY
"""

import sys
import tempfile
import time

if sys.argv[1] == "ours":
    from agent_magics import ConversableAgent
    from agent_magics.coding import LocalCommandLineCodeExecutor
else:
    from autogen import ConversableAgent
    from autogen.coding import LocalCommandLineCodeExecutor

moments = []


def write(recipient, messages, sender, config):
    if moments:
        moments.append(time.perf_counter())
        assert messages[-1]["content"].endswith("1\n"), messages[-1]
        return True, "Done."
    time.sleep(3)  # as a model would
    moments.append(time.perf_counter())
    return True, "```python\nprint(1)\n```"


with tempfile.TemporaryDirectory() as folder:
    code = {"executor": LocalCommandLineCodeExecutor(work_dir=folder)}
    runner = ConversableAgent("runner", llm_config=False, human_input_mode="NEVER", code_execution_config=code)
    writer = ConversableAgent("writer", llm_config=False, human_input_mode="NEVER")
    writer.register_reply(runner, write)
    runner.initiate_chat(writer, message="Go.", max_turns=2, silent=True)
print(moments[1] - moments[0])
