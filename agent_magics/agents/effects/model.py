"""The effect of calling a model."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.effects import guards
from agent_magics.core.errors import ModelError, UsageError
from agent_magics.core.events import Activity
from agent_magics.core.ids import digest, new_id
from agent_magics.core.json_text import as_json
from agent_magics.core.messages import Reply, Usage
from agent_magics.models import client, endpoints
from agent_magics.models.client import Completion
from agent_magics.models.prompt import Request
from agent_magics.models.prompt_pictures import note_on_left_out
from agent_magics.runtime.context import RunContext
from agent_magics.runtime.effects import Effect, perform
from agent_magics.runtime.oversight import Oversight
from agent_magics.runtime.replaying import recorded_outcome
from agent_magics.storage import cache
from agent_magics.tools import digests
from agent_magics.tools.portable import with_portable_tools

_STATUS = {
    "reply": "is writing",
    "summary": "is summarising",
    "compacting": "is summarising older messages",
    "speaker": "is choosing the next speaker",
}


def ask_model(
    context: RunContext,
    agent: BaseAgent,
    partner: Any,
    request: Request,
    oversight: Oversight | None = None,
    **fields: Any,
) -> Reply:
    """Calls the agent's model, under `oversight` or else under its own. `fields` are more of `ModelCall`'s."""
    return ModelCall.of(context, agent, partner, request, oversight or agent.oversight, **fields).reply()


def fallback_chain(context: RunContext, agent: BaseAgent) -> endpoints.FallbackChain:
    """The endpoints that the agent's model settings name. Found once in a run, unless a callback changes those."""
    run, model = context.run, agent.model_settings()
    assert model
    varied = context.branch.trial.models.get(agent.name, {})
    if (key := (agent, *varied.items())) not in run.fallback_chains or run.fallback_chains[key][0] != model:
        found = endpoints.resolve(model, run.settings, run.notice, agent.unsupported_parameters, varied)
        run.fallback_chains[key] = model, found
    chain: endpoints.FallbackChain = run.fallback_chains[key][1]
    return chain


