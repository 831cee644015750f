import dataclasses
import json

from hypothesis import given
from hypothesis import strategies as st

from agent_magics.api.message_dicts import as_item
from agent_magics.core.text_deltas import TextSeries
from agent_magics.models.prompt import Request, drop_more, shape
from agent_magics.models.providers import PROVIDERS
from tests.support.server import fault_in_prompt

TEXTS = st.sampled_from(["", " \n", None]) | st.integers(0, 10**6).map("<{}>".format)
IDS = st.sampled_from(["a", "b", "a call id that is far too long for some providers"])
CALLS = st.builds(lambda id, text: {"id": id, "function": {"name": "f", "arguments": text or ""}}, IDS, TEXTS)
RESULTS = st.fixed_dictionaries({"role": st.just("tool"), "tool_call_id": IDS, "content": TEXTS})
TURNS = RESULTS | st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "assistant", "system", "tool"]), "content": TEXTS},
    optional={"name": st.sampled_from(["me", "Dr. Other"]), "tool_calls": st.lists(CALLS, max_size=2)},
)


@st.composite
def tool_rounds(draw):
    calls = draw(st.lists(CALLS, min_size=1, max_size=2))
    results = [{"role": "tool", "tool_call_id": call["id"], "content": draw(TEXTS)} for call in calls]
    typed = draw(TEXTS)
    answer = {"role": "user", "content": typed} if typed else {"role": "tool", "content": ""}
    return [{"role": "assistant", "content": draw(TEXTS), "tool_calls": calls}, answer | {"tool_responses": results}]


HISTORIES = st.lists(TURNS.map(lambda turn: [turn]) | tool_rounds(), max_size=7).map(
    lambda parts: [as_item(turn) for part in parts for turn in part]
)
REQUESTS = st.builds(
    Request,
    TEXTS.map(lambda text: text or ""),
    HISTORIES,
    st.sampled_from(["me", None]),
    st.sampled_from(["pair", "named", "folded"]),
    tools=st.sampled_from([[], [{"function": {"name": "f"}}]]),
)


@given(REQUESTS, st.sampled_from(list(PROVIDERS.values())))
def test_any_history_becomes_a_strict_prompt_with_no_text_lost(request, provider):
    prompt = shape(request, provider)
    assert fault_in_prompt(prompt) is None
    sent = json.dumps(prompt)
    for text in json.dumps([request.system, [json.loads(item.json) for item in request.history]]).split('"'):
        assert not text.startswith("<") or text in sent


@given(REQUESTS)
def test_dropping_turns_always_ends_and_stays_strict(request):
    while (dropped := drop_more(request)) is not None:
        assert dropped > request.dropped
        request = dataclasses.replace(request, dropped=dropped)
        assert fault_in_prompt(shape(request, PROVIDERS["openai"])) is None


@given(st.lists(st.text("ab", max_size=80), max_size=8))
def test_deltas_give_back_every_text(texts):
    series = TextSeries()
    assert [delta.text() for delta in [series.add("series", text) for text in texts]] == texts
