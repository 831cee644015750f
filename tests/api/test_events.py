"""Listeners, tracing, and the other places where the engine is meant to be added to."""

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from agent_magics import ModelError, configure, listen
from agent_magics.api.session import the_session
from agent_magics.core.parts import ToolResult
from agent_magics.tools.schemas import describe
from agent_magics.tools.toolsets import Tool, Toolset
from tests.support.chats import ask
from tests.support.patterns import PATTERNS, play
from tests.support.server import call, error

PARENTS = {"chat": {None, "turn", "tool_call"}, "turn": {"chat"}, "model_call": {"turn", "chat"}}
PARENTS |= {"tool_call": {"turn"}, "block": {"turn"}}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_each_start_has_its_end_inside_its_parent(cell, server, pattern):
    with listen((events := []).append):
        result = play(cell, server, pattern)
    under_way = {}
    for event in events:
        parent = under_way[event.parent_id].kind if event.parent_id else None
        assert parent in PARENTS[event.kind]
        if event.phase == "start":
            under_way[event.id] = event
        else:
            assert event.time >= under_way.pop(event.id).time and event.seconds >= 0 and event.error is None
    ended = [event for event in events if event.phase == "end"]
    assert not under_way and ended[-1].data["stop_reason"] == result.stop_reason
    assert sum(event.kind == "model_call" for event in ended) == server.count
    assert sum(event.kind == "tool_call" for event in ended) == len(cell.ns["looked"])
    assert sum(event.kind == "block" for event in ended) == sum(bool(message.code) for message in result.messages)
    count = len(events)
    result.fork(1)
    assert len(events) == count


def test_an_error_reaches_listeners_and_a_listeners_error_spares_the_chat(bot, server, capsys):
    def broken(event):
        raise KeyError("mine")

    listen(broken), listen((events := []).append)
    server.say("Fine.", error(400, "Refused."))
    assert ask(bot("a")) == "Fine." and "The listener broken failed" in capsys.readouterr().err
    with pytest.raises(ModelError):
        ask(bot("a"))
    assert [event.kind for event in events if "Refused" in (event.error or "")] == ["model_call", "turn", "chat"]


def test_spans_follow_the_conventions_for_generative_ai(cell, server, monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    configure(trace="otel")
    with provider.get_tracer("mine").start_as_current_span("mine"):
        play(cell, server, "tools")
    spans = exporter.get_finished_spans()
    named = {span.context.span_id: span.name for span in spans}
    assert [(span.name, named[span.parent.span_id]) for span in spans[:4]] == [
        *((name, "invoke_agent looker") for name in ("chat m", "execute_tool look", "chat m")),
        ("invoke_agent looker", "invoke_workflow ann → looker"),
    ]
    assert named[spans[-2].parent.span_id] == "mine" and "Go." not in str([span.attributes for span in spans])
    wanted = {"operation.name": "chat", "provider.name": "openai", "request.model": "m", "usage.input_tokens": 10}
    assert {name: spans[0].attributes[f"gen_ai.{name}"] for name in wanted} == wanted
    assert spans[1].attributes["gen_ai.tool.call.id"] == "call_1_0"


def test_a_failed_calls_span_has_its_provider_and_model(bot, server, monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    configure(trace="otel")
    server.say(error(401))
    with pytest.raises(ModelError):
        ask(bot("ann"))
    found = exporter.get_finished_spans()[0].attributes
    assert (found["gen_ai.provider.name"], found["gen_ai.request.model"]) == ("openai", "m") and "error.type" in found


def test_a_toolset_is_opened_once_and_closed_with_the_session(cell, server):
    class Counter(Toolset):
        def __enter__(self):
            log.append("opened")
            return self

        def __exit__(self, *error):
            log.append("closed")

        def tools(self):
            return [
                Tool("count", lambda: ToolResult("", "", "None left.", is_error=True), describe(lambda: 0, "count"))
            ]

    log = []
    cell("%agent me --no-model\n%agent bot")
    cell.ns["bot"].toolsets, cell.ns["bot"].own_tool_rounds = [Counter()], 1
    for _ in range(2):
        server.say(call("count"))
        [result] = cell("%%initiate_chat me bot --max-turns 1\nGo.").messages[2].tool_results
        assert (result.name, result.content, result.is_error) == ("count", "None left.", True)
    the_session().close()
    assert log == ["opened", "closed"]
