"""The effects of captured requests whose answers are recorded as they came: to a service, or for embeddings."""

from __future__ import annotations

import base64
import contextlib
import functools
import json
import re
import struct
import sys
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from pydantic_core import to_json

from agent_magics.api.capture.calls import CapturedCall, Unanswered
from agent_magics.api.capture.exchange import JSON
from agent_magics.core import limits
from agent_magics.core.errors import UsageError
from agent_magics.core.events import Activity
from agent_magics.core.ids import digest
from agent_magics.core.messages import Usage
from agent_magics.core.parts import File, ToolResult
from agent_magics.core.redaction import MASK, holds_key, protect, redact
from agent_magics.models import embeddings, prices
from agent_magics.models.keys import PLACEHOLDER
from agent_magics.runtime.replaying import recorded_outcome

EMBEDDINGS = "embeddings"
_KEY_NAME = re.compile(r"(api[_-]?key|(access|refresh|id|auth)[_-]?token|secret|password|appid|^token)\Z", re.I)
_SHORTEST_PLAIN_KEY = 24


def _is_key(name: str, value: Any) -> bool:
    """A name such as `key` or `pageToken` may as well say what is asked for."""
    if not isinstance(value, str):
        return False
    is_known = PLACEHOLDER in value or redact(value) == MASK
    return is_known or bool(_KEY_NAME.search(name)) or (name == "key" and len(value) >= _SHORTEST_PLAIN_KEY)


def _without_keys(fields: Any) -> Any:
    """Drops the fields that hold keys, and has those masked from now on, since a service may quote them."""
    if not isinstance(fields, dict):
        return fields
    keys = [name for name, value in fields.items() if _is_key(name, value)]
    for key in (fields[name] for name in keys if PLACEHOLDER not in fields[name]):
        protect(key)
    return {name: _without_keys(value) for name, value in fields.items() if name not in keys}


@dataclass(kw_only=True, eq=False)
class ServiceCall(CapturedCall[ToolResult | None]):
    """Its outcome holds the status and the media type as its text, the body as a file, and the branch as its key.

    The outcome is None if the answer isn't kept.
    """

    is_answered: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.key  # noqa: B018 - making it masks the request's keys, before any answer can quote them

    @functools.cached_property
    def key(self) -> str:
        """Only a digest of what was asked, which may hold a key under a name that we don't know."""
        request, address = self.exchange.request, urlsplit(self.exchange.request.url)
        text = request.body.decode(errors="replace")
        try:
            body = json.dumps(_without_keys(json.loads(text)), sort_keys=True)
        except (ValueError, RecursionError):
            body = _query(text) or text
        asked = json.dumps([request.method, address.path, _query(address.query), body])
        return self.spelt_out([json.dumps({"name": self.name, "content": digest(redact(asked), 32)})], regenerate=False)

    @property
    def key_end(self) -> str:
        return self.key

    def replayed(self) -> ToolResult | None:
        """A request that wasn't recorded doesn't end the replay. If its answer matters, a later prompt does."""
        return self._recorded(is_needed=False)

    def _recorded(self, *, is_needed: bool) -> ToolResult | None:
        result = recorded_outcome(
            self,
            is_needed=is_needed,
            distance=lambda found: found.key != self.exchange.branch,
            if_missing=f"the recording has no such request for {self.name}",
        )
        return result if isinstance(result, ToolResult) and _body_of(result) is not None else None

    def authorise(self) -> None:
        if self.has_placeholder or self.exchange.request.spells_out_placeholder:
            raise UsageError(
                f"The recording has no such request to {self.name}, and a live one needs your own key for it."
            )

    def run(self) -> ToolResult | None:
        self.is_answered = True
        self.forward("")
        return self._kept()

    def _kept(self) -> ToolResult | None:
        head, exchange = self.exchange.head, self.exchange
        if not (head and exchange.is_whole):
            raise Unanswered
        return _outcome(self, head.status, head.media_type, b"".join(exchange.received))

    def keep(self, outcome: ToolResult | None) -> None:
        self.context = self.current_cell_calls().context
        super().keep(outcome)
        if outcome and not self.is_answered:
            status, _, media_type = outcome.content.partition(" ")
            self.exchange.answer(_body_of(outcome) or b"", media_type, int(status) if status.isdecimal() else 200)


