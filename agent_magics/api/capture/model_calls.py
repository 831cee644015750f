"""The effect of another library's call of a model: replayed, forwarded as it is, or answered by one of our models."""

from __future__ import annotations

import contextlib
import datetime
import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import to_json

from agent_magics.api.capture import volatile
from agent_magics.api.capture.calls import CapturedCall, Unanswered
from agent_magics.api.capture.conversations import Conversations, remember
from agent_magics.api.capture.exchange import EVENTS, JSON
from agent_magics.api.capture.libraries import dated_name
from agent_magics.api.capture.matching import SentRequest, settings_of
from agent_magics.core import limits
from agent_magics.core.errors import ModelError, UsageError
from agent_magics.core.events import Activity
from agent_magics.core.json_text import as_json
from agent_magics.core.messages import Message, Reply
from agent_magics.core.redaction import clean
from agent_magics.core.text_deltas import TextDelta
from agent_magics.models import endpoints, prices
from agent_magics.models.config import ModelSettings
from agent_magics.models.protocols import PROTOCOLS
from agent_magics.models.serving import ServedProtocol, translating
from agent_magics.models.serving.answers import LEFT_EARLY, AnswerReader
from agent_magics.models.serving.responses import UNKNOWN_PREVIOUS
from agent_magics.runtime.replaying import recorded_outcome

_REPLAYED_PREVIOUS = (
    "This request goes on from a response that the provider never gave, since it was replayed or came from another "
    "model. Start the conversation again."
)


