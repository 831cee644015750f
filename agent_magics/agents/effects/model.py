"""The door that every model call passes."""

from __future__ import annotations

import functools
import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from agent_magics.agents.effects import guards
from agent_magics.agents.effects.chain import Link, from_kept_work, pass_through, recorded
from agent_magics.agents.effects.query import Query
from agent_magics.core.errors import ModelError, UsageError
from agent_magics.core.events import Activity
from agent_magics.core.ids import new_id
from agent_magics.core.json_text import as_json
from agent_magics.core.messages import Reply, Usage, Verdict
from agent_magics.models import client, endpoints
from agent_magics.models.client import Completion
from agent_magics.models.prompt import Request
from agent_magics.models.prompt_pictures import note_on_left_out
from agent_magics.storage import cache
from agent_magics.tools.aliases import ask_with_portable_tools

_STATUS = {"reply": "is writing", "summary": "is summarising", "speaker": "is choosing the next speaker"}


@dataclass(frozen=True, kw_only=True)
class ModelQuery(Query):
    request: Request
    is_usable: Callable[[Reply], bool] = lambda reply: True
    """A reply that isn't is never served a second time."""
    with_lazy_toolsets: bool = False
    """Whether the tools of the agent's services are added to the request, once that goes live."""
    verdicts: tuple[Verdict, ...] = ()
    """Those by which the history is not as it was said."""

    def missing_from_replay(self) -> str:
        return f"the recorded reply doesn't fit {self.agent.name}'s schema" if self.request.is_correction else ""


def ask_model(query: ModelQuery) -> Reply:
    own = query.agent.door_links.get("model", ())
    links: list[Link[ModelQuery, Reply]] = [_heard, _kept_if_usable, _traced, recorded, _guarded, *own]
    reply = pass_through([*links, _counted, _replayed, _with_lazy_toolsets, _portable], _ask_route, query)
    guards.end_if_blocked(query.agent, reply.verdicts)
    return reply


def _heard(query: ModelQuery, rest: Callable[[ModelQuery], Reply]) -> Reply:
    if not query.agent.input_guards:
        return rest(query)
    history, verdicts = guards.as_heard(query)
    request = replace(query.request, history=history)
    return rest(replace(query, history=history, request=request, verdicts=tuple(verdicts)))


def _guarded(query: ModelQuery, rest: Callable[[ModelQuery], Reply]) -> Reply:
    reply = guards.guarded_reply(query, rest(query))
    verdicts = (*query.verdicts, *(verdict for verdict in reply.verdicts if not verdict.is_input))
    return reply if verdicts == reply.verdicts else replace(reply, verdicts=verdicts)


def _guarded_before_cache(query: ModelQuery, rest: Callable[[ModelQuery], Completion]) -> Completion:
    completion = rest(query)
    reply = guards.guarded_reply(query, completion.reply)
    has_passed = all(verdict.action == "passed" for verdict in reply.verdicts)
    return completion._replace(reply=reply, may_be_cached=completion.may_be_cached and has_passed)


def _with_lazy_toolsets(query: ModelQuery, rest: Callable[[ModelQuery], Reply]) -> Reply:
    if not query.with_lazy_toolsets:
        return rest(query)
    served = [tool.schema for tool in query.agent.lazy_tools(query.context, query.tools) if tool.schema]
    return rest(replace(query, request=replace(query.request, tools=[*query.request.tools, *served])))


def _portable(query: ModelQuery, rest: Callable[[ModelQuery], Reply]) -> Reply:
    if not (query.request.tools and (model := query.agent.model_settings())):
        return rest(query)
    return ask_with_portable_tools(query.request, lambda sent: rest(replace(query, request=sent)), model.forced_tools)


def _kept_if_usable(query: ModelQuery, rest: Callable[[ModelQuery], Reply]) -> Reply:
    while kept := from_kept_work(query, lambda _: None):
        assert isinstance(kept, Reply)
        if query.is_usable(kept):
            return kept
    return rest(query)


def _traced(query: ModelQuery, rest: Callable[[ModelQuery], Reply]) -> Reply:
    data: dict[str, object] = {"purpose": query.kind}
    with query.context.traced("model_call", query.agent.name, data):
        try:
            data["reply"] = reply = rest(query)
        except BaseException as error:
            data |= _failed_model(query, error)
            raise
        data["usage"] = reply.usage
    return reply


def _failed_model(query: ModelQuery, error: BaseException) -> dict[str, str]:
    """A model's own failure is raised only by the last of the list."""
    try:
        endpoint = _route(query).endpoints[-1 if isinstance(error, ModelError) else 0]
    except UsageError:
        return {}
    return {"model": endpoint.model or endpoint.label, "provider": endpoint.provider.name}


def _counted(query: ModelQuery, rest: Callable[[ModelQuery], Reply]) -> Reply:
    reply = rest(query)
    query.agent.usages.append(reply.usage)
    return reply


def _replayed(query: ModelQuery, rest: Callable[[ModelQuery], Reply]) -> Reply:
    if not isinstance(reply := query.recall(objection=functools.partial(guards.missing_guard, query.agent)), Reply):
        return rest(query)
    query.context.run.poll_screen()
    return replace(reply, usage=replace(reply.usage, origin="replayed"), id=new_id())


