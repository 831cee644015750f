"""Each real library runs with no key, shows cards, and replays in a new kernel with no server."""

import json
import re
from pathlib import Path

import pytest

from tests.frameworks.agents import LIBRARIES, TOOL
from tests.support.kernel import Kernel
from tests.support.offline import OFFLINE
from tests.support.server import Server, call

pytestmark = [pytest.mark.frameworks, pytest.mark.parametrize("name", LIBRARIES)]
START = f"{OFFLINE}\n%load_ext agent_magics\n%agent_capture"
ANSWER = "The sum is 42."


def model(body):
    offered = [tool["function"]["name"] for tool in body.get("tools", ())]
    if not re.search(r"(?m)^(Tool result: )?42$", "\n".join(str(turn["content"]) for turn in body["messages"][1:])):
        return call("add", a=17, b=25)
    return call("final_answer", answer=ANSWER) if "final_answer" in offered else {"text": ANSWER, "pause": 0.01}


@pytest.fixture
def our_model(monkeypatch):
    """A server that only we know of. The libraries keep their providers' addresses."""
    with Server() as server:
        server.otherwise = model
        monkeypatch.setenv("VLLM_BASE_URL", server.url)
        monkeypatch.setenv("AGENT_MAGICS_MODEL", "vllm:m")
        monkeypatch.setenv("HF_HOME", str(Path("hub").absolute()))
        yield server


def run_both(kernel, library):
    runs = []
    for source, speaker in ((library.plain, library.speaker), (library.streamed, library.speaker_in_a_stream)):
        runs.append(kernel.run(source))
        assert kernel.value("[answer, added.pop(), added]") == [ANSWER, [17, 25], []]
        assert len(runs[-1].recordings) == 1
        assert [
            output.get("text/html", "").count("17 + 25")
            for output in runs[-1].outputs
            if "data-agent-card" in str(output)
        ] == [1]
        assert kernel.value("last_chat.tool_calls[0].result") == "42"
        assert kernel.value("last_chat.messages[-1].name") == (speaker or library.speaker)
    return runs


def test_it_runs_with_no_key_and_replays_with_no_server(name, our_model, monkeypatch):
    library = LIBRARIES[name]
    with Kernel() as kernel:
        kernel.run(START, TOOL + library.defines)
        live = run_both(kernel, library)
        kernel.idle(0.5)
        assert kernel.value("refused") == []
    assert our_model.count == 4
    Path("recording.json").write_text(json.dumps([run.recordings[0] for run in live]))
    monkeypatch.setenv("VLLM_BASE_URL", "http://127.0.0.1:1/v1")
    with Kernel() as kernel:
        kernel.run(f"{START}\n%agent_replay recording.json", TOOL + library.defines)
        for run in run_both(kernel, library):
            assert "0 model calls, 2 replayed" in run.text
        assert kernel.value("refused") == []

        kernel.run("task = 'What is 1 + 1?'\n%agent_config max_calls=0")
        for source in (library.plain, library.streamed):
            failed = kernel.finish(kernel.begin(source))
            assert len(failed.traceback) == 1, "\n".join(failed.traceback)
            [line] = failed.traceback
            assert line.startswith("Replay ends here: a message that")
            assert line.endswith("Raise it with %agent_config max_calls=.")
