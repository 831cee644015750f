"""Digests of users' functions, by which a replay or a resumed chat notices that one was edited."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import json
import textwrap
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

from agent_magics.core.ids import digest
from agent_magics.runtime.oversight import Guard
from agent_magics.tools.toolsets import Tool

_LENGTH = 8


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
    """Several guards may have one name, as lambdas do."""
    parts: dict[str, str] = {}
    for guard in guards:
        name = f"guard {guard.name}"
        parts[name] = parts.get(name, "") + of_function(guard.find())
    return parts


def mark_of(guard: Guard) -> str:
    """What a tool call notes of each guard that has checked it."""
    return f"{guard.name} {of_function(guard.find())}"


def of_function(function: Any) -> str:
    return digest(_code_of(function) + "".join([*_bound_values(function), *_constants(function)]), _LENGTH)


def _constants(function: Any) -> Iterator[str]:
    """The globals in capitals that a function reads, such as a list of words. Others may be state, such as a count."""
    if not (inspect.isfunction(function) and _code_of(function)):
        return
    for name in sorted(name for name in _names_in(function.__code__) if name.isupper()):
        value = function.__globals__.get(name)
        value = sorted(value, key=str) if isinstance(value, set | frozenset) else getattr(value, "pattern", value)
        if value is not None:
            with contextlib.suppress(TypeError, ValueError):  # not plain data
                yield json.dumps([name, value])


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(one) for one in code.co_consts if isinstance(one, CodeType)))


def _bound_values(function: Any) -> Iterator[str]:
    """The arguments of a partial, and the texts in a closure. Other values there may be state, such as a count."""
    if isinstance(function, functools.partial):
        values = [*function.args, *function.keywords.values()]
        yield from (repr(one) for one in values if isinstance(one, int | float))
    else:
        values = []
        for cell in getattr(function, "__closure__", None) or ():
            with contextlib.suppress(ValueError):  # a variable that isn't set yet
                values.append(cell.cell_contents)
    for value in values:
        texts = value if isinstance(value, tuple) else [getattr(value, "pattern", value)]
        yield from (repr(text) for text in texts if isinstance(text, str))


def _code_of(function: Any) -> str:
    while isinstance(function, functools.partial) or inspect.ismethod(function):
        function = function.func if isinstance(function, functools.partial) else function.__func__
    function = inspect.unwrap(function) if inspect.isfunction(function) else getattr(type(function), "__call__", None)  # noqa: B004
    code = getattr(function, "__code__", None)
    is_library = not code or "-packages" in code.co_filename or str(function.__module__).startswith("agent_magics.")
    return "" if is_library or not code else _syntax_of(code, code.co_filename)


@functools.lru_cache(maxsize=1024)
def _syntax_of(code: CodeType, file: str) -> str:
    """`file` is part of the cache's key, since functions that differ only in their defaults have equal code."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    except (OSError, SyntaxError):  # no source, or a lambda in the middle of a statement
        return repr([code.co_names, [one for one in code.co_consts if isinstance(one, str | int | float)]])
    return _spelt_out(tree)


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
