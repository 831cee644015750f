"""Makes a block run alone, by finding the statements of earlier blocks that it needs."""

from __future__ import annotations

import ast
import builtins
import dis
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType, ModuleType
from typing import NamedTuple

from agent_magics.core.fences import parse_python
from agent_magics.sandbox.randomness import GENERATOR, is_seeded, may_draw

_USUAL_IMPORTS = {"pd": "pandas", "np": "numpy", "plt": "matplotlib.pyplot", "sns": "seaborn"}
_LOOKS = {
    "head",
    "tail",
    "sample",
    "info",
    "describe",
    "columns",
    "dtypes",
    "dtype",
    "schema",
    "shape",
    "unique",
    "keys",
}
_PRINTS = ("print", "display", "pprint")
_DRAWS = {"plot", "hist", "boxplot", "bar", "barh"}
_ONLY_READ = {*_LOOKS, "show", "savefig", "to_csv", "sum", "mean", "value_counts"}
_CHANGE_THEIR_ARGUMENT = {"shuffle", "heapify", "heappush", "heappop", "insort", "fill_diagonal", "copyto", "putmask"}
_IMPORT = re.compile(r"(import|from) ")
_AXES = re.compile(r"ax(e?s)?[_\d]*|ax_\w+")


class Program(NamedTuple):
    preamble: list[str]
    """The statements that must run first."""
    needs: set[str]
    """The names that neither they nor the block define."""


def completed(code: str, recent: Sequence[str], older: Sequence[str], given: Mapping[str, object]) -> Program:
    """`recent` and `older` are earlier blocks. What an older one did to a name in `given` counts no longer."""
    second, wanted = _needed(recent, free_names(code))
    first, left = _needed(older, {name for name in wanted if name not in given})
    left |= {name for name in wanted if name in given}
    first = _on_copies(first, {name for name in left if name in given and not isinstance(given[name], ModuleType)})
    usual = sorted(name for name in left & _USUAL_IMPORTS.keys() if name not in given)
    imports = [f"import {_USUAL_IMPORTS[name]} as {name}" for name in usual]
    needs = {name for name in left.difference(usual) if name in given or not hasattr(builtins, name)}
    return Program([*imports, *first, *second], needs)


def _on_copies(statements: list[str], names: set[str]) -> list[str]:
    """The statements, so that those of the names which they change are as before once they have run."""
    changed = (
        _names_in(one)[1] | _changed_in_place(ast.parse(one).body[0]) for one in statements if not _IMPORT.match(one)
    )
    kept = sorted(names & set().union(*changed) - _USUAL_IMPORTS.keys())
    saving = [f"_own_{name}, {name} = {name}, copy.deepcopy({name})" for name in kept]
    return [*["import copy"] * bool(kept), *saving, *statements, *(f"{name} = _own_{name}" for name in kept)]


