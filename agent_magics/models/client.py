"""Gets one reply: retries transient errors, trims a prompt that overflows, and follows the fallback chain."""

from __future__ import annotations

import asyncio
import functools
import random
from dataclasses import replace
from typing import NamedTuple, Protocol

from agent_magics.core.errors import GOES_ON, BudgetError, ModelError, UsageError
from agent_magics.core.events import Activity, Caller
from agent_magics.core.messages import Reply, Usage
from agent_magics.models import background, colab, ollama, prices, refusals, transport
from agent_magics.models.endpoints import PICTURES, Endpoint, FallbackChain
from agent_magics.models.local.servers import is_at_hand, running_server
from agent_magics.models.outgoing import Outgoing
from agent_magics.models.prompt import Request, drop_more
from agent_magics.models.provider_errors import LONGEST_PAUSE, ProviderError
from agent_magics.models.providers import CLASS
from agent_magics.models.reply_builder import ReplyBuilder

FIRST_PAUSE = 0.5
RETRIES = 3
_TOKENS_WORTH_A_BAR = 200
RATE_LIMIT_RETRIES, RATE_LIMIT_SECONDS = 7, 60
"""Most rate limits are counted by the minute, and seven pauses add up to just over one."""


class Completion(NamedTuple):
    reply: Reply
    endpoint_index: int
    dropped: int
    prompt: str
    details: str
    """The tools, schema and settings that were sent, as JSON."""
    may_be_cached: bool = False


class Meter(Protocol):
    """The budget, as one call sees it. A provider bills every attempt, and not only the one that succeeds."""

    def admit(self, endpoint: Endpoint) -> None:
        """Checks the budget before each attempt. Raises BudgetError."""

    def count_lost(self, usage: Usage) -> None:
        """Counts the usage of an attempt that gave no reply, but may be billed."""


def as_if_sent(reply: Reply, index: int, dropped: int, chain: FallbackChain, request: Request) -> Completion:
    """A cached reply, with the request that it stands for."""
    sent = Outgoing.of(replace(request, dropped=dropped), chain.endpoints[index])
    return Completion(reply, index, dropped, sent.prompt, sent.details)


def is_ready(endpoint: Endpoint) -> bool:
    """Whether a call could be made now, with no download and no missing key."""
    try:
        endpoint.key  # noqa: B018 - raises if it needs a key, and there is none
        return endpoint.provider.name != "local" or is_at_hand(endpoint.model)
    except UsageError:
        return False


def complete(chain: FallbackChain, request: Request, activity: Activity, caller: Caller, meter: Meter) -> Completion:
    endpoints = chain.endpoints
    for index, endpoint in enumerate(endpoints):
        try:
            return _Call(endpoint, request, activity, caller, meter).until_answered(index, endpoint is endpoints[-1])
        except ProviderError as fault:
            if fault.kind == "filter" or endpoint is endpoints[-1]:
                end_if_allowance_is_spent(fault, endpoint)
                failure = ModelError(fault.explain(endpoint))
                failure.is_lasting = fault.kind not in ("filter", "overflow", "invalid", "passing", "silent", "rate")
                failure.fault = fault
                raise failure from None
            why = fault.summary(endpoint)
        except (UsageError, ModelError) as error:
            if endpoint is endpoints[-1]:
                error.is_lasting = isinstance(error, UsageError)
                raise
            why = str(error).partition(". ")[0]
        caller.notice(f"{endpoint.label} failed ({why}). Trying {endpoints[index + 1].label}.")
    raise AssertionError("a chain has at least one endpoint")


def end_if_allowance_is_spent(fault: ProviderError, endpoint: Endpoint) -> None:
    """A class's allowance ends a chat as the budget does."""
    if endpoint.provider is CLASS and fault.status == 402:
        raise BudgetError(f"{fault.summary(endpoint).removeprefix('402: ')}. {GOES_ON}") from None


