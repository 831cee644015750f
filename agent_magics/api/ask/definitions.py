"""The statements that give the sandbox a notebook's imports, functions and classes, which can't be copied as values."""

from __future__ import annotations

import ast
import inspect
import linecache
import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from agent_magics.core.fences import parse_python


class Definition(NamedTuple):
    source: str
    data: dict[str, Any]
    """The values that it must be given, besides the notebook's variables."""


def is_code(value: Any) -> bool:
    return inspect.ismodule(value) or isinstance(value, type) or inspect.isfunction(value)


def import_of(name: str, value: Any, used_in: str) -> str:
    """The statement that gives a library's module, function or class that name. Empty for anything else."""
    if inspect.ismodule(value):
        inner = (f"{value.__name__}{path}" for path in re.findall(rf"\b{name}((?:\.\w+)+)", used_in))
        paths = {path.rsplit(".", cut)[0] for path in inner for cut in range(path.count("."))}
        loads = [f"__import__({path!r})" for path in sorted(paths) if getattr(sys.modules.get(path), "__spec__", None)]
        return "; ".join([f"import {value.__name__} as {name}", *loads])
    is_ufunc = type(value).__name__ == "ufunc"
    if not (is_code(value) or inspect.isbuiltin(value) or is_ufunc):
        return ""
    module = inspect.getmodule(value) if not is_ufunc else __import__("numpy")
    is_its_own = module and module.__name__ != "__main__" and getattr(module, value.__name__, None) is value
    return f"from {module.__name__} import {value.__name__} as {name}" if module and is_its_own else ""


def definition_of(name: str, value: Any, cells: Sequence[str]) -> Definition | None:
    """Of one of the user's own functions or classes, as it really ran. None if its source is gone."""
    if not (statement := _statement_of(value, cells)):
        return None
    own_name = getattr(statement, "name", None) or ast.unparse(statement.targets[0])
    lines, data = [ast.unparse(statement), *([f"{name} = {own_name}"] if name != own_name else [])], {}
    if inspect.isfunction(value) and (value.__defaults__ or value.__kwdefaults__):  # their variables may have changed
        data[f"_defaults_of_{name}"] = value.__defaults__, value.__kwdefaults__
        lines.append(f"{name}.__defaults__, {name}.__kwdefaults__ = _defaults_of_{name}")
    return Definition("\n".join(lines), data)


def _statement_of(value: Any, cells: Sequence[str]) -> Any:
    """A function knows its cell and its line, and a class does through its methods."""
    is_class = isinstance(value, type)
    functions = (inspect.unwrap(one) for one in (vars(value).values() if is_class else [value]) if callable(one))
    for code in (one.__code__ for one in functions if inspect.isfunction(one)):
        for statement in _statements("".join(linecache.getlines(code.co_filename))):
            first = min(one.lineno for one in [statement, *getattr(statement, "decorator_list", ())])
            if first <= code.co_firstlineno <= (statement.end_lineno or 0) and _defines(statement, value):
                return statement
    latest = (one for cell in reversed(cells) if value.__name__ in cell for one in reversed(_statements(cell)))
    return next((one for one in latest if _defines(one, value)), None) if is_class else None


def _statements(source: str) -> list[ast.stmt]:
    return tree.body if (tree := parse_python(source)) else []


def _defines(statement: ast.stmt, value: Any) -> bool:
    match statement:
        case ast.Assign([ast.Name()], ast.Lambda()):
            return bool(value.__name__ == "<lambda>")
    return bool(getattr(statement, "name", None) == value.__name__)
