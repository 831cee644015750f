"""Each release's own code records chats and fills a cache, and today's code opens, replays and hits them.

`.ci/run` installs the releases in the folder that RELEASES names. `test_released.py` needs no such folder.
"""

import json
import os
from pathlib import Path

import pytest

from agent_magics import configure, load, replay
from tests.support.chats import said
from tests.support.kernel import Kernel
from tests.support.patterns import AGENTS, PATTERNS, play

pytestmark = [
    pytest.mark.kernel,
    pytest.mark.slow,
    pytest.mark.skipif("RELEASES" not in os.environ, reason="Needs the releases"),
]
FORMAT_OF_RELEASE = {"7f2d4c4": 1, "b9c49fa": 2}
FACTS = """{
    "said": [message.content for message in last_chat.messages],
    "prompts": {str(i): last_chat.prompt(i) for i, message in enumerate(last_chat.messages) if message.reply},
    **{name: getattr(last_chat, name) for name in ("chat_history", "summary", "stop_reason", "human_input", "cost")},
}"""


@pytest.fixture(params=FORMAT_OF_RELEASE)
def release(request):
    return request.param


@pytest.fixture(params=PATTERNS)
def released(request, release, server, monkeypatch):
    """The pattern's name, and what the release says of its chat."""
    cells, script = PATTERNS[request.param]
    server.say(*script)
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(os.environ["RELEASES"], release)))
        patch.setenv("AGENT_MAGICS_CACHE", "cache")
        with Kernel() as kernel:
            kernel.run("%load_ext agent_magics", AGENTS)
            recordings = [recording for source in cells for recording in kernel.run(source, attended=False).recordings]
            facts = kernel.value(FACTS)
    assert {recording["format"] for recording in recordings} == {FORMAT_OF_RELEASE[release]}
    Path("released.json").write_text(json.dumps(recordings))
    return request.param, facts


def test_a_recording_opens_whole_replays_and_forks(released, cell, server):
    pattern, facts = released
    load("released.json").save("saved-again.json")
    for path in ("released.json", "saved-again.json"):
        assert eval(FACTS, {"last_chat": load(path)[-1]}) == facts
        replay(path)
        calls = server.count
        cell("ann = None")
        assert said(play(cell, server, pattern)) == facts["said"] and server.count == calls
    server.script.clear()
    fork = load("released.json")[-1].fork(0, "Changed.")
    assert said(fork)[0] == "Changed." and len(fork.messages) > 1 and server.count > calls


def test_the_cache_answers(released, cell, server, monkeypatch):
    pattern, facts = released
    speakers = iter(message.name for message in load("released.json")[-1].messages[1:])
    monkeypatch.setattr("random.choice", lambda names: next(speakers))
    configure(cache="cache", max_calls=0)
    assert said(play(cell, server, pattern)) == facts["said"]
