"""A real kernel is killed at random moments, and the chat comes out as if it never had been."""

import random
import signal
import time
import zlib

import pytest

from agent_magics import recent
from tests.support.chats import python, said
from tests.support.kernel import Kernel
from tests.support.patterns import AGENTS, NESTED
from tests.support.server import call

pytestmark = pytest.mark.kernel
SET_UP = f"""%load_ext agent_magics
{AGENTS}
import random, time
random.choice = lambda names: names[-1]
def look():
    time.sleep(0.03)
    return "a tree"
%agent looker --tools look
%agent coder --assistant
rows = ["a", "b", "c", "d"]
"""
PATTERNS = {
    "pair": ["%%initiate_chat ann bob --max-turns 3 --summary reflect\nGo."],
    "person": ["%%initiate_chat bob --max-turns 4\nGo."],
    "code": ["%%initiate_chat runner coder --max-turns 4\nGo."],
    "tools": ["%%initiate_chat ann looker --max-turns 3\nGo."],
    "nested": [NESTED, "%%initiate_chat ann bob --max-turns 3\nGo."],
    "random": ["%%initiate_chat ann bob cy --max-turns 2 --speaker random\nGo."],
    "chosen": ["%%initiate_chat ann bob looker --max-turns 2 --speaker auto\nGo."],
    "hub": ["%%msghub ann looker --rounds 3\nGo."],
    "parallel": ["%%msghub ann looker cy --rounds 3 --parallel\nGo."],
    "continued": ["%%initiate_chat ann bob --max-turns 1\nGo.", "%%initiate_chat ann bob --max-turns 3 --continue"],
    "sequence": ["%%initiate_chats --max-turns 2\n--- ann looker\nA.\n--- bob cy --summary reflect\nB."],
    "batch": ["%%initiate_chat ann looker --max-turns 2 --each rows --jobs 2\n{{item}}"],
}


def answer(body):
    """The same for the same prompt, and different for any other."""
    messages = body["messages"]
    mark = zlib.crc32(str([message["content"] for message in messages]).encode())
    if "Who should speak next" in messages[-1]["content"]:
        reply = {"text": ("ann", "bob", "looker")[mark % 3]}
    elif "tools" in body and messages[-1]["role"] != "tool":
        reply = call("look")
    elif "solve tasks" in messages[0]["content"]:
        reply = {
            "text": python(
                f"open('log', 'a').write('{mark} ')\nprint(open('log').read())\nimport time\ntime.sleep(0.2)"
            )
        }
    else:
        reply = {"text": f"Text {mark}"}
    return reply | {"delay": 0.01 + mark % 5 / 100}


def attend(kernel, chat, until):
    """Types a reply, or agrees to run a tool or code again, whenever asked. Gives the number of replies typed."""
    typed = []

    def look():
        labels = {state.get("description") for state in kernel.shown().values()}
        if again := labels & {"Run tool", "Run code"}:
            kernel.click(*again)
        elif "Continue" in labels:
            typed.append(chat.text.count("you → bob"))
            kernel.send(f"Typed {typed[-1]}")
        return chat.is_done or until()

    kernel.until(look)
    return typed


