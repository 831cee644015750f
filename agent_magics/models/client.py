"""Gets one reply: retries passing faults, trims a prompt that overflows, and falls back along the list."""

from __future__ import annotations

import asyncio
import random
import re
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple, Protocol, TypeVar

from agent_magics.errors import ModelError, UsageError
from agent_magics.events import Activity
from agent_magics.messages import Reply
from agent_magics.models import background, body, colab, transport
from agent_magics.models.draft import Draft
from agent_magics.models.endpoints import Endpoint
from agent_magics.models.faults import Fault
from agent_magics.models.local.servers import running_server
from agent_magics.models.prompt import Request, drop_more

T = TypeVar("T")
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 120.0


class Caller(Protocol):
    def wait(self, future: Future[T]) -> T: ...
    def notice(self, text: str) -> None: ...


class Completion(NamedTuple):
    reply: Reply
    endpoint_index: int
    dropped: int
    prompt: str


def complete(endpoints: list[Endpoint], request: Request, activity: Activity, caller: Caller) -> Completion:
    for index, endpoint in enumerate(endpoints):
        try:
            return _Call(endpoint, request, activity, caller).until_answered(index)
        except Fault as fault:
            if fault.kind == "filter" or endpoint is endpoints[-1]:
                raise ModelError(fault.explain(endpoint)) from None
            why = fault.summary(endpoint)
        except (UsageError, ModelError) as error:
            if endpoint is endpoints[-1]:
                raise
            why = str(error).partition(". ")[0]
        caller.notice(f"{endpoint.label} failed ({why}). Trying {endpoints[index + 1].label}.")
    raise AssertionError("a route has at least one endpoint")


class _Call:
    def __init__(self, endpoint: Endpoint, request: Request, activity: Activity, caller: Caller) -> None:
        self._endpoint, self._request, self._activity, self._caller = endpoint, request, activity, caller
        self._retries = 0

    def until_answered(self, index: int) -> Completion:
        status = self._activity.status
        while True:
            prompt = body.prompt_json(self._request, self._endpoint)
            try:
                return Completion(self._attempt(prompt), index, self._request.dropped, prompt)
            except Fault as fault:
                self._activity.pieces = []
                if not (self._trim(fault) or self._leave_out_field(fault) or self._pause(fault)):
                    raise
                self._activity.status = status

    def _attempt(self, prompt: str) -> Reply:
        endpoint, draft = self._endpoint, Draft()
        self._activity.pieces = draft.pieces
        if endpoint.provider.name == "colab":
            reading = background.in_thread(colab.prepare(endpoint.model, prompt, draft))
            self._caller.wait(background.submit(colab.unless_silent(reading, draft, endpoint.timeout)))
            return draft.reply(self._request, endpoint)
        if endpoint.provider.name == "local":
            base_url, key = running_server(endpoint.model, self._activity, self._caller.wait)
        else:
            base_url, key = endpoint.base_url, endpoint.key.value if endpoint.key else ""
        content = body.encode(prompt, body.fields(self._request, endpoint))
        self._caller.wait(background.submit(transport.stream(endpoint, base_url, key, content, draft)))
        return draft.reply(self._request, endpoint)

    def _trim(self, fault: Fault) -> bool:
        if fault.kind != "overflow" or (dropped := drop_more(self._request)) is None:
            return False
        self._request = replace(self._request, dropped=dropped)
        return True

    def _leave_out_field(self, fault: Fault) -> bool:
        """Servers that call themselves compatible each refuse some optional field, and name it."""
        if fault.kind != "invalid" or not re.search("support|extra|unknown|unrecogni|unavail", fault.detail, re.I):
            return False
        sent, endpoint = body.fields(self._request, self._endpoint), self._endpoint
        for name in (*body.TOKEN_LIMITS, *body.OPTIONAL_FIELDS):
            if name in sent and name not in endpoint.refused and re.search(rf"\b{name}\b", fault.detail):
                endpoint.refused.add(name)
                if name in endpoint.parameters and name not in body.TOKEN_LIMITS:
                    self._caller.notice(f"{endpoint.label} doesn't take {name}, so it is left out.")
                return not endpoint.refused.issuperset(body.TOKEN_LIMITS)
        return False

    def _pause(self, fault: Fault) -> bool:
        endpoint = self._endpoint
        if fault.kind not in ("passing", "unreachable") or self._retries >= endpoint.max_retries:
            return False
        seconds = min(FIRST_PAUSE * 2**self._retries, 30) if fault.retry_after is None else fault.retry_after
        if seconds > LONGEST_PAUSE:
            fault.detail = f"it asks for a wait of {seconds:.0f} seconds; {fault.detail}"
            return False
        self._retries += 1
        self._activity.status = "is waiting to retry"
        self._caller.notice(
            f"{endpoint.label} failed ({fault.summary(endpoint)}). "
            f"Retrying in {seconds:.3g} s ({self._retries} of {endpoint.max_retries}); Stop ends the wait."
        )
        # Spread out, or the chats of a batch would all come back at once. Not `random`: users seed that.
        self._caller.wait(background.submit(asyncio.sleep(seconds * random.SystemRandom().uniform(1, 1.2))))
        return True
