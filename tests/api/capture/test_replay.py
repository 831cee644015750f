"""A replay survives what changes from run to run, and ends at what a person changed."""

import datetime
import json
import re
import tempfile
import uuid

import openai
import pytest

import agent_magics
from agent_magics import capture
from agent_magics.api.capture import model_calls
from tests.support.asking import ask, said
from tests.support.server import call

TOOLS = [{"type": "function", "function": {"name": "save", "description": "Saves."}}]
FRESH = {
    "uuid": lambda: str(uuid.uuid4()),
    "hex": lambda: uuid.uuid4().hex,
    "time": lambda: datetime.datetime.now().isoformat(),
    "folder": tempfile.mkdtemp,
    "clock": lambda: str(datetime.datetime.now().time()),
}


def replayed(work):
    with capture() as captured:
        found = work()
    assert {usage.origin for usage in captured.result.log.usages} == {"replayed"}
    return found


@pytest.mark.parametrize("kind", FRESH)
@pytest.mark.parametrize("stream", [False, True])
def test_a_fresh_value_is_renewed_in_the_reply_too(theirs, replaying, kind, stream):
    theirs.otherwise = lambda body: f"Noted {body['messages'][0]['content'].split()[-1]} here."

    def work():
        return (value := FRESH[kind]()), said(theirs.client, f"It is:\n{value}", stream=stream)

    replaying(work)
    value, reply = replayed(work)
    assert (reply, theirs.count) == (f"Noted {value} here.", 1)


def test_an_id_is_renewed_in_a_tool_call_and_each_reply_has_an_id_of_its_own(our_model, replaying):
    our_model.otherwise = lambda body: call("save", id=body["messages"][0]["content"].split()[1])

    def work():
        ids = [str(uuid.uuid4()) for _ in range(2)]
        return ids[1], ask(openai.OpenAI(), " ".join(ids), tools=TOOLS)

    replaying(work)
    (wanted, first), (_, second) = replayed(work), replayed(work)
    assert json.loads(first.choices[0].message.tool_calls[0].function.arguments) == {"id": wanted}
    assert first.id != second.id


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%A, %B %d, %Y", "%d/%m/%Y %H:%M", "%Y-%m-%d %H:%M:%S"])
def test_the_day_may_be_another_one(theirs, replaying, monkeypatch, form):
    then = datetime.datetime.now().astimezone() - datetime.timedelta(days=45)
    with monkeypatch.context() as earlier:
        earlier.setattr(model_calls.CapturedModelCall, "_sent_at", then)
        replaying(lambda: said(theirs.client, f"Today is {then:{form}}."))
    assert replayed(lambda: said(theirs.client, f"Today is {datetime.datetime.now():{form}}.")) == "reply 1"


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        (
            {"messages": [{"role": "user", "content": "Meet on 2020-05-01 at noon."}]},
            "a message that assistant sees differs.*noon",
        ),
        ({"messages": [{"role": "user", "content": "Meet on 2020-05-02."}]}, "a time that assistant sees differs"),
        ({"messages": [{"role": "user", "content": f"Meet on {datetime.date.today()}."}]}, "a time that"),
        ({"temperature": 1}, "you changed assistant's settings"),
        ({"model": "other"}, "you changed assistant's model"),
        ({"tools": [{"type": "function", "function": {"name": "save", "description": "Keeps."}}]}, "assistant's tools"),
    ],
)
def test_a_change_ends_the_replay_and_is_named(theirs, replaying, capsys, change, difference):
    replaying(lambda: said(theirs.client, "Meet on 2020-05-01.", tools=TOOLS))
    with capture():
        assert said(theirs.client, "Meet on 2020-05-01.", **{"tools": TOOLS} | change) == "reply 2"
    assert re.search(f"Replay ends here: .*{difference}", capsys.readouterr().err)


def test_what_a_reply_cannot_hold_is_replayed_as_it_came(theirs, replaying):
    choices = [
        {"index": n, "message": {"role": "assistant", "content": f"Choice {n}"}, "finish_reason": "stop"}
        for n in range(2)
    ]
    theirs.say({"status": 200, "body": {"id": "1", "choices": choices}})
    replaying(lambda: ask(theirs.client, "Hi", n=2))
    assert [one.message.content for one in replayed(lambda: ask(theirs.client, "Hi", n=2)).choices] == [
        "Choice 0",
        "Choice 1",
    ]


def test_a_replayed_response_is_not_sent_on_to_a_provider_that_never_gave_it(our_model, theirs, replaying):
    replaying(lambda: openai.OpenAI().responses.create(model="m", input="One."))
    with capture():
        first = theirs.client.responses.create(model="m", input="One.")
        with pytest.raises(openai.BadRequestError, match="Start the conversation again"):
            theirs.client.responses.create(model="m", input="Two.", previous_response_id=first.id)


def test_embeddings_are_counted_and_replayed(theirs, replaying):
    theirs.embed = lambda body: {"status": 200, "body": {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 7}}}

    def work():
        said(theirs.client, "Hi")
        return theirs.client.embeddings.create(model="text-embedding-3-small", input="a").data[0].embedding

    assert replaying(work).cost["usage_including_cached_inference"]["text-embedding-3-small"]["prompt_tokens"] == 7
    agent_magics.configure(max_calls=0)
    assert (replayed(work), len(theirs.embedded)) == ([0.5], 1)


@pytest.mark.parametrize(
    ("recorded", "edited"),
    [
        (f"{datetime.date.today()}", f"{datetime.date.today() + datetime.timedelta(days=2)}"),
        (
            f"{datetime.date.today() - datetime.timedelta(days=1)}",
            f"{datetime.date.today() + datetime.timedelta(days=1)}",
        ),
        ("/tmp/customers", "/tmp/suppliers"),
    ],
    ids=["day", "near day", "folder"],
)
def test_an_edit_that_looks_like_a_fresh_value_ends_the_replay(theirs, replaying, recorded, edited):
    replaying(lambda: said(theirs.client, f"Tell me of {recorded}."))
    with capture():
        assert said(theirs.client, f"Tell me of {edited}.") == "reply 2"


def test_an_answer_that_was_kept_as_it_came_can_be_replayed_as_a_stream(theirs, replaying):
    message = {"role": "assistant", "content": "Cited.", "annotations": [{}]}
    theirs.say({"status": 200, "body": {"choices": [{"message": message, "finish_reason": "stop"}]}})
    replaying(lambda: ask(theirs.client, "Hi"))
    assert replayed(lambda: said(theirs.client, "Hi", stream=True)) == "Cited."
