"""The magics: they parse a cell, call the API and store the result."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable
from typing import Any

from IPython.core.magic import no_var_expand

from agent_magics.commands.magics.completion import complete
from agent_magics.commands.magics.misplaced import explain_misplaced
from agent_magics.commands.magics.options import CELL_MAGIC_PATTERN, MAGICS
from agent_magics.commands.magics.parser import HelpWanted, Magic
from agent_magics.core.errors import StartOver
from agent_magics.display import frontend

_CELL_MAGIC = re.compile(rf"\s*%%({CELL_MAGIC_PATTERN})(\s.*)?", re.S)
_STUB = re.compile(r"\A\s*raise NotImplementedError\(\)\s*\Z|^# YOUR CODE HERE\s+raise NotImplementedError\(\)", re.M)
_SOLUTION_MARK = re.compile(r"^### (BEGIN|END) SOLUTION[ \t]*(\r?\n|\Z)", re.M)


def register(shell: Any) -> None:
    for magic in MAGICS.values():
        shell.register_magic_function(_function(magic), "line_cell" if magic.takes_body else "line", magic.name)
        for prefix in ("%", "%%"):
            shell.set_hook("complete_command", complete, str_key=prefix + magic.name)
    if keep_body_as_typed not in shell.input_transformers_cleanup:
        shell.input_transformers_cleanup.insert(0, keep_body_as_typed)
    shell.events.register("post_run_cell", explain_misplaced)
    frontend.current_cell()


def _function(magic: Magic) -> Callable[..., None]:
    def run(line: str, cell: str | None = None) -> None:
        # Imported on use, so that loading the extension costs next to nothing.
        handler = getattr(importlib.import_module(f"{__name__}.{magic.module}"), magic.name)
        is_starting_over, cell = False, cell and _without_grading_marks(cell)
        try:
            handler(line, cell)
        except HelpWanted:
            print(magic.help())
        except StartOver:
            is_starting_over = True
        if is_starting_over:
            handler(f"--fresh {line}", cell)

    run.__name__, run.__doc__ = magic.name, magic.help()
    no_var_expand(run)
    return run


def _without_grading_marks(body: str) -> str:
    """nbgrader takes these lines for Python. A stub that is left in fails as it would in any other cell."""
    if _STUB.search(body):
        raise NotImplementedError("Replace YOUR CODE HERE and the line below it with your own text.")
    return _SOLUTION_MARK.sub("", body)


def keep_body_as_typed(lines: list[str]) -> list[str]:
    """IPython would strip `>>>` from a body, refuse an empty one, and miss a magic that follows a comment."""
    first = next(
        (place for place, line in enumerate(lines) if line.strip() and not line.lstrip().startswith("#")), None
    )
    found = None if first is None else _CELL_MAGIC.fullmatch(lines[first])
    if first is None or not found:
        return lines
    body = "".join(lines[first + 1 :]) or "\n"
    return [f"get_ipython().run_cell_magic({found[1]!r}, {(found[2] or '').strip()!r}, {body!r})\n"]