def _needed(blocks: Sequence[str], wanted: set[str]) -> tuple[list[str], set[str]]:
    kept: list[str] = []
    trees = [(tree, is_seeded(code)) for code in blocks if (tree := parse_python(code))]
    methods = {node.name for tree, _ in trees for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    for tree, is_random in reversed(trees):
        needs_draws = False  # a draw depends on the seed, and on each draw since then
        for statement in reversed(tree.body):
            reads, binds = _names_in(source := ast.unparse(statement))
            draws = is_random and may_draw(statement, methods)
            if wanted & (binds | _changed_in_place(statement)) or (needs_draws and draws):
                kept.insert(0, source)
                may_be_skipped = isinstance(statement, ast.If | ast.Try | ast.While | ast.Match)
                wanted = (wanted if may_be_skipped else wanted - binds) | reads
                needs_draws |= draws
    return kept, wanted


def free_names(code: str) -> set[str]:
    return _names_in(code)[0]


def _names_in(code: str) -> tuple[set[str], set[str]]:
    """The names that it reads before it has bound them, and those that it binds. Python's compiler knows the scopes."""
    reads, binds = set[str](), set[str]()
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = compile(code, "block", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return reads, binds
    for step in dis.get_instructions(compiled):
        if step.opname in ("LOAD_NAME", "LOAD_GLOBAL", "DELETE_NAME") and step.argval not in binds:
            reads.add(step.argval)
        elif step.opname in ("STORE_NAME", "STORE_GLOBAL"):
            binds.add(step.argval)
    reads |= set(_read_inside(compiled)) - binds
    return {name for name in reads if not name.startswith("__")}, binds


def _read_inside(code: CodeType) -> Iterator[str]:
    """The globals that its functions, classes and comprehensions read."""
    for inner in (one for one in code.co_consts if isinstance(one, CodeType)):
        steps = list(dis.get_instructions(inner))
        own = {step.argval for step in steps if step.opname == "STORE_NAME"}
        loads = (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
        yield from (name for name in loads if name not in own)
        yield from _read_inside(inner)


def _changed_in_place(statement: ast.stmt) -> set[str]:
    """The names whose items or attributes it sets, or which take part in a call that is made only for its effect."""
    found = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
            found.add(_root(node))
        match node:
            case ast.Expr(ast.Call(ast.Attribute(owner, method), [first, *_])) if method in _CHANGE_THEIR_ARGUMENT:
                found |= {_root(owner), _root(first)}
            case ast.Expr(ast.Call(ast.Attribute(owner, method))) if method not in _ONLY_READ:
                found |= {_root(owner)} if method not in _DRAWS or _AXES.fullmatch(_root(owner)) else set()
            case ast.Expr(ast.Call(ast.Name(function), arguments)) if function not in _PRINTS:
                found |= set(map(_root, arguments))
            case ast.Call(ast.Attribute(ast.Name(name))) if GENERATOR.fullmatch(name):
                found.add(name)
            case ast.keyword("ax", axes):
                found.add(_root(axes))
    return found - _USUAL_IMPORTS.keys() - {""}


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _is_look(statement: ast.stmt) -> bool:
    """Whether it only shows what some data is like, as `print(sales.head())` does."""
    if not isinstance(statement, ast.Expr):
        return False
    value = statement.value
    is_print = isinstance(value, ast.Call) and isinstance(value.func, ast.Name) and value.func.id in _PRINTS
    shown = value.args if is_print and isinstance(value, ast.Call) else [value]
    data = [one for one in shown if not isinstance(one, ast.Constant)]
    return bool(data) and all(map(_is_look_at_variable, data))


def _is_look_at_variable(node: ast.expr) -> bool:
    """Not at a result, as in `sales.sort_values("units").head()`."""
    if (
        isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and node.func.attr in ("tolist", "to_string")
    ):
        node = node.func.value
    node = node.func if isinstance(node, ast.Call) else node
    if not (isinstance(node, ast.Attribute) and node.attr in _LOOKS):
        return False
    is_column = isinstance(node.value, ast.Subscript) and isinstance(node.value.slice, ast.Constant)
    return isinstance(node.value, ast.Name | ast.Attribute) or is_column


def only_looks(code: str) -> bool:
    statements = tree.body if (tree := parse_python(code)) else []
    return all(_is_look(one) or isinstance(one, ast.Import | ast.ImportFrom) for one in statements)


def without_looks(code: str) -> str:
    """A look that comes last stays, since it is then the answer."""
    statements, lines = tree.body if (tree := parse_python(code)) else [], code.split("\n")
    for place, look in reversed([*enumerate(statements[:-1])]):
        first, last = look.lineno, look.end_lineno or look.lineno
        is_alone = look.col_offset == 0 and statements[place + 1].lineno > last
        if is_alone and _is_look(look):
            has_comment = first > 1 and lines[first - 2].startswith("#")
            del lines[first - 1 - has_comment : last]
    return "\n".join(lines).strip("\n")


def unshown_results(code: str) -> list[str]:
    """In code that shows nothing, the names that it assigns and never reads again. They hold what it found out."""
    if not (tree := parse_python(code)) or not tree.body or isinstance(tree.body[-1], ast.Expr):
        return []
    if any(isinstance(node, ast.Name) and node.id in _PRINTS for node in ast.walk(tree)):
        return []
    results: dict[str, None] = {}
    for statement in tree.body:
        reads, binds = _names_in(ast.unparse(statement))
        results = {name: None for name in results if name not in reads}
        if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
            results |= dict.fromkeys(sorted(name for name in binds if not name.startswith("_")))
    return list(results)
