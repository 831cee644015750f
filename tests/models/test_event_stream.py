import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_magics import ModelError
from agent_magics.models.event_stream import EventReader
from tests.support.chats import ask
from tests.support.server import delta

STREAM = (
    ': keep-alive\n\nevent: a\ndata: {"a":\ndata: "é\u2028"}\n\ndata:{"b": 2}\n\n'
    'data: [DONE] bye\n\ndata: {"late": 1}\n\n'
)


@given(st.lists(st.integers(0, len(STREAM))).map(sorted), st.sampled_from(["\n", "\r\n", "\r"]))
def test_a_stream_cut_anywhere_gives_the_same_events(cuts, line_end):
    reader, stream = EventReader(), STREAM.replace("\n", line_end).encode()
    pieces = [stream[start:end] for start, end in zip([0, *cuts], [*cuts, len(stream)], strict=True)]
    assert [event for piece in pieces for event in reader.events(piece)] == [{"a": "é\u2028"}, {"b": 2}]


def test_the_events_before_a_garbled_one_are_given():
    events = EventReader().events(b'data: {"a": 1}\n\ndata: {not json\n\n')
    assert next(events) == {"a": 1}
    with pytest.raises(ValueError):
        next(events)


def test_a_server_that_stays_on_the_line_after_its_last_event_has_answered(bot, server, monkeypatch):
    whole = server.events
    monkeypatch.setattr(server, "events", lambda body, reply: whole(body, {"text": "Whole."}))
    server.say({"then": "stall"})
    assert ask(bot("bot")) == "Whole." and server.count == 1


def test_an_error_that_arrives_together_with_the_last_event_is_raised(bot, server, monkeypatch):
    text, refusal = json.dumps(delta(content="Half")), json.dumps({"error": {"message": "content_filter"}})
    monkeypatch.setattr(server, "events", lambda *_: [f"data: {text}\n\ndata: {refusal}\n\ndata: [DONE]"])
    with pytest.raises(ModelError, match="content_filter"):
        ask(bot("bot"))
