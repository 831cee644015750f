"""Installs the magics in a shell, with the hooks that read their cells and complete their lines."""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Callable
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand

from agent_magics.agents.agent import BaseAgent
from agent_magics.commands.magics import values
from agent_magics.commands.magics.options import MAGICS
from agent_magics.commands.magics.parser import HelpWanted, Magic
from agent_magics.core import settings
from agent_magics.core.errors import StartOver
from agent_magics.display import frontend
from agent_magics.models.reasoning import LEVELS

_CELL_MAGIC_NAMES = "|".join(magic.name for magic in MAGICS.values() if magic.body)
_CELL_MAGIC = re.compile(rf"\s*%%({_CELL_MAGIC_NAMES})(\s.*)?", re.S)
_STUB = re.compile(r"\A\s*raise NotImplementedError\(\)\s*\Z|^# YOUR CODE HERE\s+raise NotImplementedError\(\)", re.M)
_SOLUTION_MARK = re.compile(r"^### (BEGIN|END) SOLUTION[ \t]*(\r?\n|\Z)", re.M)
_WITH_BODY = re.compile(rf"\s*(%%?)({_CELL_MAGIC_NAMES})(?!\S)")
_QUESTION = re.compile(r"([ \t]*)%ask[ \t]+([^\s?].*?)\s*")
_LONG_QUOTE = re.compile("'{3}|\"{3}")
_VALUES = {
    "--human": ["never", "always", "terminate"],
    "--summary": ["last", "reflect", "none"],
    "--speaker": ["round-robin", "auto", "random", "manual"],
    "--model": ["local", "local:large", "local:medium", "local:small", "local:tiny", "colab"],
    "--reasoning": list(LEVELS),
}


def register(shell: Any) -> None:
    for magic in MAGICS.values():
        shell.register_magic_function(_function(magic), "line_cell" if magic.body else "line", magic.name)
        for prefix in ("%", "%%"):
            shell.set_hook("complete_command", complete, str_key=prefix + magic.name)
    for transformer in (keep_question_as_typed, keep_body_as_typed):
        if transformer not in shell.input_transformers_cleanup:
            shell.input_transformers_cleanup.insert(0, transformer)
    shell.events.register("post_run_cell", explain_misplaced)
    frontend.current_cell()


def _function(magic: Magic) -> Callable[..., None]:
    def run(line: str, cell: str | None = None) -> None:
        # Imported on use, so that loading the extension costs next to nothing.
        handler = getattr(importlib.import_module(f"{__name__}.{magic.module}"), magic.name)
        is_starting_over, cell = False, cell and without_grading_marks(cell)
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


def without_grading_marks(body: str) -> str:
    """nbgrader takes these lines for Python. A stub that is left in fails as it would in any other cell."""
    if _STUB.search(body):
        raise NotImplementedError("Replace YOUR CODE HERE and the line below it with your own text.")
    return _SOLUTION_MARK.sub("", body)


def cell_magic_in(lines: list[str]) -> tuple[str, str, str] | None:
    """The name, the line and the body, if the cell is one of our cell magics. Comments may come before it."""
    first = next(
        (place for place, line in enumerate(lines) if line.strip() and not line.lstrip().startswith("#")), None
    )
    found = None if first is None else _CELL_MAGIC.fullmatch(lines[first])
    if first is None or not found:
        return None
    return found[1], (found[2] or "").strip(), "".join(lines[first + 1 :]) or "\n"


def keep_body_as_typed(lines: list[str]) -> list[str]:
    """IPython would strip `>>>` from a body, refuse an empty one, and miss a magic that follows a comment."""
    return [f"get_ipython().run_cell_magic{found!r}\n"] if (found := cell_magic_in(lines)) else lines


def keep_question_as_typed(lines: list[str]) -> list[str]:
    """IPython would take a line that ends in "?" for a request for help, and read on after an open bracket."""
    if next((line for line in lines if line.strip()), "").lstrip().startswith("%%"):
        return lines
    kept: list[str] = []
    for line in lines:
        found = _QUESTION.fullmatch(line)
        is_in_text = found and len(_LONG_QUOTE.findall("".join(kept))) % 2
        kept.append(
            f"{found[1]}get_ipython().run_line_magic('ask', {found[2]!r})\n" if found and not is_in_text else line
        )
    return kept


def explain_misplaced(result: Any) -> None:
    """Explains Python's error when a cell magic isn't first in its cell, or has only one `%`.

    It runs after a cell, so that it can't change one that works.
    """
    error = result and (result.error_before_exec or result.error_in_exec)
    if not error:
        return
    lines = result.info.raw_cell.strip().split("\n")
    if isinstance(error, UsageError) and (found := re.match(r"Line magic function `(.*?)` not found", str(error))):
        lines = [found[1]]
    elif error is result.error_before_exec and isinstance(error, SyntaxError):
        lines = lines[: error.lineno]
    else:
        return
    magic = next(filter(None, map(_WITH_BODY.match, reversed(lines))), None)
    if magic and magic[1] == "%%":
        print(f"%%{magic[2]} must be the first line of its cell. Move it to a new cell.", file=sys.stderr)
    elif magic:
        print(f"If the lines below %{magic[2]} are its text, start a cell with %%{magic[2]} instead.", file=sys.stderr)


def complete(shell: Any, event: Any) -> list[str] | None:
    """Tab on a magic's line. None leaves it to IPython, which knows files and variables."""
    magic = MAGICS[event.command.lstrip("%")]
    *before, typed = event.text_until_cursor.split(" ")
    previous = before[-1] if before else ""
    if typed.startswith("-"):
        words = [option.flag for option in magic.options]
    elif previous in _VALUES:
        words = _VALUES[previous]
    elif magic.name == "agent_config":
        words = [f"{key}=" for key in settings.SETTINGS]
    elif magic.name == "agent_alias":
        words = magic.arguments.split()
    elif magic.body and not any(option.flag == previous and option.value for option in magic.options):
        words = [name for name in values.visible_names() if isinstance(shell.user_ns[name], BaseAgent)]
    else:
        return None
    already = len(typed) - len(event.symbol)  # IPython splits words at characters such as "="
    return [word[already:] for word in words if word.startswith(typed)] or None
