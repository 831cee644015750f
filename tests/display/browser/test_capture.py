"""Another library's calls, on the page."""

import pytest

pytestmark = pytest.mark.xdist_group("streaming")
ASK = """%agent_capture
import concurrent.futures, openai
def ask(text):
    turns = [{"role": "user", "content": text}]
    return list(openai.OpenAI().chat.completions.create(model="m", messages=turns, stream=True))
"""


def test_calls_stream_in_and_stop_ends_those_of_other_threads(start):
    threads = "ask('One.')\nlist(concurrent.futures.ThreadPoolExecutor().map(ask, 'ab'))"
    lab = start(["First **reply**.", *[{"text": "Half a ", "then": "stall"}] * 2], ASK, threads)
    lab.page.locator(".agent-magics-panel").get_by_text("Half a").nth(1).wait_for()
    assert lab.output("First reply.").is_visible()
    lab.click("Stop")
    lab.output("You stopped this cell's calls.")
    lab.output("(interrupted)")
    assert lab.text_of_outputs().count("First reply.") == 1
