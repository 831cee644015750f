"""One student's request, from its body to its answer, through the same clients that our agents use."""

from __future__ import annotations

import asyncio
import base64
import copy
import itertools
import json
import struct
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

import greenlet
from pydantic_core import to_json

from agent_magics.classroom.allowances import Allowances, Bill, Quote, Turns
from agent_magics.classroom.refusals import Refusal, for_fault, without_key
from agent_magics.core import limits
from agent_magics.core.errors import AgentMagicsError, ModelError
from agent_magics.core.events import Action, Activity
from agent_magics.core.messages import Reply, Usage
from agent_magics.models import embeddings, prices, reasoning
from agent_magics.models.endpoints import Endpoint, FallbackChain
from agent_magics.models.outgoing import TOKENS_A_PICTURE
from agent_magics.models.provider_errors import ProviderError
from agent_magics.models.serving import translating
from agent_magics.models.serving.chat import ChatServer
from agent_magics.models.serving.incoming import Incoming

T = TypeVar("T")
_SECONDS_BETWEEN_PIECES, _KEPT_REPLIES, _MOST_TOKENS_A_SECOND = 0.03, 100, 500
# Upper bounds for a provider's own instructions about tools, and for one picture.
_ADDED_TOKENS, _MOST_TOKENS_A_PICTURE = 1000, 50_000


@dataclass
class Student:
    """What the server remembers of a student, in memory only. No student's request can affect another's."""

    name: str
    turns: Turns = field(default_factory=Turns)
    replies: dict[str, Reply] = field(default_factory=dict)
    """By their calls' ids, since a reasoning model wants its signed thoughts back with a tool's result."""
    refused: dict[str, set[str]] = field(default_factory=dict)