def _query(text: str) -> str:
    pairs = parse_qsl(text, keep_blank_values=True) if "=" in text else []
    return urlencode(sorted(pair for pair in pairs if _without_keys(dict([pair]))))


def _body_of(result: ToolResult) -> bytes | None:
    return next((file.data for file in result.attachments if isinstance(file, File)), None)


def _outcome(call: ServiceCall, status: int, media_type: str, body: bytes) -> ToolResult | None:
    if status >= 300 and status != 404:  # a passing failure, or a redirect that its client follows
        return None
    with contextlib.suppress(ValueError, RecursionError):
        _without_keys(json.loads(body) if call.name != EMBEDDINGS else None)  # a login answers with a key
    with contextlib.suppress(UnicodeDecodeError):
        body = redact(body.decode()).encode()
    if len(body) > limits.EMBEDDED_BYTES_PER_RESULT or holds_key(body):
        why = "holds a key" if holds_key(body) else f"is over {limits.EMBEDDED_BYTES_PER_RESULT // 10**6} MB"
        call.notice(f"An answer from {call.name} {why}, so it isn't recorded, and a replay will ask for it again.")
        return None
    return ToolResult(
        "", call.name, f"{status} {media_type}", attachments=(File("body", len(body), body),), key=call.exchange.branch
    )


@dataclass(kw_only=True, eq=False)
class EmbeddingCall(ServiceCall):
    def replayed(self) -> ToolResult | None:
        """Vectors of different models can't be compared, so a text that wasn't recorded ends the replay."""
        return self._recorded(is_needed=True)

    @functools.cached_property
    def _embedder(self) -> embeddings.Embedder:
        settings = self.context.run.settings
        spec = settings.get("embedder")
        return embeddings.Embedder.named("local" if spec == "off" else spec, self, settings.get("price"))

    def authorise(self) -> None:
        self.cell_calls.start_transcript()
        self.admit_call(is_free=(self._embedder if self.key_to_send is None else self.endpoint).is_free)

    def run(self) -> ToolResult | None:
        self.is_answered = True
        with self.context.run.busy(Activity("The embedder", "is working")) as activity:
            if self.key_to_send is None:
                body = self._translated(activity)
                self.exchange.answer(body)
                return _outcome(self, 200, JSON, body)
            self.forward(self.key_to_send)
        counts: Any = {}
        with contextlib.suppress(ValueError, AttributeError):
            counts = json.loads(b"".join(self.exchange.received)).get("usage") or {}
        endpoint = self.endpoint
        usage = Usage(
            endpoint.model, prices.count_in(counts, "prompt_tokens"), 0, prices.cost(endpoint, endpoint.model, counts)
        )
        self.count_lost(prices.with_stand_in(usage, endpoint, lambda: (len(self.exchange.request.body) // 3, 0)))
        return self._kept()

    def _translated(self, activity: Activity) -> bytes:
        asked, vectors, tokens = self.exchange.parsed, list[list[float]](), 0
        texts = _texts_in(asked["input"])
        for start in range(0, len(texts), embeddings.BATCH):
            found, usage = self._embedder.embed(texts[start : start + embeddings.BATCH], activity)
            vectors, tokens = vectors + found, tokens + usage.prompt_tokens
            self.count_lost(usage)
        if vectors and asked.get("dimensions") not in (None, len(vectors[0])):
            raise UsageError(f"This request has dimensions, and our embedder gives {len(vectors[0])}. Take that out.")
        is_packed = asked.get("encoding_format") == "base64"
        rows = [
            {"object": "embedding", "index": index, "embedding": _packed(vector) if is_packed else vector}
            for index, vector in enumerate(vectors)
        ]
        counts = {"prompt_tokens": tokens, "total_tokens": tokens}
        return to_json({"object": "list", "model": asked["model"], "data": rows, "usage": counts})


def _packed(vector: list[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()


def _texts_in(given: Any) -> list[str]:
    """LangChain sends the numbers of OpenAI's tokens in place of texts."""
    items = [given] if isinstance(given, str) or (given and isinstance(given[0], int)) else list(given)
    if all(isinstance(item, str) for item in items):
        return items
    if not (tiktoken := sys.modules.get("tiktoken")):
        raise UsageError("This request has token numbers, which can't be carried to our embedder. Send texts.")
    encoding = tiktoken.get_encoding("cl100k_base")
    return [item if isinstance(item, str) else encoding.decode(item) for item in items]
