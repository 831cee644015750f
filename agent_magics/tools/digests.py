"""Digests of users' functions, by which a replay or a resumed chat notices that one was edited."""

from __future__ import annotations

import ast
import contextlib
import dis
import functools
import inspect
import json
import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from agent_magics.core.ids import digest
from agent_magics.core.redaction import clean
from agent_magics.runtime.oversight import Guard
from agent_magics.tools.toolsets import Tool

_LENGTH = 8
_MUTATORS = {"add", "append", "clear", "discard", "extend", "insert", "pop", "remove", "setdefault", "update"}
_STORES = re.compile("(STORE|DELETE)_(GLOBAL|DEREF|SUBSCR)")


def of_tools(tools: Iterable[Tool]) -> dict[str, str]:
    """The package's own tools are left out, since their descriptions are its wording."""
    parts: dict[str, list[str]] = {}
    for tool in (tool for tool in tools if not tool.action):
        about = tool.schema["function"] if tool.schema else {}
        properties = (about.get("parameters") or {}).get("properties")
        described = [about.get("description"), *(properties if isinstance(properties, dict) else ())]
        parts.setdefault(f"tool {tool.name}", []).append(f"{described} {_code_of(tool.function)}")
    return {name: digest(" ".join(texts), _LENGTH) for name, texts in parts.items()}


def of_guards(guards: Iterable[Guard]) -> dict[str, str]:
    """The digests of each guard's code and of its data. Several guards may have one name, as lambdas do.

    A replay ends if either differs. A resumed chat compares only the code, since a tool may have changed the data.
    """
    parts: defaultdict[str, str] = defaultdict(str)
    for guard in guards:
        parts[f"guard {guard.name}"] += digest(_code_of(guard.find()), _LENGTH)
        parts[f"data for the guard {guard.name}"] += of_function(guard.find())
    return dict(parts)


def mark_of(guard: Guard) -> str:
    """What a tool call notes of each guard that has checked it."""
    return f"{guard.name} {of_function(guard.find())}"


def of_function(function: Any) -> str:
    """Covers its code, the data that it reads, and the user's functions that it calls."""
    return digest("".join(_parts_of(function, set())), _LENGTH)


def _parts_of(function: Any, seen: set[int]) -> Iterator[str]:
    """A variable that the function itself changes is its state, such as a count, and is left out."""
    if not (own := _users_function(function)) or id(function) in seen:
        return
    seen.add(id(function))
    syntax, state = _source_of(own)
    yield syntax
    for name, value in sorted(_values_read(function, own).items()):
        if inspect.isfunction(value):
            yield from _parts_of(value, seen)
        elif name not in state:
            with contextlib.suppress(TypeError, ValueError, RecursionError):  # not plain data
                yield clean(json.dumps([name, value], default=_as_plain))


def _values_read(function: Any, own: FunctionType) -> dict[str, Any]:
    """The function's globals, its closure, and the arguments that a default or a partial supplies."""
    values = {name: own.__globals__[name] for name in _globals_in(own.__code__) if name in own.__globals__}
    for name, cell in zip(own.__code__.co_freevars, own.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # a variable that isn't set yet
            values[name] = cell.cell_contents
    supplier = function if isinstance(function, functools.partial) else functools.partial(function)
    with contextlib.suppress(TypeError, ValueError):
        arguments = inspect.signature(supplier.func).bind_partial(*supplier.args, **supplier.keywords)
        arguments.apply_defaults()
        values |= arguments.arguments
    return values


@functools.lru_cache(maxsize=1024)
def _globals_in(code: CodeType) -> set[str]:
    names = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    return names.union(*(_globals_in(one) for one in code.co_consts if isinstance(one, CodeType)))


def _as_plain(value: Any) -> Any:
    if isinstance(value, re.Pattern):
        return [str(value.pattern), value.flags]
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    raise TypeError


def _users_function(function: Any) -> FunctionType | None:
    """The function behind a callable, unless it is a library's."""
    while isinstance(function, functools.partial) or inspect.ismethod(function):
        function = function.func if isinstance(function, functools.partial) else function.__func__
    function = inspect.unwrap(function) if inspect.isfunction(function) else getattr(type(function), "__call__", None)  # noqa: B004
    if not isinstance(function, FunctionType) or "-packages" in function.__code__.co_filename:
        return None
    package = str(function.__module__).partition(".")[0]
    return None if package == "agent_magics" or package in sys.stdlib_module_names else function


def _code_of(function: Any) -> str:
    return _source_of(own).syntax if (own := _users_function(function)) else ""


class _Source(NamedTuple):
    syntax: str
    changed_names: frozenset[str]
    """The variables outside the function that it may assign to, or change in place."""


def _source_of(function: FunctionType) -> _Source:
    return _read_source(function.__code__, function.__code__.co_filename)


@functools.lru_cache(maxsize=1024)
def _read_source(code: CodeType, file: str) -> _Source:
    """`file` is part of the cache's key, since functions that differ only in their defaults have equal code."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    except (OSError, SyntaxError):  # no source, or a lambda in the middle of a statement
        syntax = repr([code.co_names, [one for one in code.co_consts if isinstance(one, str | int | float)]])
        may_change = any(_STORES.match(step.opname) or step.argrepr in _MUTATORS for step in dis.get_instructions(code))
        return _Source(syntax, frozenset(code.co_names + code.co_freevars if may_change else ()))
    return _Source(_spelt_out(tree), frozenset(name for node in ast.walk(tree) for name in _changed_by(node)))


def _changed_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Global | ast.Nonlocal):
        return node.names
    is_written = isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load)
    if not (is_written or (isinstance(node, ast.Attribute) and node.attr in _MUTATORS)):
        return []
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return [node.id] if isinstance(node, ast.Name) else []


def _spelt_out(node: Any) -> str:
    """Like `ast.dump`, but the same in every version of Python: those differ only in parts that are empty."""
    if isinstance(node, list):
        return ",".join(map(_spelt_out, node))
    if isinstance(node, ast.JoinedStr):
        return "f" + _spelt_out([one for one in node.values if getattr(one, "value", None) != ""])
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return "" if node is None else str(node)
    fields = (f"{name}={text}" for name, value in ast.iter_fields(node) if (text := _spelt_out(value)))
    return f"{type(node).__name__}({','.join(fields)})"