class _Call:
    def __init__(self, endpoint: Endpoint, request: Request, activity: Activity, caller: Caller, meter: Meter) -> None:
        self._endpoint, self._request, self._activity, self._caller = endpoint, request, activity, caller
        self._meter, self._retries, self._waited = meter, 0, 0.0

    def until_answered(self, index: int, is_last_resort: bool) -> Completion:
        status, endpoint = self._activity.status, self._endpoint
        while True:
            base_url, key = self._address_and_key()
            self._meter.admit(endpoint)
            sent, builder = Outgoing.of(self._request, endpoint), ReplyBuilder()
            left_out = endpoint.left_out(sent.wire.lacks)
            self._activity.pieces, refused_before = builder.pieces, set(endpoint.refused)
            self._activity.thoughts = builder.reasoning
            builder.on_growth = self._activity.on_growth
            builder.on_reading = functools.partial(self._show_reading, status)
            try:
                reply, is_read_whole = self._attempt(builder, sent, base_url, key)
            except ProviderError as fault:
                self._activity.pieces = []
                fault.reconsider_for(endpoint)
                # A concurrent call may already have found out which parameter is unsupported.
                is_adapted = fault.kind not in ("rate", "daily") and (
                    endpoint.refused != refused_before or self._adapt(fault, sent)
                )
                if not (self._trim(fault) or is_adapted or self._pause(fault, is_last_resort)):
                    raise
                self._activity.status = status
                continue
            for name in left_out:
                self._caller.notice(f"{endpoint.label} doesn't take {name}, so it is left out.")
            for note in builder.notes:
                self._caller.notice(note)
            # Don't cache a reply made without the pictures: another kernel couldn't tell that they were refused.
            is_blind_by_refusal = self._request.pictures and PICTURES in endpoint.refused
            may_be_cached = is_read_whole and builder.has_known_end and not is_blind_by_refusal
            return Completion(reply, index, self._request.dropped, sent.prompt, sent.details, may_be_cached)

    def _show_reading(self, status: str, known: int, read: int, total: int) -> None:
        activity, is_long = self._activity, read < total and total - known > _TOKENS_WORTH_A_BAR
        activity.unit = "token"
        activity.status, activity.progress = ("is reading", (read, total)) if is_long else (status, None)

    def _attempt(self, builder: ReplyBuilder, sent: Outgoing, base_url: str, key: str) -> tuple[Reply, bool]:
        """The reply, and whether the model read all of the prompt."""
        endpoint = self._endpoint
        try:
            self._read(builder, sent, base_url, key)
            reply = builder.reply(self._request, endpoint, sent.wire.name)
            is_read_whole = self._check_prompt_was_read(builder, sent.prompt, reply, key)
        except BaseException:  # including Stop
            if builder.may_be_billed and not endpoint.is_free:
                self._meter.count_lost(builder.usage_so_far(endpoint, sent.estimated_tokens))
            raise
        usage = prices.with_stand_in(reply.usage, endpoint, lambda: (sent.estimated_tokens, builder.estimated_tokens()))
        return replace(reply, usage=usage), is_read_whole

    def _address_and_key(self) -> tuple[str, str]:
        endpoint = self._endpoint
        if endpoint.provider.name != "local":
            return endpoint.base_url, endpoint.key_to_send(self._caller)
        serving = running_server(endpoint.model, self._activity, self._caller)
        endpoint.fit_embedded(self._caller.notice, has_tools=serving.has_tools)
        return serving.address, serving.key

    def _read(self, builder: ReplyBuilder, sent: Outgoing, base_url: str, key: str) -> None:
        endpoint = self._endpoint
        if endpoint.script:
            text, calls = endpoint.script.answer(sent.whole_prompt)
            builder.add_text(text)
            for name, arguments in calls:
                builder.add_arguments(builder.start_call(name=name), arguments)
        elif endpoint.provider.name == "colab":
            reading = background.in_thread(colab.prepare(endpoint.model, sent.prompt, builder))
            self._caller.wait(background.submit(colab.unless_silent(reading, builder, endpoint.timeout)))
        else:
            self._caller.wait(background.submit(transport.stream(sent, base_url, key, builder)))

    def _check_prompt_was_read(self, builder: ReplyBuilder, prompt: str, reply: Reply, key: str) -> bool:
        """Whether the model read the whole prompt. If Ollama silently cut it, raises an overflow so that we trim it."""
        endpoint, read = self._endpoint, reply.usage.prompt_tokens
        is_ollama = endpoint.provider.name == "ollama" or builder.fingerprint == ollama.FINGERPRINT
        if not (is_ollama and read and len(prompt) > ollama.SMALLEST_CONTEXT):
            return True
        if endpoint.context_tokens is None:
            asking = transport.request_json(endpoint, endpoint.base_url.removesuffix("/v1"), key, "/api/ps")
            try:
                running = self._caller.wait(background.submit(asking))
            except ProviderError:
                running = None
            endpoint.context_tokens = ollama.context_of(endpoint.model, running) or 0
        fit = ollama.fit(ollama.least_tokens(prompt), read, endpoint.context_tokens)
        if fit != "whole" and drop_more(self._request) is not None:
            self._caller.notice(f"This chat has outgrown the context that Ollama gives {endpoint.label}. {ollama.FIX}")
            raise ProviderError("overflow", "its context is full")
        if fit == "cut":
            self._caller.notice(f"{endpoint.label} read only a part of this message, which is too long. {ollama.FIX}")
        return fit != "cut"

    def _trim(self, fault: ProviderError) -> bool:
        if fault.kind != "overflow" or (dropped := drop_more(self._request)) is None:
            return False
        self._request = replace(self._request, dropped=dropped)
        return True

    def _adapt(self, fault: ProviderError, sent: Outgoing) -> bool:
        refusal = refusals.refused_part(fault, sent)
        if refusal:
            self._endpoint.refused.update(refusal.parts)
            if refusal.note:
                self._caller.notice(refusal.note)
        return refusal is not None

    def _pause(self, fault: ProviderError, is_last_resort: bool) -> bool:
        endpoint, most = self._endpoint, self._endpoint.max_retries
        if most is None:  # wait out a rate limit only if there is no model to fall back on
            is_patient = fault.kind == "rate" and is_last_resort and self._waited < RATE_LIMIT_SECONDS
            most = RATE_LIMIT_RETRIES if is_patient else RETRIES
        if fault.kind not in ("passing", "silent", "rate", "unreachable") or self._retries >= most:
            return False
        seconds = min(FIRST_PAUSE * 2**self._retries, 30) if fault.retry_after is None else fault.retry_after
        if seconds > LONGEST_PAUSE:
            fault.detail = f"it asks for a wait of {seconds:.0f} seconds; {fault.detail}"
            return False
        self._retries, self._waited = self._retries + 1, self._waited + seconds
        self._activity.status = "is waiting to retry"
        self._caller.notice(
            f"{endpoint.label} failed ({fault.summary(endpoint)}). "
            f"Retrying in {seconds:.3g} s ({self._retries} of {most}); Stop ends the wait."
        )
        # Add jitter, or a batch's chats would all retry at once. SystemRandom, since users seed `random`.
        self._caller.wait(background.submit(asyncio.sleep(seconds * random.SystemRandom().uniform(1, 1.2))))
        return True
