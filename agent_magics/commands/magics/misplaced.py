"""Explains the errors that Python gives when a cell magic isn't first in its cell, or has only one `%`."""

from __future__ import annotations

import re
import sys
from typing import Any

from IPython.core.error import UsageError

from agent_magics.commands.magics.options import CELL_MAGIC_PATTERN

_WITH_BODY = re.compile(rf"\s*(%%?)({CELL_MAGIC_PATTERN})(?!\S)")


def explain_misplaced(result: Any) -> None:
    """Runs after a cell, so that it can't change one that works."""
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
