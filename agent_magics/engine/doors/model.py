"""The door that every model call passes: replay, then the cache, then the budget and the model."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from agent_magics.engine.agent import Agent
from agent_magics.engine.doors.question import Asking
from agent_magics.engine.prompts import written_by_user
from agent_magics.engine.run import here
from agent_magics.events import Activity
from agent_magics.messages import Reply, StepKind
from agent_magics.models import body, cache, client, endpoints
from agent_magics.models.prompt import Request
from agent_magics.recording.writing import as_json

_STATUS = {"reply": "is writing", "summary": "is summarising", "speaker": "is choosing the next speaker"}
_unpriced: set[str] = set()


@dataclass(frozen=True)
class Call:
    agent: Agent
    request: Request
    kind: StepKind = "reply"
    instructions: str = ""
    """The part of the system text that the user wrote, by which a replay knows the request."""
    inputs: Mapping[str, str] | None = None
    again: bool = False
    window: Any = None
    """The partner whose history this is, so that turns dropped once stay dropped."""
    is_usable: Callable[[Reply], bool] = lambda reply: True


def ask_model(call: Call) -> Reply:
    agent, request = call.agent, call.request
    asking = Asking(
        call.kind,
        agent.name,
        request.turns,
        system=written_by_user(call.instructions),
        tools=[tool["function"]["name"] for tool in request.tools],
        inputs=call.inputs,
        again=call.again,
    )
    splicer, series = here().lane.splicer, ("prompt", call.kind, agent.name)
    recorded = asking.recall()
    if isinstance(recorded, Reply):
        here().run.glance()
        reply = replace(recorded, usage=replace(recorded.usage, origin="replayed"))
    else:
        reply, prompt = _from_cache_or_model(call, asking.text)
        reply = replace(reply, prompt=splicer.add(series, prompt))
    agent.usages.append(reply.usage)
    asking.record(reply)
    return reply


def _route(agent: Agent) -> endpoints.Route:
    """Resolved once in a run, unless a callback changes the config."""
    run, config = here().run, agent.llm_config or {}
    if agent not in run.routes or run.routes[agent][0] != config:
        run.routes[agent] = dict(config), endpoints.resolve(config, run.notice)
    return run.routes[agent][1]


def _from_cache_or_model(call: Call, question: str) -> tuple[Reply, str]:
    run, route, windows = here().run, _route(call.agent), call.agent.state.dropped
    store = None if route.cache_seed is None or call.again else cache.open_cache()
    key = _cache_key(route, call.request, question) if store else ""
    found = _guarded(lambda: store.get(key)) if store and not here().lane.fresh else None
    if found:
        run.glance()
        reply, index, dropped = found
        prompt = body.prompt_json(replace(call.request, dropped=dropped), route.endpoints[index])
    else:
        still_dropped = windows[call.window] if 0 < windows[call.window] < len(call.request.turns) - 1 else 0
        models = [endpoint.model for endpoint in route.endpoints]
        reply, index, dropped, prompt, may_be_cached = _live(call, route, replace(call.request, dropped=still_dropped))
        if store and may_be_cached and call.is_usable(reply):
            if route.endpoints[index].model != models[index]:  # another embedded model took its place
                key = _cache_key(route, call.request, question)
            _guarded(lambda: store.put(key, cache.Cached(reply, index, dropped)))
    if dropped > windows[call.window]:
        run.notice(
            f"The chat is too long for {route.endpoints[index].label}, so {call.agent.name} no longer sees "
            f"its {dropped} oldest messages. The system message and the task stay."
        )
        if call.window:
            windows[call.window] = dropped
    return reply, prompt


def _cache_key(route: endpoints.Route, request: Request, question: str) -> str:
    """Repeats are numbered, so that a loop gets different replies, and the same ones when it runs again."""
    where = [route.cache_seed, [endpoint.identity() for endpoint in route.endpoints]]
    what = [request.system, request.style, request.closing, request.briefing, request.tools, request.schema]
    digest = hashlib.sha256(as_json([where, what]).encode() + question.encode()).digest()
    repeats = here().run.tab.repeats
    repeats[digest] += 1
    return f"{digest.hex()}-{repeats[digest]}"


def _guarded(use_cache: Callable[[], cache.Cached | None]) -> cache.Cached | None:
    try:
        return use_cache()
    except cache.CacheTrouble as trouble:
        here().run.notice(str(trouble))
        return None


def _live(call: Call, route: endpoints.Route, request: Request) -> client.Completion:
    place = here()
    run = place.run
    run.tab.admit_call(all(endpoint.provider.free and not endpoint.price for endpoint in route.endpoints))
    with run.busy(
        Activity(call.agent.name, _STATUS[call.kind], place.log, is_message=call.kind == "reply")
    ) as activity:
        completion = client.complete(route.endpoints, request, activity, run)
    usage = completion.reply.usage
    run.tab.dollars += usage.cost or usage.stand_in_cost
    run.tab.has_stand_in_price |= bool(usage.stand_in_cost)
    has_footer = place.log and place.log.is_chat
    if usage.cost is None and not has_footer and usage.model not in _unpriced:
        _unpriced.add(usage.model)
        guard = "the budget assumes a high one" if usage.stand_in_cost else "only max_calls guards spending"
        run.notice(f"The price of {usage.model} is unknown, so {guard}.")
    return completion