def essence(count):
    return sorted((said(chat), chat.summary, chat.stop_reason, chat.answers) for chat in recent(count))


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.slow
def test_a_killed_chat_goes_on_to_the_same_end(server, pattern, tmp_path, monkeypatch):
    *before, source = PATTERNS[pattern]
    server.otherwise, chance, count = answer, random.Random(pattern), {"sequence": 2, "batch": 4}.get(pattern, 1)
    with Kernel() as kernel:
        kernel.run(SET_UP, *before)
        start = server.count
        attend(kernel, kernel.start(source), lambda: False)
    unbroken, calls = essence(count), server.count - start
    monkeypatch.setenv("AGENT_MAGICS_JOURNAL", str(tmp_path / "journal"))

    finished, answered = [], 0
    for moment in [*(chance.randint(1, calls // 3 + 1) for _ in range(2)), None]:
        with Kernel() as kernel:
            kernel.run(SET_UP, *before)
            start, chat = server.count, kernel.start(source)
            typed = attend(kernel, chat, lambda start=start, moment=moment: moment and server.count >= start + moment)
            if moment:
                time.sleep(chance.uniform(0, 0.2 if pattern == "code" else 0.06))
                kernel.manager.signal_kernel(signal.SIGKILL)
                kernel.until(lambda kernel=kernel: not kernel.manager.is_alive())
        assert not [body for body in server.requests[start:] if body["messages"] in finished]
        assert all(number > answered for number in typed) and not chat.traceback
        stored = recent(count)
        finished = [chat.prompt(n) for chat in stored for n, message in enumerate(chat.messages) if message.reply]
        answered = len(stored[0].answers)
        if not list((tmp_path / "journal").glob("*.open.jsonl")):
            break
    assert finished and essence(count) == unbroken


def test_a_chat_that_is_live_in_another_kernel_is_never_taken_over(server):
    chat = "%%initiate_chat bob\nGo."
    with Kernel() as first, Kernel() as second:
        first.run(SET_UP), second.run(SET_UP)
        waiting = first.start(chat)
        first.send("Mine.")
        first.until(lambda: "reply 2" in waiting.text)
        other = second.run(chat, attended=False)
        assert "under way in another kernel" in other.text and "Mine." not in other.text
        first.manager.signal_kernel(signal.SIGKILL)
        first.until(lambda: not first.manager.is_alive())
        assert second.value("[message.content for message in agent_magics.recent(2)[1].messages]")[2] == "Mine."
        assert "Mine." in second.run(chat, attended=False).text


def test_two_interrupts_in_a_row_lose_nothing(kernel, server):
    server.otherwise = {"text": "On and on", "delay": 0.01}
    kernel.run(AGENTS)
    for number in range(8):
        kernel.run("last_chat = None")
        start, chat = server.count, kernel.start(f"%%initiate_chat ann bob --max-turns 400\nRound {number}.")
        kernel.until(lambda start=start: server.count > start + 30)
        kernel.manager.interrupt_kernel()
        time.sleep(number * 0.003)
        kernel.manager.interrupt_kernel()
        assert kernel.finish(chat).recordings
        assert kernel.value("[len(last_chat.messages) > 30, last_chat.stop_reason]") == [True, "interrupted"]


def interrupt_a_chat(kernel, server):
    start = server.count
    kernel.until(lambda: server.count > start + 2)
    kernel.manager.interrupt_kernel()


def test_a_second_interrupt_does_not_strike_while_the_kernel_ends_the_cell(kernel, server):
    server.otherwise = {"text": "On and on", "delay": 0.01}
    again = "import signal\ndef again(result):\n    if not result.success: signal.raise_signal(2); print('ended')"
    kernel.run(AGENTS, again, "get_ipython().events.register('post_run_cell', again)")
    chat = kernel.start("%%initiate_chat ann bob --max-turns 400\nGo.")
    interrupt_a_chat(kernel, server)
    assert "ended" in kernel.finish(chat).text
    next_cell = kernel.finish(kernel.begin("try: signal.raise_signal(2)\nexcept KeyboardInterrupt: print('struck')"))
    assert "struck" in next_cell.text


@pytest.mark.parametrize(
    "then", ["time.sleep(1.1); print('go'); time.sleep(200)", "print('go'); bob.initiate_chat(ann, **long)"]
)
def test_a_cell_that_catches_an_interrupt_can_be_interrupted_again(kernel, server, then):
    server.otherwise = {"text": "On and on", "delay": 0.01}
    kernel.run(AGENTS, "import time; long = dict(message='Go.', max_turns=4000)")
    cell = kernel.start(f"try: ann.initiate_chat(bob, **long)\nexcept KeyboardInterrupt: pass\n{then}")
    interrupt_a_chat(kernel, server)
    kernel.until(lambda: "go\n" in cell.text)
    kernel.idle(0.3)
    kernel.manager.interrupt_kernel()
    assert "KeyboardInterrupt" in kernel.finish(cell).traceback[-1]
