"""Makes a block's random draws repeatable, since a later block runs its statements again."""

from __future__ import annotations

import ast
import importlib.util
import re

from agent_magics.core.fences import parse_python
from agent_magics.core.ids import digest

GENERATOR = re.compile(r"\w*rng\d*|rs|gen|generator|random_state")
"""Matches the usual names of a generator of one's own, which each draw changes."""
_DRAWING = re.compile(
    r"(.*\.)?(random\.\w+|seed|random|randn?|randint|uniform|choices?|sample|shuffle|rvs|default_rng|train_test_split"
    r"|fit(_\w+)?)",
    re.S,
)
_PYTHONS_RANDOM = re.compile(r"(?<![\w.])random\b")


def draws(code: ast.AST) -> bool:
    """Whether it may use or seed the shared generator of Python or numpy, which pandas and scikit-learn use too."""
    return any(isinstance(node, ast.Call) and _DRAWING.fullmatch(ast.unparse(node.func)) for node in ast.walk(code))


def seeded(code: str, seed: str) -> str:
    """The code, so that it draws the same on each run with that seed. A seed of its own comes later, and wins."""
    if not ((tree := parse_python(code)) and draws(tree)):
        return code
    number = int(digest(seed + code, 7), 16)
    lines = [f"__import__('random').seed({number})"] if _PYTHONS_RANDOM.search(code) else []
    if importlib.util.find_spec("numpy"):
        lines += ["import numpy", f"numpy.random.seed({number})"]
        code = code.replace("default_rng()", "default_rng(numpy.random.randint(2**31))")
    return "\n".join([*lines, code])
