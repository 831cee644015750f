"""What `%agent_capture` adds to the openai SDK's calls, in a real kernel."""

import json
import statistics
import time

import psutil

from benchmarks.figures import model_server
from tests.support.kernel import Kernel

SET_UP = """%load_ext agent_magics
%agent_config max_calls=none budget=none
import asyncio, concurrent.futures, time, openai
client, async_client = openai.OpenAI(api_key="key"), openai.AsyncOpenAI(api_key="key")
def ask(said, client=client):
    turns = [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(said)]
    return client.chat.completions.create(model="gpt-4o-mini", messages=turns)
def talk(chats, calls):
    for chat in range(chats):
        said = [f"Begin chat {chat} of {calls} calls."]
        for _ in range(calls):
            said += [ask(said).choices[0].message.content, "Go on."]
"""
PARALLEL = {
    "tasks": "await asyncio.gather(*(ask([f'Row {row}'], async_client) for row in range(50)))",
    "threads": "list(concurrent.futures.ThreadPoolExecutor(50).map(ask, [[f'Row {row}'] for row in range(50)]))",
}


def with_and_without(kernel, measure, times):
    """The two take turns, after a round that isn't counted. Gives their medians."""
    rounds = []
    for _ in range(times + 1):
        rounds.append([])
        for switch in ("", "off"):
            kernel.run(f"%agent_capture {switch}")
            rounds[-1].append(measure())
    return [statistics.median(some) for some in zip(*rounds[1:], strict=True)]


def capture():
    with model_server(), Kernel() as kernel:
        kernel.run(SET_UP)
        process = psutil.Process(kernel.manager.provisioner.pid)

        def cpu_per_call():
            """The whole kernel's, until the transcript and the recording have been sent."""
            before = sum(process.cpu_times()[:2])
            kernel.run("talk(40, 5)")
            return (sum(process.cpu_times()[:2]) - before) / 200

        captured, plain = with_and_without(kernel, cpu_per_call, 9)
        added = (captured - plain) * 1000
        yield (
            "CPU that capture adds to a call",
            f"{added:.2f} ms",
            f"2 ms; the SDK's own {plain * 1000:.2f} ms",
            added / 2,
            1,
        )
        kernel.run("%agent_capture")
        few, many = (len(json.dumps(kernel.run(f"talk(1, {calls})").outputs)) for calls in (20, 200))
        yield (
            "Saved size, 200 captured calls",
            f"{many / 1000:,.0f} kB",
            f"20 calls {few / 1000:,.0f} kB",
            many / few,
            11,
        )
    with model_server(1.0), Kernel() as kernel:
        kernel.run(SET_UP)
        for name, source in PARALLEL.items():

            def seconds(source=source):
                started = time.perf_counter()
                kernel.run(f"{source};")
                return time.perf_counter() - started

            captured, plain = with_and_without(kernel, seconds, 3)
            yield (
                f"50 captured calls of 1 s in {name}",
                f"{captured:.2f} s",
                f"uncaptured {plain:.2f} s",
                captured / plain,
                1.25,
            )


def stopping_captured():
    worst = 0.0
    with model_server(600), Kernel() as kernel:
        kernel.run(SET_UP, "%agent_capture")
        for source in ("ask(['Go.'])", *PARALLEL.values()):
            cell = kernel.begin(source)
            kernel.until(lambda: "is writing" in str(kernel.shown()))
            time.sleep(1)
            started = time.perf_counter()
            kernel.click("Stop")
            kernel.finish(cell)
            worst = max(worst, time.perf_counter() - started)
    yield "Stop, in one captured call or in 50; worst", f"{worst * 1000:.0f} ms", "1 s", worst, 1


ALL = {"stopping_captured": stopping_captured, "capture": capture}