def _ask_route(query: ModelQuery) -> Reply:
    links: list[Link[ModelQuery, Completion]] = [_within_context, _cached, _guarded_before_cache, _within_budget]
    completion = pass_through(links, _live, query)
    name, endpoint, notes = query.agent.name, _route(query).endpoints[completion.endpoint_index], []
    if stands_in_for := endpoint.stands_in_for or (completion.endpoint_index and _route(query).endpoints[0].label):
        notes.append(f"{endpoint.label} answered in place of {stands_in_for}")
    if completion.dropped:
        notes.append(f"{name} didn't see the oldest messages, since the chat was too long")
    if query.request.pictures and not endpoint.sees:
        notes.append(f"{name} didn't see the pictures")
        query.context.run.notice(
            f"{endpoint.label} can't see pictures, so {name} is only told that one was sent. "
            "Name a model that sees, such as --model local:vision."
        )
    elif note := note_on_left_out(query.request.pictures, query.agent.name):
        query.context.run.notice(note)
    prompt, request = query.stored("prompt", completion.prompt), query.stored("request", completion.details)
    return replace(completion.reply, prompt=prompt, request=request, notes=tuple(notes))


def _route(query: ModelQuery) -> endpoints.FallbackChain:
    """Worked out once in a run, unless a callback changes the agent's model."""
    run, agent, model = query.context.run, query.agent, query.agent.model_settings()
    assert model
    varied = query.context.branch.trial.models.get(agent.name, {})
    if (key := (agent, *varied.items())) not in run.routes or run.routes[key][0] != model:
        run.routes[key] = (
            model,
            endpoints.resolve(model, run.settings, run.notice, agent.unsupported_parameters, varied),
        )
    route: endpoints.FallbackChain = run.routes[key][1]
    return route


def _within_context(query: ModelQuery, rest: Callable[[ModelQuery], Completion]) -> Completion:
    """Old messages that didn't fit the model once are left out from then on."""
    agent, history = query.agent, query.history
    count, last = agent.state.dropped.get(query.partner, (0, ""))
    known = count if 0 < count < len(history) - 1 and history[count].json == last else 0
    completion = rest(replace(query, request=replace(query.request, dropped=known)) if known else query)
    if completion.dropped > known:
        query.context.run.notice(
            f"The chat is too long for {_route(query).endpoints[completion.endpoint_index].label}, so {agent.name} "
            f"no longer sees its {completion.dropped} oldest messages. The system message and the task stay."
        )
        agent.state.dropped[query.partner] = completion.dropped, history[completion.dropped].json
    return completion


def _cached(query: ModelQuery, rest: Callable[[ModelQuery], Completion]) -> Completion:
    """A reply that Retry draws takes the place of the one that was turned down. A fork's leaves the cache alone."""
    run, route, branch = query.context.run, _route(query), query.context.branch
    seed, place = query.context.cache or (route.cache_seed, None)
    is_off = seed is None or route.is_scripted or run.is_private or (query.regenerate and branch.is_copy)
    if is_off or (store := cache.open_cache(run.settings, run.notice, place)) is None:
        return rest(query)
    key, models = _cache_key(query, route, seed), [endpoint.model for endpoint in route.endpoints]
    if not (branch.fresh or query.regenerate) and (found := store.get(key)):
        run.poll_screen()
        return client.as_if_sent(*found, route, query.request)
    completion = rest(query)
    if completion.may_be_cached and query.is_usable(completion.reply):
        index = completion.endpoint_index
        if route.endpoints[index].model != models[index]:  # another embedded model took its place
            key = _cache_key(query, route, seed)
        store.put(key, cache.Cached(completion.reply, index, completion.dropped))
    return completion


def _cache_key(query: ModelQuery, route: endpoints.FallbackChain, seed: object) -> str:
    """Repeats are numbered, so that a loop gets different replies, and the same ones when it runs again."""
    request, cell, is_new = query.request, query.context.run.cell, not query.regenerate
    query = query if is_new else replace(query, regenerate=False)
    where = [seed, [endpoint.identity() for endpoint in route.endpoints]]
    what: list[object] = [
        request.system,
        request.style,
        request.closing,
        request.data_description,
        request.tools,
        request.schema,
    ]
    what += request.pictures
    digest = hashlib.sha256(as_json([where, what]).encode() + query.text.encode()).digest()
    cell.repeats[digest] += 1 if is_new else 0
    restored = cell.restored[query.agent.name, query.end_digest, len(query.text)] if cell.restored else 0
    return f"{digest.hex()}-{cell.repeats[digest] + restored}"


def _within_budget(query: ModelQuery, rest: Callable[[ModelQuery], Completion]) -> Completion:
    run, log = query.context.run, query.context.log
    run.cell.spending.admit_call(run.settings, is_free=_route(query).is_free)
    completion = rest(query)
    run.cell.spending.count(usage := completion.reply.usage)
    if usage.cost is None and not (log and log.is_chat):  # a chat's footer says so
        guard = "the budget assumes a high one" if usage.stand_in_cost else "only max_calls guards spending"
        run.notice_once(f"The price of {usage.model} is unknown, so {guard}.")
    return completion


class _Meter:
    """Holds each attempt of one call to the budget."""

    def __init__(self, query: ModelQuery) -> None:
        self._query, self._run, self._started = query, query.context.run, time.time()

    def admit(self, endpoint: endpoints.Endpoint) -> None:
        if not endpoint.is_free:
            self._run.cell.spending.check_budget(self._run.settings)
        if endpoint.note:
            self._run.notice_once(endpoint.note)
        self._started = time.time()

    def count_lost(self, usage: Usage) -> None:
        agent = self._query.agent
        self._run.cell.spending.count(usage)
        agent.usages.append(usage)
        self._query.context.add_side_call(agent.name, usage, self._started, time.time() - self._started)


def _live(query: ModelQuery) -> Completion:
    context = query.context
    is_streamed = query.kind == "reply" and not query.agent.guards
    activity = Activity(query.agent.name, _STATUS[query.kind], context.log, is_message=is_streamed)
    with context.run.busy(activity):
        return client.complete(_route(query), query.request, activity, context.run, _Meter(query))
