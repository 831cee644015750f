"""What real notebooks do that a replay must survive."""

import json
import time
from pathlib import Path

import pytest

from tests.support.kernel import Kernel
from tests.support.offline import OFFLINE

pytestmark = pytest.mark.frameworks
START = f"{OFFLINE}\n%load_ext agent_magics\n%agent_capture\n%agent_config override=m"
GRAPH = """
import operator, time
from typing import Annotated, TypedDict
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph
from langgraph.types import Send

class State(TypedDict):
    said: Annotated[list, operator.add]

model = ChatOpenAI(model="gpt-4o")
def asking(name):
    def node(state):
        place = state.get("place", 0)
        time.sleep(pauses[name][place])
        return {"said": [f"{name} {place}: {model.invoke('The same request.').text}"]}
    return node

steps = StateGraph(State)
for name in ("left", "right", "many"):
    steps.add_node(name, asking(name))
steps.add_node("join", lambda state: {"said": [model.invoke(str(sorted(state["said"]))).text]})
steps.add_conditional_edges(START, lambda _: ["left", "right", *(Send("many", {"place": n}) for n in range(2))])
for name in ("left", "right", "many"):
    steps.add_edge(name, "join")
graph = steps.compile()
"""


def live_and_replayed(set_up, first, second):
    with Kernel() as kernel:
        live = kernel.run(START, set_up, first)
        found = kernel.value("found")
    Path("recording.json").write_text(json.dumps(live.recordings))
    with Kernel() as kernel:
        again = kernel.run(START, "%agent_replay recording.json\n%agent_config max_calls=0", set_up, second)
        assert (kernel.value("found"), kernel.value("refused")) == (found, [])
    return live, again


def test_branches_that_send_the_same_request_get_their_own_replies_in_any_order(server):
    server.before = lambda: time.sleep(1.5 * (server.count < 4))
    run = "pauses = dict(left=[{}], right=[{}], many=[{}, {}])\nfound = sorted(graph.invoke(dict(said=[]))['said'])"
    for cell in live_and_replayed(GRAPH, run.format(0, 0.1, 0.2, 0.3), run.format(0.3, 0.2, 0.1, 0)):
        assert cell.text.count("Parallel branch") == 4


def test_a_search_with_ddgs_is_replayed(server):
    """Its engines are replaced, since they would search the web."""
    set_up = "import ddgs.ddgs, uuid\nddgs.ddgs.DDGS._search_sync = lambda *_, **__: [{'body': uuid.uuid4().int}]"
    search = "found = ddgs.DDGS().text('rain', max_results=1)"
    live, _ = live_and_replayed(set_up, search, search)
    assert live.html.strip() == ""


def test_copies_of_a_subgraph_get_their_own_replies_and_search_results(server):
    subgraphs = """
import ddgs.ddgs, uuid
ddgs.ddgs.DDGS._search_sync = lambda *_, **__: [uuid.uuid4().int]
class Part(State):
    place: int
def research(state):
    time.sleep(pauses[state["place"]])
    return {"said": [f"{ddgs.DDGS().text('rain')} {model.invoke('The same request.').text}"]}
inner = StateGraph(Part, output_schema=State).add_node(research).add_edge(START, "research").compile()
outer = StateGraph(State).add_node("part", inner)
graph = outer.add_conditional_edges(START, lambda _: [Send("part", {"place": n}) for n in range(2)]).compile()
"""
    run = "pauses = {}\nfound = graph.invoke(dict(said=[]))['said']"
    live, _ = live_and_replayed(GRAPH + subgraphs, run.format([0, 0.5]), run.format([0.5, 0]))
    assert "2 model calls" in live.text