@dataclass(kw_only=True, eq=False)
class CapturedModelCall(CapturedCall[Reply]):
    protocol: ServedProtocol
    conversations: Conversations

    def __post_init__(self) -> None:
        super().__post_init__()
        incoming = self._incoming = self.protocol.incoming
        self._conversation, self._new_turns = self.conversations.join(incoming)
        self._sent = SentRequest(incoming)
        self._activity = Activity(self.name, "is writing", self.context.log, is_message=True)
        self._stream = translating.ReplyStream(self.protocol, self.exchange.send_events)
        self._reader: AnswerReader | None = None
        self._was_parallel: bool | None = None
        self._answered_by = ""
        self.protocol.model = dated_name(incoming.model)
        self.tools = [tool["function"]["name"] for tool in incoming.tools]
        self.definition = self._sent.definition

    @functools.cached_property
    def key(self) -> str:
        return self.spelt_out(volatile.masked(self._sent.turns), regenerate=False)

    @property
    def key_end(self) -> str:
        return self._head(False) + "".join(volatile.masked(self._sent.turns[-1:]))

    def stored(self, purpose: str, text: str) -> TextDelta:
        return self._conversation.series.add(purpose, text)

    @contextlib.contextmanager
    def traced(self) -> Iterator[dict[str, Any]]:
        data: dict[str, Any] = {"purpose": self.kind}
        with self.cell_calls.under_way(self.exchange), self.context.traced("model_call", self.name, data):
            try:
                yield data
            except BaseException:
                data["model"] = self._incoming.model
                self._add_new_turns()
                self.conversations.end_call(self._conversation, None)
                raise
            data["reply"] = reply = data.pop("outcome")
            data["usage"] = reply.usage

    def replayed(self) -> Reply | None:
        def is_of_other_branch(reply: Reply) -> bool:
            return bool(settings_of(reply).get("branch", "") != self.exchange.branch)

        reply = recorded_outcome(self, objection=self._edited_time, distance=is_of_other_branch)
        if not isinstance(reply, Reply):
            return None
        if LEFT_EARLY in reply.notes:
            self.notice(f"This reply of {self.name}'s is only a start, since {LEFT_EARLY} when it was recorded.")
        self._was_parallel = bool(settings_of(reply).get("in_parallel"))
        return self._sent.fitted(reply)

    def _edited_time(self, recorded: Reply) -> str:
        edited = self._sent.edited_time(recorded)
        return f"a time that {self.name} sees differs (“{edited[1]}” here, “{edited[0]}” recorded)" if edited else ""

    def authorise(self) -> None:
        self.admit_call(is_free=self._chain.is_free if self.key_to_send is None else self.endpoint.is_free)

    @functools.cached_property
    def _chain(self) -> endpoints.FallbackChain:
        run = self.context.run
        return endpoints.resolve(ModelSettings(), run.settings, run.notice, run.session.unsupported_by_captured)

    def run(self) -> Reply:
        with self.context.run.busy(self._activity):
            return self._translated() if self.key_to_send is None else self._forwarded(self.key_to_send)

    def _translated(self) -> Reply:
        if self._incoming.is_streamed:
            self.meanwhile = functools.partial(self._stream.catch_up, self._activity)
        reply, endpoint = translating.translated(
            self._incoming, self._chain, self.conversations.replies, self._activity, self, self
        )
        try:
            translating.check_answered(self._incoming, reply, endpoint)
        except (UsageError, ModelError):
            self.count_lost(reply.usage)
            raise
        self.count(reply.usage)
        self._answered_by = endpoint.label
        for call in reply.tool_calls:
            remember(self.conversations.replies, call.id, reply)
        return reply

    def _forwarded(self, key: str) -> Reply:
        incoming, previous = self._incoming, self.protocol.body.get("previous_response_id")
        if previous in self.conversations.responses and self.conversations.responses[previous].is_invented:
            raise UsageError(_REPLAYED_PREVIOUS)
        reader = self._reader = AnswerReader(PROTOCOLS[self.protocol.wire])
        self._activity.pieces = reader.builder.pieces
        self.meanwhile = lambda: self._read(reader)
        try:
            self.forward(key)
            self._read(reader)
            try:
                reply = reader.reply(self.endpoint, is_abandoned=self.exchange.is_closed)
            except ModelError as error:
                raise Unanswered(str(error)) from None
        except BaseException:
            was_refused = self.has_failed_to_send or (self.exchange.head and self.exchange.head.status >= 300)
            if not (self.endpoint.is_free or was_refused):
                self.count_lost(reader.builder.usage_so_far(self.endpoint, self._estimated_tokens()))
            raise
        if reply.usage.cost is None:
            estimate = self._estimated_tokens(), reader.builder.estimated_tokens()
            reply = replace(reply, usage=prices.with_stand_in(reply.usage, self.endpoint, lambda: estimate))
        self.count(reply.usage)
        is_plain = reader.is_plain and incoming.uncarried.keys() <= {UNKNOWN_PREVIOUS}
        return reply if is_plain else self._with_whole_answer(reply, reader.text)

    def _with_whole_answer(self, reply: Reply, answer: str) -> Reply:
        """What our types can't hold is replayed from the answer as it came, which joins the provider's own fields."""
        if len(answer) > limits.EMBEDDED_BYTES_PER_RESULT:
            self.notice(f"An answer to {self.name} is too large to record whole, so a replay gives only its text.")
            return reply
        fields = {"message": {}, "calls": {}, "answer": answer, "is_stream": self._incoming.is_streamed}
        return replace(reply, provider_fields=as_json(fields))

    def _read(self, reader: AnswerReader) -> None:
        while self.exchange.received and (head := self.exchange.head):
            reader.feed(self.exchange.received.popleft(), is_stream=EVENTS in head.media_type)

    def _estimated_tokens(self) -> int:
        return prices.estimated_tokens([*self._sent.turns, as_json(self._incoming.tools)])

    def checked(self, outcome: Reply) -> Reply:
        """Adds what the library sent, for Show prompt."""
        incoming = self._incoming
        settings = {"model": incoming.model, **incoming.parameters, "wire": self.protocol.wire}
        more = {"answered_by": self._answered_by, "branch": self.exchange.branch, "in_parallel": self._is_parallel}
        settings |= {name: value for name, value in more.items() if value}
        settings["sent"] = self._sent_at.isoformat(timespec="seconds")
        details = clean(as_json({"tools": incoming.tools, "schema": incoming.schema, "settings": settings}))
        return replace(
            outcome, prompt=self.stored("prompt", self._sent.prompt), request=self.stored("request", details)
        )

    @property
    def _sent_at(self) -> datetime.datetime:
        return datetime.datetime.fromtimestamp(self._started).astimezone()

    @property
    def _is_parallel(self) -> bool:
        return self.cell_calls.in_flight.get(self.exchange, False) if self._was_parallel is None else self._was_parallel

    def keep(self, outcome: Reply) -> None:
        self._add_new_turns()
        super().keep(outcome)
        said = Message(
            self.name,
            outcome.content,
            "model",
            tool_calls=outcome.tool_calls,
            origin=outcome.usage.origin,
            reply=outcome,
        )
        self.context.add(said)
        self.conversations.end_call(self._conversation, outcome)
        if self.protocol.wire == "responses":
            incoming = replace(self._incoming, is_invented=not self._reader)
            self.conversations.keep_response(
                self._reader.response_id if self._reader else self.protocol.id, incoming, outcome
            )
        if not self._reader:
            self._answer(outcome)

    def _add_new_turns(self) -> None:
        """Only once the call has ended is it known whether it ran beside others, and in which cell it ends."""
        is_parallel, cell_calls = self._is_parallel, self.current_cell_calls()
        cell_calls.start_transcript()
        self.context = cell_calls.context_for(self._conversation, self.name, is_parallel=is_parallel)
        turns, self._new_turns, names = self._new_turns, [], self._incoming.tool_names()
        for turn in turns:
            name = turn.get("name") or (self.name if turn["role"] in ("assistant", "tool") else turn["role"])
            self.context.add(self._incoming.message(turn, name, names))

    def _answer(self, reply: Reply) -> None:
        kept = json.loads(reply.provider_fields or "{}")
        if isinstance(verbatim := kept.get("answer"), str) and kept.get("is_stream") == self._incoming.is_streamed:
            self.exchange.answer(verbatim.encode(), EVENTS if self._incoming.is_streamed else JSON)
        elif self._incoming.is_streamed:
            self._stream.finish(reply)
            self.exchange.put(None)
        else:
            self.exchange.answer(to_json(self.protocol.whole(reply)))
