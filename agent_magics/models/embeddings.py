"""Turns texts into vectors, through a server's `/embeddings` or the embedded model."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Sequence
from typing import Any

from agent_magics.core.errors import ModelError
from agent_magics.core.events import Activity, Caller
from agent_magics.core.messages import Usage
from agent_magics.models import background, client, endpoints, prices, transport
from agent_magics.models.local.catalogue import EMBEDDER
from agent_magics.models.local.servers import running_server
from agent_magics.models.provider_errors import LONGEST_PAUSE, ProviderError

BATCH = 10
"""The most texts that every provider takes in one request."""
_SHORTEST = 50


class Embedder:
    def __init__(self, endpoint: endpoints.Endpoint, caller: Caller) -> None:
        self._endpoint, self._caller = endpoint, caller
        self.is_free = self._endpoint.provider.free
        self.name = json.dumps(self._endpoint.identity())
        """Identifies the embedder. Only vectors from the same embedder can be compared."""

    @classmethod
    def named(cls, spec: str, caller: Caller, price: tuple[float, float] | None) -> Embedder:
        endpoint = endpoints.endpoint_for(endpoints.entry_for(f"local:{EMBEDDER}" if spec == "local" else spec))
        endpoint.price_if_unknown = price
        return cls(endpoint, caller)

    def embed_once(self, texts: Sequence[str], activity: Activity) -> tuple[list[list[float]], Usage]:
        """Raises ProviderError."""
        return self._read(self._ask(texts, activity), texts)

    def embed(self, texts: Sequence[str], activity: Activity) -> tuple[list[list[float]], Usage]:
        endpoint, retries = self._endpoint, 0
        while True:
            try:
                return self.embed_once(texts, activity)
            except ProviderError as fault:
                client.end_if_allowance_is_spent(fault, endpoint)
                longest = max(map(len, texts))
                if (fault.kind == "overflow" or "too large" in fault.detail) and longest > _SHORTEST:
                    texts = [text[: longest * 3 // 4] for text in texts]  # embed only the start of a long text
                elif fault.kind in ("passing", "silent", "rate") and retries < client.RATE_LIMIT_RETRIES:
                    seconds = min(fault.retry_after or client.FIRST_PAUSE * 2**retries, LONGEST_PAUSE)
                    retries += 1 if fault.kind == "rate" else 3
                    self._caller.wait(background.submit(asyncio.sleep(seconds)))
                else:
                    raise ModelError(
                        f"The embedder {endpoint.label} failed ({fault.summary(endpoint)}). Check that it is an "
                        "embedding model, or search by words alone with %agent_config embedder=off."
                    ) from None

    def _ask(self, texts: Sequence[str], activity: Activity) -> Any:
        endpoint = self._endpoint
        if endpoint.provider.name == "local":
            base_url, key, *_ = running_server(endpoint.model, activity, self._caller, embeds=True)
        else:
            base_url, key = endpoint.base_url, endpoint.key_to_send(self._caller)
        body = {"model": endpoint.model, "input": list(texts), "encoding_format": "float"}
        asking = transport.request_json(endpoint, base_url, key, "/embeddings", body)
        return self._caller.wait(background.submit(asking))

    def _read(self, answer: Any, texts: Sequence[str]) -> tuple[list[list[float]], Usage]:
        endpoint = self._endpoint
        try:
            rows = sorted(answer["data"], key=lambda row: row.get("index", 0))
            vectors = [[float(number) for number in row["embedding"]] for row in rows]
            counts = answer.get("usage") or {}
            tokens = prices.count_in(counts, "prompt_tokens")
        except (LookupError, TypeError, ValueError, AttributeError):
            vectors = []
        if len(vectors) != len(texts) or len({len(vector) for vector in vectors}) > 1 or not vectors[0]:
            raise ProviderError("invalid", "its answer has no vector for each text")
        usage = Usage(endpoint.label, tokens, 0, prices.cost(endpoint, endpoint.model, counts))
        return vectors, prices.with_stand_in(usage, endpoint, lambda: (prices.estimated_tokens(texts), 0))
