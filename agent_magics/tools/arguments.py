"""A function's arguments as a pydantic model, which gives their schema and checks a model's call."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import typing
import warnings
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

import pydantic

from agent_magics.core import json_text
from agent_magics.core.errors import UsageError, one_line

BoundCall = Callable[..., Any]
"""A tool with its checked arguments."""
Function = Callable[..., Any]
_DEEPEST_MENDING = 4
_SMOLAGENTS_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}


class WrongArguments(ValueError):
    """The model's mistake, found before the tool is called."""


def problems_in(error: pydantic.ValidationError) -> str:
    found = [f"{'.'.join(map(str, item['loc']))}: {item['msg']}".lstrip(": ") for item in error.errors()[:10]]
    return one_line("; ".join(found), 1000)


def unwrapped(function: Function) -> Function:
    return function.func if isinstance(function, functools.partial) else function


def _parameters(function: Function) -> list[inspect.Parameter]:
    """The parameters, with annotations evaluated. The return annotation is skipped: it may name a missing import."""
    lazily: dict[str, Any] = {}
    if sys.version_info >= (3, 14):
        import annotationlib

        lazily = {"annotation_format": annotationlib.Format.FORWARDREF}
    inner = inspect.unwrap(unwrapped(function))
    method = inner.__init__ if isinstance(inner, type) else type(inner).__call__  # type: ignore[misc]
    names = getattr(inner, "__globals__", None) or getattr(inspect.unwrap(method), "__globals__", {})

    def evaluated(parameter: inspect.Parameter) -> inspect.Parameter:
        written = getattr(parameter.annotation, "__forward_arg__", parameter.annotation)
        return parameter.replace(annotation=eval(written, names)) if isinstance(written, str) else parameter

    # What a partial fixes, such as a key, is not the model's to see or change.
    fixed = function.keywords if isinstance(function, functools.partial) else {}
    try:
        parameters = inspect.signature(function, **lazily).parameters.values()
        free = [one for one in parameters if one.name not in fixed and not (fixed and one.kind is one.VAR_KEYWORD)]
        return [usable for parameter in free if (usable := _usable(evaluated(parameter), len(free)))]
    except (NameError, AttributeError, SyntaxError, TypeError, ValueError) as error:
        raise UsageError(f"Can't read the arguments of {function!r}: {error}. Wrap it in a plain function.") from None


def _usable(parameter: inspect.Parameter, count: int) -> inspect.Parameter | None:
    """The parameter as offered to a model. `*args` that a model can't supply is dropped; `**options` loses its type."""
    is_spread = parameter.kind is parameter.VAR_POSITIONAL
    if parameter.annotation is parameter.empty:
        return None if is_spread and parameter.name.strip("_") in ("args", "") and count > 1 else parameter
    if is_spread or parameter.kind is parameter.VAR_KEYWORD:
        try:
            pydantic.TypeAdapter(parameter.annotation).json_schema()
        except pydantic.PydanticUserError:
            return None if is_spread else parameter.replace(annotation=parameter.empty)
    return parameter


class Arguments:
    def __init__(self, function: Function) -> None:
        self._parameters = _parameters(function)
        fields: dict[str, Any] = {}
        others: Any = None
        for parameter in self._parameters:
            annotation: Any = Any if parameter.annotation is parameter.empty else parameter.annotation
            default = ... if parameter.default is parameter.empty else parameter.default
            notes = [note for note in getattr(annotation, "__metadata__", ()) if isinstance(note, str)]
            if parameter.kind is parameter.VAR_KEYWORD:
                others = annotation
                continue
            if parameter.kind is parameter.VAR_POSITIONAL:
                annotation, default = list[annotation], []
            # Fields are numbered, since pydantic keeps names such as `schema` and `_x` for itself.
            naming = pydantic.Field(alias=parameter.name, **({"description": notes[0]} if notes else {}))  # type: ignore[call-overload]
            fields[f"field_{len(fields)}"] = typing.Annotated[annotation, naming], default
        config = pydantic.ConfigDict(extra="forbid" if others is None else "allow", arbitrary_types_allowed=True)
        members: dict[str, Any] = {"model_config": config}
        if others not in (None, Any):
            members["__annotations__"] = {"__pydantic_extra__": dict[str, others]}
        with warnings.catch_warnings(action="ignore"):
            base = type("Base", (pydantic.BaseModel,), members)
            self.model: type[pydantic.BaseModel] = pydantic.create_model("Arguments", __base__=base, **fields)

    @staticmethod
    def of(function: Function) -> Arguments:
        try:
            hash(function)
        except TypeError:  # a callable dataclass has no hash, but its bound `__call__` has
            function = function.__call__  # type: ignore[operator]
        return _cached_arguments(function)

    def bind(self, function: Function, given: Mapping[str, Any]) -> BoundCall:
        checked, _ = validated(self.model, given)
        values = {str(field.alias): getattr(checked, name) for name, field in self.model.model_fields.items()}
        named = {self.model.model_fields[name].alias for name in checked.model_fields_set & {*self.model.model_fields}}
        spread: list[Any] = next((values[one.name] for one in self._parameters if one.kind is one.VAR_POSITIONAL), [])
        positional, keywords = [], dict(checked.model_extra or {})
        for one in self._parameters:
            if one.kind is one.POSITIONAL_ONLY or (spread and one.kind is one.POSITIONAL_OR_KEYWORD):
                positional.append(values[one.name])
            elif one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY) and (
                # With `x: int = Field(3)`, the function's own default is not the value meant.
                one.name in named or isinstance(one.default, pydantic.fields.FieldInfo)
            ):
                keywords[one.name] = values[one.name]
        return functools.partial(function, *positional, *spread, **keywords)