@dataclass(kw_only=True, eq=False)
class ModelCall(Effect[Reply]):
    agent: BaseAgent
    partner: Any
    request: Request
    oversight: Oversight
    heard: guards.Verdicts = ()
    """The verdicts of input guards that rewrote a message before the model saw it."""
    is_usable: Callable[[Reply], bool] = lambda reply: True
    """A reply that isn't usable is neither resumed nor cached."""
    with_lazy_tools: bool = False
    """Whether the tools of lazy toolsets are added to the request. That waits until no replay answers."""
    _completion: Completion | None = None
    """The live answer, if there was one and no guard changed it."""

    @classmethod
    def of(
        cls, context: RunContext, agent: BaseAgent, partner: Any, request: Request, oversight: Oversight, **fields: Any
    ) -> ModelCall:
        """The call with the history as the input guards leave it."""
        model = agent.model_settings()
        assert model
        history, verdicts = guards.as_heard(context, agent, partner, request.history, oversight)
        definition = model.chosen_options | digests.of_guards(oversight.all_guards) | fields.pop("definition", {})
        return cls(
            context=context,
            **agent.effect_fields("model", partner),
            history=history,
            definition=definition,
            agent=agent,
            partner=partner,
            request=request if history is request.history else replace(request, history=history),
            oversight=oversight,
            heard=verdicts,
            **fields,
        )

    def reply(self) -> Reply:
        reply = perform(self)
        guards.end_if_blocked(self.agent, reply.verdicts)
        return reply

    @property
    def live_request(self) -> Request:
        """The request as a live call would send it. This opens the agent's lazy toolsets."""
        return self._sent[0]

    def resumed(self) -> Reply | None:
        return next(filter(self.is_usable, iter(super().resumed, None)), None)

    @contextlib.contextmanager
    def traced(self) -> Iterator[dict[str, Any]]:
        data: dict[str, Any] = {"purpose": self.kind}
        with self.context.traced("model_call", self.name, data):
            try:
                yield data
            except BaseException as error:
                data |= self._failed_model(error)
                raise
            data["reply"] = reply = data.pop("outcome")
            data["usage"] = reply.usage

    def _failed_model(self, error: BaseException) -> dict[str, str]:
        """The model and the provider that failed. A `ModelError` comes only from the last of the chain."""
        try:
            endpoint = self._chain.endpoints[-1 if isinstance(error, ModelError) else 0]
        except UsageError:
            return {}
        return {"model": endpoint.model or endpoint.label, "provider": endpoint.provider.name}

    def replayed(self) -> Reply | None:
        unfit = f"the recorded reply doesn't fit {self.name}'s schema" if self.request.is_correction else ""
        objection = functools.partial(guards.missing_guard, self.name, self.oversight)
        if not isinstance(reply := recorded_outcome(self, objection=objection, if_missing=unfit), Reply):
            return None
        self.context.run.poll_screen()
        return replace(reply, usage=replace(reply.usage, origin="replayed"), id=new_id())

    def cached(self) -> Reply | None:
        """Retry skips the cache, and `keep` then overwrites the cached reply."""
        if not self._cache:
            return None
        store, key = self._cache
        if self.context.branch.fresh or self.regenerate or not (found := store.get(key)):
            return None
        completion = client.as_if_sent(found.reply, found.endpoint_index, found.dropped, self._chain, self._sent[0])
        # A hosted model's prompt follows from the key. A small model's also holds our guidance.
        is_small = self._chain.endpoints[found.endpoint_index].provider.small
        if found.sent != digest(completion.prompt) and (found.sent or is_small):
            return None
        self.context.run.poll_screen()
        return self._with_prompt(completion)

    def authorise(self) -> None:
        self._sent  # noqa: B018 - a toolset that can't open must fail before the call counts
        self.context.run.cell.spending.admit_call(self.context.run.settings, is_free=self._chain.is_free)

    def run(self) -> Reply:
        run, log, (request, with_own_names) = self.context.run, self.context.log, self._sent
        is_streamed = self.kind == "reply" and not (self.oversight.guards or self.oversight.tool_guards)
        with run.busy(Activity(self.name, _STATUS[self.kind], log, is_message=is_streamed)) as activity:
            self._completion = completion = client.complete(self._chain, request, activity, run, _Meter(self))
        run.cell.spending.count(usage := completion.reply.usage)
        if usage.cost is None and not (log and log.is_chat):  # a chat's footer says so
            guard = "the budget assumes a high one" if usage.stand_in_cost else "only max_calls guards spending"
            run.notice_once(f"The price of {usage.model} is unknown, so {guard}.")
        return self._with_prompt(completion._replace(reply=with_own_names(completion.reply)))

    def checked(self, outcome: Reply) -> Reply:
        self.agent.usages.append(outcome.usage)
        reply = guards.guarded_reply(self.context, self.agent, self.oversight, outcome)
        is_changed = reply.tool_calls != outcome.tool_calls or any(one.action != "passed" for one in reply.verdicts)
        self._completion = None if is_changed else self._completion  # what a guard changed is never cached
        verdicts = (*self.heard, *(verdict for verdict in reply.verdicts if not verdict.is_input))
        return reply if verdicts == reply.verdicts else replace(reply, verdicts=verdicts)

    def keep(self, outcome: Reply) -> None:
        super().keep(outcome)
        if (done := self._completion) and done.may_be_cached and self._cache and self.is_usable(outcome):
            store, key = self._cache
            if self._chain.endpoints[done.endpoint_index].model != self._models[done.endpoint_index]:
                key = self._next_cache_key()  # another embedded model took its place
            store.put(key, cache.Cached(outcome, done.endpoint_index, done.dropped, digest(done.prompt)))

    @property
    def _chain(self) -> endpoints.FallbackChain:
        return fallback_chain(self.context, self.agent)

    @functools.cached_property
    def _sent(self) -> tuple[Request, Callable[[Reply], Reply]]:
        """The request with lazy tools added, portable tool names, and without the messages that no longer fit."""
        agent, request, history = self.agent, self.request, self.history
        if self.with_lazy_tools:
            lazy = [tool.schema for tool in agent.lazy_tools(self.context, self.tools) if tool.schema]
            system = [request.system, *(toolset.instructions(self.context) for toolset in agent.lazy_toolsets)]
            request = replace(request, system="\n\n".join(filter(None, system)), tools=[*request.tools, *lazy])
        count, last = agent.state.dropped.get(self.partner, (0, ""))
        if 0 < count < len(history) - 1 and history[count].json == last:
            request = replace(request, dropped=count)
        model = agent.model_settings()
        return with_portable_tools(request, model.forced_tools if model and request.tools else ())

    def _with_prompt(self, completion: Completion) -> Reply:
        """The reply with what was sent for it, and with notes on how the call fell short."""
        run, name, chain, notes = self.context.run, self.name, self._chain, []
        endpoint = chain.endpoints[completion.endpoint_index]
        if stands_in_for := endpoint.stands_in_for or (completion.endpoint_index and chain.endpoints[0].label):
            notes.append(f"{endpoint.label} answered in place of {stands_in_for}")
        if completion.dropped:
            notes.append(f"{name} didn't see the oldest messages, since the chat was too long")
        if completion.dropped > self._sent[0].dropped:
            self.agent.state.dropped[self.partner] = completion.dropped, self.history[completion.dropped].json
            run.notice(
                f"The chat is too long for {endpoint.label}, so {name} no longer sees its {completion.dropped} oldest "
                "messages. The system message and the task stay."
            )
        if self.request.pictures and not endpoint.sees:
            notes.append(f"{name} didn't see the pictures")
            run.notice(
                f"{endpoint.label} can't see pictures, so {name} is only told that one was sent. "
                "Name a model that sees, such as --model local:vision."
            )
        elif note := note_on_left_out(self.request.pictures, name):
            run.notice(note)
        prompt, request = self.stored("prompt", completion.prompt), self.stored("request", completion.details)
        return replace(completion.reply, prompt=prompt, request=request, notes=tuple(notes))

    @functools.cached_property
    def _cache(self) -> tuple[cache.GuardedCache, str] | None:
        """The cache and this call's key in it. None where the cache is off, as for a message that a fork makes anew."""
        context, run = self.context, self.context.run
        self._seed, place = context.cache or (self._chain.cache_seed, None)
        is_forked = self.regenerate and context.branch.is_copy
        is_off = self._seed is None or self._chain.is_scripted or run.is_private or is_forked
        if is_off or (store := cache.open_cache(run.settings, run.notice, place)) is None:
            return None
        self._models = [endpoint.model for endpoint in self._chain.endpoints]
        return store, self._next_cache_key()

    def _next_cache_key(self) -> str:
        """Repeats are numbered, so that a loop gets different replies, and the same ones when it runs again."""
        request, cell = self._sent[0], self.context.run.cell
        where = [self._seed, [endpoint.identity() for endpoint in self._chain.endpoints]]
        what = [request.system, request.style, request.closing, request.data_description, request.tools, request.schema]
        what += [*request.pictures, *map(digests.of_function, self.middleware)]
        said = self.spelt_out([item.json for item in self.history], regenerate=False)
        found = hashlib.sha256(as_json([where, what]).encode() + said.encode()).digest()
        cell.repeats[found] += not self.regenerate
        restored = cell.restored[self.name, self.end_digest, len(self.key)] if cell.restored else 0
        return f"{found.hex()}-{cell.repeats[found] + restored}"


class _Meter:
    """Holds each attempt of one call to the budget."""

    def __init__(self, call: ModelCall) -> None:
        self._call, self._run, self._started = call, call.context.run, time.time()

    def admit(self, endpoint: endpoints.Endpoint) -> None:
        self._run.admit(endpoint)
        self._started = time.time()

    def count_lost(self, usage: Usage) -> None:
        self._run.cell.spending.count(usage)
        self._call.agent.usages.append(usage)
        self._call.context.add_side_call(self._call.name, usage, self._started, time.time() - self._started)
