"""Makes a block's random draws repeatable, since a later block runs its statements again."""

from __future__ import annotations

import ast
import builtins
import importlib.util
import re
from collections.abc import Container, Iterable, Iterator

from agent_magics.core.fences import parse_python
from agent_magics.core.ids import digest

GENERATOR = re.compile(r"\w*rng\d*|rs|gen|generator|random_state")
"""Matches the usual names of a generator of one's own, which each draw changes."""
_DRAWING = re.compile(
    r"(.*\.)?(random\.\w+|seed|random|randn?|randint|uniform|choices?|sample|shuffle|rvs|default_rng|train_test_split"
    r"|fit(_\w+)?|set_random_seed)",
    re.S,
)
"""Matches what uses the shared generator of Python, polars or numpy, as pandas and scikit-learn do."""
_SEEDING = "__import__('random').seed("


def is_random(program: str) -> bool:
    """Whether it draws anywhere, also in a function or under an imported name."""
    nodes = list(ast.walk(tree)) if (tree := parse_python(program)) else []
    modules = (node.module or "" for node in nodes if isinstance(node, ast.ImportFrom))
    return any(name.endswith("random") for name in modules) or any(map(_DRAWING.fullmatch, _called(nodes)))


def seeded(code: str, seed: str) -> str:
    """The code, so that it draws the same on each run with that seed. A seed of its own comes later, and wins."""
    number = int(digest(seed + code, 7), 16)
    lines = [f"{_SEEDING}{number})"]
    if importlib.util.find_spec("numpy"):
        lines.append(f"__import__('numpy').random.seed({number})")
        code = code.replace("default_rng()", "default_rng(__import__('numpy').random.randint(2**31 - 1))")
    if importlib.util.find_spec("polars"):
        lines.append(f"__import__('polars').set_random_seed({number})")
    return "\n".join([*lines, code])


def is_seeded(code: str) -> bool:
    return _SEEDING in code


def may_draw(statement: ast.stmt, own_methods: Container[str]) -> bool:
    """Any function of the user's or the model's may. Defining one draws nothing."""
    return not isinstance(statement, ast.FunctionDef | ast.ClassDef) and any(
        _DRAWING.fullmatch(name)
        or (name.isidentifier() and not hasattr(builtins, name))
        or name.rpartition(".")[2] in own_methods
        for name in _called(ast.walk(statement))
    )


def _called(nodes: Iterable[ast.AST]) -> Iterator[str]:
    return (ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call))
