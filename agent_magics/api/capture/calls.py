"""What the effects of captured requests share: where a request goes, the budget, and waiting that Stop can end."""

from __future__ import annotations

import functools
import json
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import urlsplit

from agent_magics.api.capture import hosts
from agent_magics.api.capture.cell_calls import CellCalls
from agent_magics.api.capture.exchange import Exchange, keys_in
from agent_magics.core.errors import one_line
from agent_magics.core.events import Action
from agent_magics.core.messages import Usage
from agent_magics.models import keys
from agent_magics.models.endpoints import Endpoint
from agent_magics.models.keys import PLACEHOLDER
from agent_magics.models.provider_errors import ProviderError
from agent_magics.models.providers import COMPATIBLE
from agent_magics.runtime.effects import Effect

T = TypeVar("T")
Outcome = TypeVar("Outcome")


class Unanswered(Exception):
    """A forwarded request failed, or its library gave up. The library knows, so it needs no answer of ours."""


@dataclass(kw_only=True, eq=False)
class CapturedCall(Effect[Outcome]):
    """It is the `Caller` and the `Meter` of our own model's client too."""

    exchange: Exchange
    cell_calls: CellCalls
    current_cell_calls: Callable[[], CellCalls]
    """A stream may end in a later cell than it began in."""
    meanwhile: Callable[[], object] = lambda: None
    """Is called many times a second while the call waits."""
    has_failed_to_send: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._own_key = next(iter(keys_in(self.exchange.request.headers)), "")

    @functools.cached_property
    def has_placeholder(self) -> bool:
        return any(PLACEHOLDER in str(value) for value in self.exchange.request.headers.values())

    @functools.cached_property
    def key_to_send(self) -> str | None:
        """None if our model answers. Otherwise the request is forwarded, with this in place of any placeholder."""
        provider = hosts.provider_at(urlsplit(self.exchange.request.url))
        if self.context.run.settings.get("override"):
            return None
        if not (self.has_placeholder and provider and provider.needs_key):
            return ""
        found = keys.find_key(provider)  # in .env or Colab's secrets, where the library would have looked next
        return keys.checked(found).value if found else None

    @functools.cached_property
    def endpoint(self) -> Endpoint:
        """Where a forwarded request goes, for its price."""
        provider = hosts.provider_at(urlsplit(self.exchange.request.url)) or COMPATIBLE
        endpoint = Endpoint(provider, str(self.exchange.parsed.get("model") or "the model"))
        key = self._own_key or self.key_to_send
        endpoint.key, endpoint.price_if_unknown = (
            keys.given(key) if key else None,
            self.context.run.settings.get("price"),
        )
        return endpoint

    def forward(self, key: str) -> None:
        """Waits for the end of the answer. Raises Unanswered, unless that is a success."""
        exchange = self.exchange
        exchange.forward(key)
        error = self.context.run.wait(exchange.relayed)
        if error:
            self.has_failed_to_send = "Connect" in type(error).__name__
            raise Unanswered(
                f"{urlsplit(exchange.request.url).hostname} failed ({type(error).__name__}: {one_line(error)})."
            )
        if self.cell_calls.is_stopped or (exchange.is_closed and not exchange.head):
            raise Unanswered
        if exchange.head and exchange.head.status >= 300 and self.kind != "service":
            text = b"".join(exchange.received).decode(errors="replace")
            fault = ProviderError.from_error(exchange.head.status, _parsed(text))
            raise Unanswered(f"{self.endpoint.label} failed ({fault.summary(self.endpoint)}).")

    # The budget

    def admit_call(self, *, is_free: bool) -> None:
        self.context.run.cell.spending.admit_call(self.context.run.settings, is_free=is_free)

    def admit(self, endpoint: Endpoint) -> None:
        self.context.run.admit(endpoint)

    def count(self, usage: Usage) -> None:
        self.current_cell_calls().run.cell.spending.count(usage)

    def count_lost(self, usage: Usage) -> None:
        """Counts usage that gives no message: of an attempt that failed, or of embeddings."""
        self.count(usage)
        self.current_cell_calls().context.add_side_call(self.name, usage, self._started, time.time() - self._started)

    # Waiting

    def wait(self, future: Future[T]) -> T:
        own: Future[T] = Future()  # the other may be shared, and so can't be cancelled
        future.add_done_callback(functools.partial(_pass_on, own))
        self.exchange.on_close(own.cancel)
        try:
            return self.context.run.wait(own)
        except CancelledError:
            raise Unanswered from None
        finally:
            future.cancel()

    def notice(self, text: str) -> None:
        self.context.run.notice(text)

    def confirm(self, prompt: str, action: Action, *, by_default: bool = True) -> bool | None:
        return self.context.run.confirm(prompt, action, by_default=by_default)


def _pass_on(own: Future[T], done: Future[T]) -> None:
    if done.cancelled():
        own.cancel()
    elif own.set_running_or_notify_cancel():
        own.set_exception(error) if (error := done.exception()) else own.set_result(done.result())


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return text