_cached_arguments = functools.lru_cache(maxsize=256)(Arguments)


def validated(model: type[pydantic.BaseModel], given: Mapping[str, Any]) -> tuple[pydantic.BaseModel, bool]:
    """The validated arguments, and whether a JSON string had to be decoded. A string that is valid as is never is."""
    values = given
    for _ in range(_DEEPEST_MENDING):
        try:
            return model.model_validate(values), values is not given
        except pydantic.ValidationError as error:
            problems, refused = problems_in(error), {id(item["input"]) for item in error.errors()}
        values = _decoded(values, refused)
    raise WrongArguments(problems)


def _decoded(value: Any, refused: set[int]) -> Any:
    """Decodes the rejected strings that hold JSON, since models write things like {"numbers": "[1, 2]"}."""
    if isinstance(value, Mapping):
        return {key: _decoded(item, refused) for key, item in value.items()}
    if isinstance(value, list):
        return [_decoded(item, refused) for item in value]
    if isinstance(value, str) and id(value) in refused:
        with contextlib.suppress(ValueError):
            if isinstance(decoded := json_text.decode(value), list | dict | None):
                return decoded
    return value


class ForeignTool(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]
    bind: Any
    """A function from a call's arguments to a BoundCall."""


def as_foreign_tool(tool: Any) -> ForeignTool | None:
    if not all(isinstance(getattr(tool, name, None), str) for name in ("name", "description")):
        return None
    if hasattr(tool, "tool_call_schema") and hasattr(tool, "invoke"):
        return _from_langchain(tool)
    if isinstance(getattr(tool, "inputs", None), Mapping) and hasattr(tool, "forward"):
        return _from_smolagents(tool)
    return None


def bind(function: Function, arguments: Mapping[str, Any]) -> BoundCall:
    """Checks arguments and binds them to a function or a foreign tool. Raises WrongArguments."""
    foreign = as_foreign_tool(function)
    bound: BoundCall = foreign.bind(arguments) if foreign else Arguments.of(function).bind(function, arguments)
    return bound


def _from_langchain(tool: Any) -> ForeignTool:
    schema = tool.tool_call_schema
    is_model = isinstance(schema, type) and issubclass(schema, pydantic.BaseModel)
    if not (is_model or isinstance(schema, Mapping)):
        raise UsageError(f"The tool {tool.name} has a schema of pydantic 1. Wrap it in a plain function.")
    is_async = getattr(tool, "func", True) is None

    def bind(given: Mapping[str, Any]) -> BoundCall:
        checked, was_mended = validated(schema, given) if is_model else (None, False)
        arguments = checked.model_dump(exclude_unset=True) if checked and was_mended else dict(given)
        return functools.partial(tool.ainvoke if is_async else tool.invoke, arguments)

    parameters = schema.model_json_schema() if is_model else dict(schema)
    parameters.pop("description", None)
    return ForeignTool(tool.name, tool.description, parameters, bind)


def _from_smolagents(tool: Any) -> ForeignTool:
    def call(**arguments: Any) -> Any:
        return tool(**arguments)

    parameters = []
    for name, about in tool.inputs.items():
        if about.get("type") in ("image", "audio"):
            raise UsageError(f"A model can't supply {name} of {tool.name}, which is {about['type']}. Use another tool.")
        kind: Any = _SMOLAGENTS_TYPES.get(str(about.get("type")), Any)
        annotation = Annotated[kind | None if about.get("nullable") else kind, str(about.get("description", ""))]  # type: ignore[valid-type]
        default = None if about.get("nullable") else inspect.Parameter.empty
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )
    vars(call)["__signature__"] = inspect.Signature(parameters)
    arguments = Arguments(call)
    return ForeignTool(
        tool.name, tool.description, arguments.model.model_json_schema(), functools.partial(arguments.bind, call)
    )
