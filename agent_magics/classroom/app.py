"""The server's routes: who is asking, what they sent, and how the answer gets back."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from pydantic_core import from_json
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from agent_magics.classroom.allowances import Allowances
from agent_magics.classroom.calls import Call, Student
from agent_magics.classroom.refusals import Refusal
from agent_magics.core import limits
from agent_magics.models.endpoints import Endpoint

_SECONDS_FOR_BODY = 60
_TOO_LARGE = f"This request is over the class's limit of {limits.CLASS_BODY_BYTES:,} bytes. Send less."


def is_embedder(model: Endpoint) -> bool:
    return "embed" in model.model.lower()


class Classroom:
    def __init__(self, allowances: Allowances, models: Sequence[Endpoint]) -> None:
        self._allowances, self._models = allowances, sorted(models, key=is_embedder)
        self._student = functools.cache(Student)
        routes = [
            Route("/v1/models", self._list_models),
            Route("/v1/chat/completions", functools.partial(self._call, False), methods=["POST"]),
            Route("/v1/embeddings", functools.partial(self._call, True), methods=["POST"]),
        ]
        self.app = Starlette(routes=routes, exception_handlers={Refusal: _refused, 404: _no_such_route})

    def _caller(self, request: Request) -> Student:
        token = request.headers.get("authorization", "").rpartition(" ")[2]
        if not (name := self._allowances.ledger.holder_of(token)):
            raise self._allowances.unknown_token()
        return self._student(name)

    async def _list_models(self, request: Request) -> Response:
        student = self._caller(request)
        rows = [{"id": model.label, "object": "model", "created": 0, "owned_by": "class"} for model in self._models]
        left = None if all(model.is_free for model in self._models) else self._allowances.left(student.name)
        return JSONResponse({"object": "list", "data": rows, "student": student.name, "allowance_left": left})

    def _model_for(self, name: object, embeds: bool) -> Endpoint:
        named = (model for model in self._models if name in (model.label, model.model))
        fitting = (model for model in self._models if is_embedder(model) == embeds)
        if not (found := next(named, next(fitting, None))):
            kind = 'model for embeddings, with "embed" in its name' if embeds else "model for chats"
            raise Refusal(424, f"The class has no {kind}. Ask {self._allowances.contact} to add one.")
        return found

    async def _call(self, embeds: bool, request: Request) -> Response:
        student = self._caller(request)
        if (size := int(request.headers.get("content-length", limits.CLASS_BODY_BYTES))) > limits.CLASS_BODY_BYTES:
            raise Refusal(413, _TOO_LARGE)

        async def work(answer: _Answer) -> None:
            async with student.turns.taken(size):  # first, so that calls that wait take no memory
                body = await _json_in(request)
                call = Call(self._allowances, student, self._model_for(body.get("model"), embeds), answer.add)
                answer.follow(call)
                await (call.embed if embeds else call.chat)(body)

        return _Answer(work)


async def _no_such_route(request: Request, error: Exception) -> Response:
    routes = "/v1/chat/completions, /v1/embeddings and /v1/models"
    return _response_for(Refusal(404, f"The class's server has only {routes}. In a notebook, use %agent_capture."))


async def _refused(request: Request, refusal: Any) -> Response:
    return _response_for(refusal)


def _response_for(refusal: Any) -> Response:
    return Response(refusal.body, refusal.status, refusal.headers, "application/json")


async def _json_in(request: Request) -> dict[str, Any]:
    data = bytearray()
    try:
        async with asyncio.timeout(_SECONDS_FOR_BODY):
            async for piece in request.stream():
                data += piece
                if len(data) > limits.CLASS_BODY_BYTES:
                    raise Refusal(413, _TOO_LARGE)
        body = from_json(data, allow_inf_nan=False)
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, "The request didn't arrive whole.") from None
    except ValueError as error:
        raise Refusal(400, f"The request is no JSON: {error}.") from None
    if not isinstance(body, dict):
        raise Refusal(400, "The request must be a JSON object.")
    return body


class _Answer(Response):
    """Its status is sent with the first part, so that a refusal until then gets a status of its own."""

    def __init__(self, work: Callable[[_Answer], Coroutine[Any, Any, None]]) -> None:
        self._work, self._parts = work, asyncio.Queue[bytes | None]()
        self._call: Call | None = None
        self._watching: asyncio.Task[None] | None = None

    def add(self, part: bytes) -> None:
        self._parts.put_nowait(part)

    def follow(self, call: Call) -> None:
        """If the student leaves, a paid reply is still read to its end, since only that says what it cost."""

        async def watch() -> None:
            await self._receive()
            if not call.is_being_billed:
                self._working.cancel()

        self._call, self._watching = call, asyncio.create_task(watch())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._receive, self._working = receive, asyncio.create_task(self._work(self))
        self._working.add_done_callback(lambda _: self._parts.put_nowait(None))
        has_started = False
        try:
            while (part := await self._parts.get()) is not None:
                if not has_started:
                    kind = b"text/event-stream" if self._call and self._call.is_streamed else b"application/json"
                    headers = [(b"content-type", kind), (b"cache-control", b"no-store"), (b"x-accel-buffering", b"no")]
                    await send({"type": "http.response.start", "status": 200, "headers": headers})
                has_started = True
                await send({"type": "http.response.body", "body": part, "more_body": True})
        finally:
            for task in filter(None, [self._working, self._watching]):
                task.cancel()
        error = Refusal(408, "The student left.") if self._working.cancelled() else self._working.exception()
        if error and not isinstance(error, Refusal):
            print(f"A call failed with {type(error).__name__}.", flush=True)  # its text may quote a prompt
            error = Refusal(500, "The class's server can't answer this request.")
        if has_started:
            ending = b"data: %s\n\n" % error.body if isinstance(error, Refusal) else b""
            await send({"type": "http.response.body", "body": ending})
        else:
            await _response_for(error)(scope, receive, send)
