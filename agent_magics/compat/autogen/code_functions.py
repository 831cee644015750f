"""The functions that an executor offers to generated code, as the source of a module and as text for a prompt."""

from __future__ import annotations

import ast
import functools
import inspect
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from agent_magics.core.errors import UsageError


@dataclass
class Alias:
    name: str
    alias: str

    def __str__(self) -> str:
        return f"{self.name} as {self.alias}"


@dataclass(init=False)
class ImportFromModule:
    module: str
    names: list[str | Alias]

    def __init__(self, module: str, imports: str | Alias | Sequence[str | Alias]) -> None:
        self.module, self.names = module, [imports] if isinstance(imports, str | Alias) else list(imports)


Import = str | Alias | ImportFromModule


class FunctionWithRequirements:
    """A function, or its source, with the packages and the imports that it needs."""

    def __init__(
        self, func: Callable[..., Any] | str, python_packages: Sequence[str] = (), global_imports: Sequence[Import] = ()
    ) -> None:
        if callable(func):
            functools.update_wrapper(self, func)
        self.func, self.python_packages, self.global_imports = func, list(python_packages), list(global_imports)

    @classmethod
    def from_callable(cls, *arguments: Any, **options: Any) -> FunctionWithRequirements:
        return cls(*arguments, **options)

    from_str = from_callable

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if isinstance(self.func, str):
            raise UsageError("A function that was given as text runs only in an executor. Pass it in functions=.")
        return self.func(*arguments, **options)


def with_requirements(
    python_packages: Sequence[str] = (), global_imports: Sequence[Import] = ()
) -> Callable[[Callable[..., Any]], FunctionWithRequirements]:
    return lambda function: FunctionWithRequirements(function, python_packages, global_imports)


def module_source(functions: Sequence[Callable[..., Any]]) -> str:
    imports: list[str] = []
    sources: list[str] = []
    for given in map(_with_requirements, functions):
        _check_installed(given.python_packages)
        imports += map(_import_line, given.global_imports)
        imports += [] if isinstance(given.func, str) else _imports(given.func)
        sources.append(_source(given.func))
    return "\n\n".join(["from __future__ import annotations", *dict.fromkeys(imports), *sources]) + "\n"


def stub(given: Callable[..., Any]) -> str:
    """Its signature and docstring."""
    function = _with_requirements(given).func
    if isinstance(function, str):
        node = _definition_in(function)
        returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
        heading, text = f"{node.name}({ast.unparse(node.args)}){returns}", ast.get_docstring(node)
    else:
        heading, text = f"{function.__name__}{inspect.signature(function)}", inspect.getdoc(function)
    docstring = textwrap.indent(f'"""{text}"""\n', "    ") if text else ""
    return f"def {heading}:\n{docstring}    ..."


def _with_requirements(function: Callable[..., Any]) -> FunctionWithRequirements:
    return function if isinstance(function, FunctionWithRequirements) else FunctionWithRequirements(function)


def _check_installed(packages: Sequence[str]) -> None:
    """The sandbox has the kernel's packages, and installs none."""
    import importlib.metadata

    for package in packages:
        name = re.split(r"[^\w.-]", package.strip())[0]
        if not name or not any(importlib.metadata.distributions(name=name)):
            raise UsageError(f"A function needs {package!r:.60}, which isn't installed. Install it with %pip install.")


def _import_line(wanted: Import) -> str:
    if isinstance(wanted, ImportFromModule):
        return f"from {wanted.module} import {', '.join(map(str, wanted.names))}"
    return f"import {wanted}"


def _definition_in(source: str) -> ast.FunctionDef | ast.AsyncFunctionDef:
    try:
        body = ast.parse(textwrap.dedent(source)).body
    except SyntaxError as error:
        raise UsageError(f"A function's text has a mistake in line {error.lineno}: {error.msg}.") from None
    found = [node for node in body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    if len(found) != 1:
        raise UsageError(f"A function's text must have one def, and this has {len(found)}.")
    return found[0]


def _source(function: Callable[..., Any] | str) -> str:
    if isinstance(function, str):
        _definition_in(function)
        return textwrap.dedent(function)
    try:
        source = textwrap.dedent(inspect.getsource(function))
    except (OSError, TypeError):
        raise UsageError(f"The source of {function!r} can't be found. Define it in a cell or a file.") from None
    start = next(
        (place for place, line in enumerate(source.splitlines()) if line.startswith(("def ", "async def "))), None
    )
    if start is None:
        raise UsageError("functions= takes functions made with def.")
    return "\n".join(source.splitlines()[start:])


def _imports(function: Callable[..., Any]) -> list[str]:
    """For the modules, and the things from modules, that the function finds among its globals."""
    lines = []
    used = {node.id for node in ast.walk(ast.parse(_source(function))) if isinstance(node, ast.Name)}
    for name in sorted(used & function.__globals__.keys()):
        value = function.__globals__[name]
        home = getattr(value, "__module__", None)
        if inspect.ismodule(value):
            lines.append(f"import {value.__name__} as {name}")
        elif home and home not in (function.__module__, "__main__") and getattr(value, "__name__", None):
            lines.append(f"from {home} import {value.__name__} as {name}")
    return lines