class Call:
    """Is the `Caller` and the `Meter` of one model call. `send` is given each part of the answer."""

    def __init__(
        self, allowances: Allowances, student: Student, model: Endpoint, send: Callable[[bytes], None]
    ) -> None:
        self._allowances, self._student, self._send = allowances, student, send
        self._endpoint = copy.copy(model)
        self._endpoint.refused = student.refused.setdefault(model.label, set())
        self._activity, self._bill = Activity("", ""), Bill(0)
        self._notes: list[str] = []
        self._sent_at, self._most_tokens = 0.0, 0
        self.is_streamed = self.is_being_billed = False

    def wait(self, future: Future[T]) -> T:
        waiting = greenlet.getcurrent().parent
        assert waiting
        result: T = waiting.switch(future)
        return result

    def notice(self, text: str) -> None:
        self._notes.append(without_key(text, self._endpoint))

    def confirm(self, prompt: str, action: Action, *, by_default: bool = True) -> None:
        """Nobody is there."""

    def admit(self, endpoint: Endpoint) -> None:
        if self._bill.dollars:
            raise ProviderError("passing", "only one attempt is paid for")
        self._sent_at = time.monotonic()

    def count_lost(self, usage: Usage) -> None:
        """The model may have thought unseen, for as long as the call lasted."""
        unseen = min(round((time.monotonic() - self._sent_at) * _MOST_TOKENS_A_SECOND), self._most_tokens)
        self._bill.dollars += max(usage.cost or usage.stand_in_cost, self._price(usage.prompt_tokens, unseen))

    async def _run(self, work: Callable[[], T]) -> T:
        """Runs synchronous work, which steps aside for other students whenever it waits."""
        worker, self.is_being_billed = greenlet.greenlet(work), not self._endpoint.is_free
        try:
            outcome = worker.switch()
            while not worker.dead:
                try:
                    result = await asyncio.wrap_future(outcome)
                except BaseException as error:
                    outcome = worker.throw(error)
                else:
                    outcome = worker.switch(result)
        except (AgentMagicsError, ProviderError) as error:
            if isinstance(fault := getattr(error, "fault", error), ProviderError):
                raise for_fault(fault, self._endpoint, self._allowances.contact) from None
            raise Refusal(424, without_key(str(error), self._endpoint)) from None
        done: T = outcome
        return done

    def _price(self, prompt: int, reply: int) -> float:
        tokens = {"prompt_tokens": max(prompt, 1), "completion_tokens": reply}
        return prices.cost(self._endpoint, self._endpoint.model, tokens) or 0.0

    def _account(self) -> dict[str, Any]:
        """What goes into the answer's `usage`, beside its tokens."""
        left = {} if self._endpoint.is_free else {"allowance_left": self._allowances.left(self._student.name)}
        return {"cost": self._bill.dollars, **left, **({"notes": self._notes} if self._notes else {})}

    async def chat(self, body: Mapping[str, Any]) -> None:
        if not (isinstance(messages := body.get("messages"), list) and 0 < len(messages) <= limits.CLASS_MESSAGES):
            raise Refusal(400, f"messages must be a list of 1 to {limits.CLASS_MESSAGES:,} messages.")
        protocol = ChatServer(body, {})
        incoming, protocol.model = protocol.incoming, self._endpoint.label
        stream, self.is_streamed = translating.ReplyStream(protocol, self._send), incoming.is_streamed
        self._check(incoming)
        quote = self._quote(incoming)
        async with self._allowances.billed(self._student.name, quote) as self._bill:
            if self._bill.reply_tokens < quote.reply_tokens:
                self._notes.append(f"Your allowance pays for a reply of only {self._bill.reply_tokens} tokens.")
            incoming.parameters["max_tokens"] = self._bill.reply_tokens
            self._most_tokens = self._bill.reply_tokens + _thought_tokens(incoming)
            self._activity.on_growth = self._follower(stream)
            try:
                reply = await self._run(lambda: self._reply(incoming))
            finally:
                self._activity.pieces, self._activity.thoughts = [], []  # a piece that is still due must not follow
        replies = self._student.replies | dict.fromkeys((call.id for call in reply.tool_calls), reply)
        self._student.replies = dict([*replies.items()][-_KEPT_REPLIES:])
        protocol.more_usage = self._account()
        try:
            if incoming.is_streamed:
                stream.finish(reply)
            else:
                self._send(to_json(protocol.whole(reply)))
        except ModelError as error:
            raise Refusal(502, str(error)) from None

    def _check(self, incoming: Incoming) -> None:
        if incoming.uncarried:
            raise Refusal(400, f"The class's server doesn't take {', '.join(incoming.uncarried):.200}. Take that out.")
        if type(wanted := incoming.parameters.get("max_tokens", 1)) is not int or wanted < 1:
            raise Refusal(400, "max_tokens must be a whole number from 1 up.")
        if incoming.pictures and not self._endpoint.sees:
            raise Refusal(400, "The class's model doesn't support images.")

    def _quote(self, incoming: Incoming) -> Quote:
        """No token is shorter than a byte. A schema is sent twice, since the prompt describes it too."""
        text = json.dumps([incoming.messages, incoming.tools, incoming.schema, incoming.schema], ensure_ascii=False)
        _check_length(len(text))
        pictures, thoughts = text.count('"image_url": {'), _thought_tokens(incoming)
        earlier = [self._student.replies[call] for call in incoming.tool_names() if call in self._student.replies]
        signed = sum(reply.usage.completion_tokens for reply in earlier)
        longest = self._endpoint.parameters["max_tokens"]
        usual = self._endpoint.provider.defaults.get("max_tokens", longest)
        return Quote(
            lambda prompt, reply: self._price(prompt, reply + thoughts),
            prices.estimated_tokens([text]) + pictures * TOKENS_A_PICTURE,
            len(text.encode(errors="replace")) + signed + _ADDED_TOKENS + pictures * _MOST_TOKENS_A_PICTURE,
            min(incoming.parameters.get("max_tokens", usual), longest),
        )

    def _follower(self, stream: translating.ReplyStream) -> Callable[[], None]:
        """Sends the first piece at once, and later ones in small groups. It ends a reply that ignores its limit."""
        loop, activity = asyncio.get_running_loop(), self._activity
        due, pieces = 0.0, itertools.count()

        def on_growth() -> None:
            nonlocal due
            if next(pieces) > 2 * self._most_tokens:
                raise ProviderError("invalid", "the reply went past its limit")
            if self.is_streamed and (now := loop.time()) >= due:
                due = now + _SECONDS_BETWEEN_PIECES
                loop.call_soon(stream.catch_up, activity)
                loop.call_at(due, stream.catch_up, activity)

        return on_growth

    def _reply(self, incoming: Incoming) -> Reply:
        chain = FallbackChain([self._endpoint], None)
        reply, _ = translating.translated(incoming, chain, self._student.replies, self._activity, self, self)
        self._bill.dollars += reply.usage.cost or reply.usage.stand_in_cost
        self._check(incoming)  # the provider may have refused the pictures just now
        translating.check_tool_choice(incoming, reply, self._endpoint)
        return reply

    async def embed(self, body: Mapping[str, Any]) -> None:
        texts = [given] if isinstance(given := body.get("input"), str) else given
        if not (isinstance(texts, list) and texts and all(isinstance(text, str) and text for text in texts)):
            raise Refusal(400, "input must be a text or a list of texts, and not of token numbers.")
        if len(texts) > limits.CLASS_TEXTS or body.get("dimensions"):
            raise Refusal(400, f"Send at most {limits.CLASS_TEXTS} texts at once, and no dimensions.")
        size = sum(len(text.encode(errors="replace")) + 10 for text in texts)
        _check_length(size)
        async with self._allowances.billed(
            self._student.name, Quote(self._price, prices.estimated_tokens(texts), size, 0)
        ) as self._bill:
            vectors, tokens = await self._run(lambda: self._vectors(texts))
        is_packed = body.get("encoding_format") == "base64"
        rows = [
            {"object": "embedding", "index": place, "embedding": _packed(vector) if is_packed else vector}
            for place, vector in enumerate(vectors)
        ]
        usage = {"prompt_tokens": tokens, "total_tokens": tokens, **self._account()}
        self._send(to_json({"object": "list", "model": self._endpoint.label, "data": rows, "usage": usage}))

    def _vectors(self, texts: Sequence[str]) -> tuple[list[list[float]], int]:
        embedder, tokens = embeddings.Embedder(self._endpoint, self), 0
        vectors: list[list[float]] = []
        for batch in (texts[start : start + embeddings.BATCH] for start in range(0, len(texts), embeddings.BATCH)):
            before = self._bill.dollars
            self._bill.dollars += self._price(prices.estimated_tokens(batch), 0)  # if the answer is lost
            try:
                more, usage = embedder.embed_once(batch, self._activity)
            except ProviderError as fault:
                self._bill.dollars = before if fault.status else self._bill.dollars
                raise
            self._bill.dollars = before + (usage.cost or usage.stand_in_cost)
            vectors, tokens = vectors + more, tokens + usage.prompt_tokens
        return vectors, tokens


def _check_length(characters: int) -> None:
    if characters > limits.CLASS_TEXT_CHARS:
        raise Refusal(413, f"This request has over {limits.CLASS_TEXT_CHARS:,} characters. Send less.")


def _thought_tokens(incoming: Incoming) -> int:
    """Some providers allow these on top of the reply's limit."""
    level = incoming.parameters.get("reasoning", "off")
    return 0 if level == "off" else max(reasoning.TOKEN_BUDGETS[level], reasoning.TOKEN_BUDGETS["medium"])


def _packed(vector: Sequence[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
