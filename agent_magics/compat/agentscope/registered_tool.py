"""One tool of a toolkit: what a model is told about it, and how a call of it runs."""

from __future__ import annotations

import asyncio
import copy
import functools
import inspect
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pydantic

from agent_magics.compat.agentscope.agent_base import settled
from agent_magics.compat.agentscope.message import Block, ToolResponse, failure, response_of, text_block
from agent_magics.core.errors import BudgetError, Interrupted, UsageError
from agent_magics.tools import schemas
from agent_magics.tools.arguments import as_foreign_tool, bind
from agent_magics.tools.results import as_tool_result

_CUT_SHORT = "(The tool was interrupted.)"


@dataclass
class Registered:
    name: str
    group: str
    original_func: Callable[..., Any]
    preset_kwargs: dict[str, Any]
    postprocess_func: Callable[..., Any] | None = None
    extended_model: type[pydantic.BaseModel] | None = None

    def __post_init__(self) -> None:
        self.json_schema: dict[str, Any] = {}
        self.mcp_name: str | None = getattr(self.original_func, "mcp_name", None)
        self._streaming = self.function = self.original_func
        """As the engine runs it: with its preset arguments, and giving only a generator's last response."""
        if self.mcp_name is not None:
            self._streaming = self.function = _with_overrides(self.original_func, self.preset_kwargs)
        elif not as_foreign_tool(self.original_func):
            self._streaming = bound = functools.partial(self.original_func, **self.preset_kwargs)
            self.function = functools.partial(_last_response(bound.func), *bound.args, **bound.keywords)
        elif self.preset_kwargs:
            raise UsageError(f"preset_kwargs needs a plain function. Wrap {self.name} in one.")

    def described(self, given: dict[str, Any], description: str | None) -> dict[str, Any]:
        """From the schema that a user or a server has given, or else from its function."""
        schema = copy.deepcopy(given) or schemas.describe(self.function, self.name, description)
        about, parameters = schema["function"], schema["function"].get("parameters", {})
        about |= {"name": self.name} | ({"description": description} if given and description else {})
        for name in self.preset_kwargs:
            parameters.get("properties", {}).pop(name, None)
        if required := [name for name in parameters.get("required", ()) if name not in self.preset_kwargs]:
            parameters["required"] = required
        else:
            parameters.pop("required", None)
        return schema

    @property
    def extended_json_schema(self) -> dict[str, Any]:
        """With the fields of its extended model as further arguments."""
        return self.schema_with(schemas.parameters_of(self.extended_model)) if self.extended_model else self.json_schema

    def schema_with(self, added: Mapping[str, Any]) -> dict[str, Any]:
        schema = copy.deepcopy(self.json_schema)
        parameters = schema["function"].setdefault("parameters", {"type": "object"})
        if taken := parameters.get("properties", {}).keys() & added["properties"].keys():
            raise UsageError(f"{self.name} has an argument {min(taken)} already. Give that field another name.")
        for key in ("properties", "$defs"):
            if added.get(key):
                parameters[key] = parameters.get(key, {}) | added[key]
        if added.get("required"):
            parameters["required"] = [*parameters.get("required", ()), *added["required"]]
        return schema

    async def run(self, tool_call: Block) -> AsyncIterator[ToolResponse]:
        """A plain tool has run when this returns. A generator runs as its responses are read."""
        given = dict(tool_call.get("input") or {})
        fields = schemas.parameters_of(self.extended_model)["properties"] if self.extended_model else {}
        added = {name: given.pop(name) for name in fields if name in given}
        try:
            outcome = await settled(bind(self._streaming, given)(**added))
        except (Exception, asyncio.CancelledError) as error:
            outcome = _after(error, None)
        return self._postprocessed(tool_call, responses_in(outcome))

    async def _postprocessed(self, call: Block, responses: AsyncIterator[ToolResponse]) -> AsyncIterator[ToolResponse]:
        async for response in responses:
            changed = await settled(self.postprocess_func(call, response)) if self.postprocess_func else None
            yield response if changed is None else _as_response(changed)


async def responses_in(outcome: Any) -> AsyncIterator[ToolResponse]:
    """Those of a generator, or else the one that a value makes."""
    latest = None
    try:
        if inspect.isasyncgen(outcome):
            async for value in outcome:
                yield (latest := _as_response(value))
        else:
            for value in outcome if inspect.isgenerator(outcome) else [outcome]:
                yield (latest := _as_response(value))
    except (Exception, asyncio.CancelledError) as error:
        yield _after(error, latest)


def _as_response(value: Any) -> ToolResponse:
    return value if isinstance(value, ToolResponse) else response_of(as_tool_result(value))


def _after(error: BaseException, latest: ToolResponse | None) -> ToolResponse:
    """The last response of a tool that raised. What is meant for its caller is raised again."""
    is_cancelled, task = isinstance(error, asyncio.CancelledError), asyncio.current_task()
    if isinstance(error, BudgetError | Interrupted) or (is_cancelled and task and task.cancelling()):
        raise error
    if not is_cancelled:
        return failure(str(error) or type(error).__name__)
    so_far = latest or ToolResponse([])
    return replace(so_far, content=[*so_far.content, text_block(_CUT_SHORT)], is_last=True, is_interrupted=True)


def _with_overrides(function: Callable[..., Any], presets: Mapping[str, Any]) -> Callable[..., Any]:
    """A partial would hide the other arguments, which only the tool's server knows."""

    def run(**arguments: Any) -> Any:
        return function(**{**arguments, **presets})

    return run


def _last_response(function: Callable[..., Any]) -> Callable[..., Any]:
    """A tool may be a generator, each of whose responses holds all so far."""

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        outcome = function(*args, **kwargs)
        if inspect.isgenerator(outcome):
            return [None, *outcome][-1]
        return last_of(outcome) if inspect.isasyncgen(outcome) else outcome

    return run


async def last_of(responses: AsyncIterator[Any]) -> Any:
    return [None, *[response async for response in responses]][-1]
